trainer "grpo" {
  command = ["python", "trl_grpo.py", job.output_dir]
  observe = true
}

test "grpo_is_right" {
  run "grpo" {
    trainer   = trainer.grpo
    max_steps = 4
  }

  # Insist on these, so that the test cannot pass because they went unchecked.
  audit {
    run     = run.grpo
    require = ["rollout_mismatch", "wrong_advantage", "wrong_copy"]
  }

  assert {
    condition = run.grpo.objective.name == "policy_gradient" && run.grpo.objective.group_size == 4
  }

  assert {
    condition     = run.grpo.objective.no_signal_share < 0.5
    error_message = "Most groups have equal rewards, so they teach nothing."
  }

  assert {
    condition     = run.grpo.objective.sampler_gap < 0.05
    error_message = "The sampler has drifted from the policy."
  }
}
