adam_beta1: 0.9
adam_beta2: 0.999
adam_epsilon: 1e-08
adapter: lora
attn_implementation: sdpa
base_model: OUT/inputs/model
bf16: false
curriculum_sampling: true
dataset_num_proc: 1
dataset_prepared_path: OUT/inputs/prepared
datasets:
    - ds_type: json
      path: OUT/inputs/samples.jsonl
      split: train
      type: ""
eval_steps: 3
fp16: false
gradient_accumulation_steps: 1
gradient_checkpointing: false
learning_rate: 1e-05
logging_steps: 1
lora_alpha: 4
lora_dropout: 0
lora_mlp_kernel: false
lora_model_dir: OUT/inputs/adapter
lora_r: 2
lora_target_linear: true
lr_scheduler: constant_with_warmup
max_grad_norm: 0
max_steps: 3
micro_batch_size: 1
num_epochs: 1
optimizer: adamw_torch
output_dir: OUT
pad_to_sequence_len: false
sample_packing: false
save_steps: 2
save_total_limit: 3
seed: 0
sequence_len: 4
shuffle_merged_datasets: false
special_tokens:
    pad_token: <|endoftext|>
test_datasets:
    - ds_type: json
      path: OUT/inputs/eval_samples.jsonl
      split: train
      type: ""
tf32: false
use_tensorboard: true
warmup_steps: 0
weight_decay: 0
