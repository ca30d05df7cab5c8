include = ["../common"]

# The first run downloads 270 MB.
model "smol" {
  source    = "HuggingFaceTB/SmolLM2-135M"
  pad_token = "<|endoftext|>"
}

test "smollm2_learns_the_format" {
  tags = ["download"]

  run "sft" {
    model            = model.smol
    dataset          = dataset.instructions
    val_set_size     = 0.125
    eval_on_start    = true
    sequence_len     = 128
    micro_batch_size = 2
    max_steps        = 5
    learning_rate    = 1e-4
  }

  assert {
    condition     = first(run.sft.eval_loss) < 3
    error_message = "The pretrained weights or the tokenizer are not what they should be."
  }

  assert {
    condition = last(run.sft.eval_loss) < first(run.sft.eval_loss) - 0.1
  }
}
