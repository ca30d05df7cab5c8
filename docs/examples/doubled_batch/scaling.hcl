# Fails on purpose: going to two ranks without halving micro_batch_size doubles the global batch.
# trainspec validate warns of it, and trainspec run shows the first step that differs.
model "tiny" {}

dataset "toy" {
  format = "synthetic"
}

test "two_ranks_change_nothing" {
  run "single" {
    model            = model.tiny
    dataset          = dataset.toy
    sequence_len     = 64
    micro_batch_size = 4
    max_steps        = 12
    learning_rate    = 3e-3
  }

  run "sharded" {
    extends = run.single
    parallel {
      data = 2
    }
  }

  equivalent {
    baseline  = run.single
    candidate = run.sharded
  }
}
