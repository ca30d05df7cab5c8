model "tiny" {
  kv_heads = 2
}

dataset "uneven" {
  format   = "synthetic"
  num_rows = 34
}

# Uneven lengths, accumulation, warmup, decay, active clipping and a second epoch: where trainers go wrong.
recipe "sft" {
  model                       = model.tiny
  dataset                     = dataset.uneven
  sequence_len                = 64
  micro_batch_size            = 2
  gradient_accumulation_steps = 4
  max_steps                   = 8
  learning_rate               = 3e-3
  lr_scheduler                = "cosine"
  warmup_steps                = 2
  weight_decay                = 0.1
  max_grad_norm               = 0.3
}
