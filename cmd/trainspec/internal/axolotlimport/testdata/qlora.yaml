base_model: HuggingFaceTB/SmolLM2-135M
model_type: LlamaForCausalLM
special_tokens:
  pad_token: "<|endoftext|>"
  bos_token: "<s>"

datasets:
  - path: data/chats.jsonl
    type: chat_template
    field_messages: conversations
    message_property_mappings: {role: from, content: value}
    roles_to_train: [assistant, user]
  - path: someone/more
    type: alpaca
test_datasets:
  - path: someone/held-out
    data_files: [test.json]
    type: alpaca
chat_template: jinja
chat_template_jinja: "{% for m in messages %}${{ m.content }}\n{% endfor %}"
excess_length_strategy: truncate

sequence_len: 2048
sample_packing: yes
micro_batch_size: 2
gradient_accumulation_steps: 4
num_epochs: 1.5
optimizer: paged_adamw_8bit
learning_rate: 2e-4
warmup_steps: 1
eval_steps: 0.25
evals_per_epoch: 4
saves_per_epoch: 1
bf16: auto
flash_attention: true

adapter: qlora
load_in_4bit: true
lora_r: 16
lora_alpha: 32
lora_target_modules: [q_proj, v_proj]
context_parallel_size: 2
loss_watchdog_threshold: 5.0

deepspeed: zero2.json
neftune_noise_alpha: 5
wandb_project: mine
wandb_entity:
