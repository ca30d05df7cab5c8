# axolotl pins its own PyTorch, so it usually has an environment to itself: name that with TRAINSPEC_PYTHON.

test "axolotl_matches_native" {
  tags = ["python"]

  skip {
    condition = !contains(python.packages, "axolotl")
    reason    = "Needs a Python package: pip install axolotl"
  }

  matrix {
    lora = [false, true]
  }

  # Whole steps only: axolotl would fill a short one from the next epoch.
  dataset "even" {
    format   = "synthetic"
    num_rows = 32
  }

  run "native" {
    extends = recipe.sft
    dataset = dataset.even

    # With accumulation this fails: axolotl 0.19.0 averages the micro-batches' means. See docs/trainers.md.
    micro_batch_size            = 8
    gradient_accumulation_steps = 1

    lora {
      enabled = case.lora
    }
  }

  run "axolotl" {
    extends      = run.native
    trainer      = "axolotl"
    expect_files = [case.lora ? "adapter_model.safetensors" : "model.safetensors"]
  }

  equivalent {
    baseline  = run.native
    candidate = run.axolotl
    metrics   = ["loss", "grad_norm", "learning_rate"]
  }
}
