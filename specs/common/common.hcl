# What the other suites include. The rows are model-written, for these specs.

model "tiny" {
  architecture = "llama"
  kv_heads     = 2
}

dataset "synthetic" {
  format   = "synthetic"
  num_rows = 64
}

dataset "instructions" {
  source = "./instructions.jsonl"
  format = "alpaca"
}

dataset "conversations" {
  source = "./conversations.jsonl"
  format = "chat"
}

# Rows of uneven lengths, and a limit low enough that every step is clipped.
recipe "tiny" {
  model            = model.tiny
  dataset          = dataset.synthetic
  sequence_len     = 64
  micro_batch_size = 4
  max_steps        = 8
  learning_rate    = 3e-3
  max_grad_norm    = 0.25
}
