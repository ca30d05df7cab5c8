include = ["../common"]

test "loss_falls" {
  matrix {
    architecture = ["llama", "qwen2"]
    precision    = ["fp32", "bf16"]
  }

  model "small" {
    architecture = case.architecture
    kv_heads     = 2
  }

  run "a" {
    extends       = recipe.tiny
    model         = model.small
    precision     = case.precision
    max_steps     = 24
    val_set_size  = 0.125
    eval_on_start = true
  }

  assert {
    condition = mean(tail(run.a.loss, 3)) < first(run.a.loss) - 1.5
  }

  assert {
    condition     = last(run.a.eval_loss) < first(run.a.eval_loss) - 1.5
    error_message = "What was learnt does not carry over to held-out rows."
  }
}

test "the_schedule_is_applied" {
  run "a" {
    extends      = recipe.tiny
    max_steps    = 6
    lr_scheduler = "cosine"
    warmup_steps = 2
  }

  assert {
    condition = allclose(run.a.learning_rate, [for factor in [0, 0.5, 1, 0.853553, 0.5, 0.146447] : 3e-3 * factor], 1e-5, 0)
  }
}

test "the_watchdog_stops_a_diverging_run" {
  run "a" {
    extends       = recipe.tiny
    learning_rate = 1
    watchdog {
      threshold = 8
      patience  = 2
    }
  }

  expect_error {
    matches = "watchdog"
  }
}
