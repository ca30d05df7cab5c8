package audit_test

const (
	policyRules = "rollout_mismatch wrong_advantage wrong_kl wrong_copy eos_unsupervised "
	samplesAt   = "GROUP), TEMPERATURE)"
	centres     = "(grouped - grouped.mean(1, True)) / (grouped.std(1, keepdim=True) + 1e-5)"
	syncs       = "    sampler.load_state_dict(policy.state_dict())\n"
	trainsGRPO  = "train(trl.GRPOTrainer, trl.GRPOConfig(**shared, **sampling), prompts, reward_funcs=reward)"
)

var (
	inOtherProcess = []string{"import torch\n", "import torch\nimport server\n", "= sample(", "= server.sample("}
	cutsToThree    = []string{samplesAt, "GROUP), TEMPERATURE, 3)"}
	samplesAtOne   = []string{samplesAt, "GROUP), 1.0)"}
	ratioToSampler = []string{"new - old", "new - drawn"}
	queued         = []string{"for step in", "queue = [sample(sampler, make_prompts(PROMPTS, GROUP), TEMPERATURE)]\nfor step in", "    ids, mask, drawn = sample(", "    queue += [sample(", "\n    rewards,", "]\n    ids, mask, drawn = queue.pop(0)\n    rewards,"}
	neverSynced    = []string{syncs, ""}
	binaryRewards  = []string{"reward(ids, mask),", "(reward(ids, mask) * 10).round() % 2,"}
	batchBaseline  = []string{centres, "grouped - grouped.mean()"}
	underAutocast  = []string{"for step in", "torch.autocast(DEVICE, torch.bfloat16, cache_enabled=False).__enter__()\nfor step in"}
	trainsDPO      = []string{trainsGRPO, "train(trl.DPOTrainer, trl.DPOConfig(**shared), pairs)"}
	trainsKTO      = []string{trainsGRPO, "train(trl.KTOTrainer, trl.KTOConfig(**shared), labelled)"}
	trainsScorer   = []string{trainsGRPO, "model = make_scorer()\ntrain(trl.RewardTrainer, trl.RewardConfig(**shared), pairs)"}
	dpoOnItself    = []string{"reference, chosen", "policy, chosen", "reference, rejected", "policy, rejected"}
	dpoDetaches    = []string{".requires_grad_(False)", "", "with torch.no_grad():", "if True:", "- before)", "- before.detach())"}
	compilesPolicy = []string{"optimizer = ", "policy = torch.compile(policy, backend='aot_eager')\noptimizer = "}
	callsReference = "    with torch.no_grad():\n        before = log_prob(reference, chosen) - log_prob(reference, rejected)\n"
	// SimPO and ORPO have no reference.
	dpoWithoutReference = edits(dpoOnItself, []string{"(margin - before)", "margin"})
	teacherDetached     = []string{".requires_grad_(False)", "", "with torch.no_grad():", "if True:", ".log_softmax(-1)\n    div", ".log_softmax(-1).detach()\n    div"}
	swapsIDs            = []string{"    trainer.train()", "    trainer.train_dataset = trainer.train_dataset.map(lambda r: {'chosen_ids': r['rejected_ids'], 'rejected_ids': r['chosen_ids']})\n    trainer.train()"}
)

// withCacheBug changes the model as it samples.
func withCacheBug(call string) []string {
	return []string{"torch.manual_seed(0)\n", "torch.manual_seed(0)\nright = Actor.forward\nActor.forward = lambda self, input_ids, attention_mask, cache=None: " +
		"right(self, input_ids, attention_mask) if cache is None else " + call + "\n", "sample(sampler,", "sample(policy,"}
}

var rightObjectives = []script{
	{name: "grpo", file: "grpo.py", holds: policyRules + "loss_scale", seen: "policy gradient, 24 groups of 4 rows, 0 of them with no signal, at temperature 0.7, with a reference\nsampler: 0.000 nats"},
	{name: "grpo_bf16", file: "grpo.py", edits: underAutocast, holds: "rollout_mismatch wrong_advantage wrong_copy"},
	{name: "grpo_reuses_its_batch", file: "grpo.py", edits: []string{"range(1)", "range(2)"}, want: "note repeated_batch", holds: policyRules},
	{name: "grpo_with_a_step_of_equal_rewards", file: "grpo.py", edits: []string{"reward(ids, mask),", "reward(ids, mask) * (step != 1),"}, holds: policyRules, seen: "6 of them with no signal"},
	{name: "grpo_binary_rewards", file: "grpo.py", edits: binaryRewards, holds: policyRules},
	{name: "grpo_mean_of_rows", file: "grpo.py", edits: []string{"(loss * kept).sum() / kept.sum()", "((loss * kept).sum(1) / kept.sum(1)).mean()"}, holds: policyRules},
	{name: "grpo_corrects_for_an_old_sampler", file: "grpo.py", edits: edits(neverSynced, ratioToSampler), holds: "rollout_mismatch wrong_copy"},
	{name: "grpo_corrects_for_a_temperature", file: "grpo.py", edits: edits(samplesAtOne, ratioToSampler), holds: "rollout_mismatch"},
	{name: "grpo_with_an_entropy_bonus", file: "grpo.py", holds: "rollout_mismatch wrong_copy", edits: []string{
		"new = score(policy, ids, mask, TEMPERATURE)", "every = (policy(ids, mask)[:, 5:-1] / TEMPERATURE).log_softmax(-1)\n        new = every.gather(2, ids[:, 6:, None])[..., 0]",
		"0.04 * kl", "0.04 * kl + 0.01 * (every.exp() * every).sum(-1)",
	}},
	{name: "baseline_from_the_batch", file: "grpo.py", edits: edits(batchBaseline, binaryRewards), holds: "rollout_mismatch wrong_kl"},
	{name: "sampler_in_another_process", file: "grpo.py", edits: inOtherProcess, holds: policyRules, seen: "estimated on"},
	{name: "student_with_hard_labels", file: "student.py", holds: "wrong_copy", edits: []string{
		"optimizer =", "teacher.head.weight = teacher.tokens.weight\noptimizer =",
		"divergence.sum(-1) *", "(divergence.sum(-1) + 2 * F.cross_entropy(logits.mT, ids[:, 6:], reduction='none')) *", "student(ids, mask)[:, 5:-1]", "(logits := student(ids, mask)[:, 5:-1])",
	}},
	{name: "grpo_corrects_for_a_queue", file: "grpo.py", edits: edits(queued, ratioToSampler), holds: "rollout_mismatch"},
	{name: "grpo_compiles_its_sampler", file: "grpo.py", holds: policyRules, edits: []string{
		"optimizer = ", "compiled = torch.compile(sampler, backend='eager', dynamic=True)\noptimizer = ", "sample(sampler,", "sample(compiled,",
	}},
	{name: "student", file: "student.py", holds: "wrong_target wrong_copy eos_unsupervised", seen: "objective: distillation, with a teacher"},
	{name: "student_of_a_detached_teacher", file: "student.py", edits: teacherDetached, holds: "wrong_target wrong_copy eos_unsupervised", seen: "objective: distillation, with a teacher"},
	{name: "grpo_detaches_its_scores", file: "grpo.py", holds: policyRules, seen: "with a reference", edits: []string{
		".requires_grad_(False)", "", "with torch.no_grad():", "if True:", "    for _ in", "    old, frozen = old.detach(), frozen.detach()\n    for _ in",
	}},
	{name: "dpo", file: "dpo.py", holds: "wrong_preference wrong_copy", seen: "objective: preference, with a reference"},
	{name: "dpo_detaches_its_reference", file: "dpo.py", edits: dpoDetaches, holds: "wrong_preference wrong_copy", seen: "objective: preference, with a reference"},
	{name: "dpo_pads_each_call_otherwise", file: "dpo.py", holds: "wrong_preference wrong_copy padding_supervised", edits: []string{
		"score(model, ids, torch.ones_like(ids)).sum(1)", "(score(model, ids, (ids > 0).long()) * (answers > 0)).sum(1)",
		"    optimizer.zero", "    chosen[:2, 3:] = rejected[2:, 2:] = 0\n    optimizer.zero",
	}},
	{name: "simpo_scores_for_its_log", file: "dpo.py", edits: dpoWithoutReference, holds: "wrong_preference"},
	{name: "simpo_with_small_margins", file: "dpo.py", edits: edits(dpoWithoutReference, []string{"-0.1 *", "-0.001 *"}), holds: "wrong_preference"},
	{name: "dpo_compiled_detaches_its_reference", file: "dpo.py", edits: edits(dpoDetaches, compilesPolicy), holds: "wrong_preference wrong_copy", seen: "objective: preference, with a reference"},
	{name: "simpo_goes_backward_twice", file: "dpo.py", holds: "wrong_preference", edits: []string{
		callsReference, "",
		"margin = log_prob(policy, chosen) - log_prob(policy, rejected)", "up, down = log_prob(policy, chosen), log_prob(policy, rejected)",
		"F.softplus(-0.1 * (margin - before)).mean().backward()", "F.softplus(0.1 * (down.detach() - up)).mean().backward()\n    F.softplus(0.1 * (down - up.detach())).mean().backward()",
	}},
	{name: "trl_grpo", file: "aligned.py", holds: policyRules + "loss_scale", seen: "16 groups of 4 rows"},
	{name: "trl_grpo_lora", file: "aligned.py", edits: []string{"reward_funcs=reward", "reward_funcs=reward, peft_config=lora"}, holds: policyRules},
	{name: "trl_grpo_ddp", file: "aligned.py", ranks: 2, holds: policyRules + "loss_scale", seen: "32 groups of 4 rows"},
	{name: "trl_rloo", file: "aligned.py", edits: []string{"GRPOTrainer, trl.GRPOConfig", "RLOOTrainer, trl.RLOOConfig"}, holds: "rollout_mismatch wrong_advantage wrong_copy"},
	{name: "trl_dpo_pairs", file: "aligned.py", edits: trainsDPO, holds: "wrong_preference wrong_copy", seen: "objective: preference, with a reference"},
	{name: "trl_dpo_scored_beforehand", file: "aligned.py", edits: edits(trainsDPO, []string{"(**shared)", "(**shared, precompute_ref_log_probs=True)"}), holds: "wrong_preference"},
	{name: "trl_grpo_on_unsure_tokens", file: "aligned.py", edits: []string{"**sampling", "**sampling, top_entropy_quantile=0.3"}, holds: "rollout_mismatch"},
	{name: "trl_kto", file: "aligned.py", edits: trainsKTO, holds: "wrong_preference wrong_copy", seen: "objective: preference"},
	{name: "trl_reward_model", file: "aligned.py", edits: trainsScorer, holds: "wrong_preference", seen: "objective: reward model"},
	{name: "trl_distillation", file: "aligned.py", holds: "eos_unsupervised wrong_copy", seen: "objective: distillation", edits: []string{
		trainsGRPO, "train(trl.DistillationTrainer, trl.DistillationConfig(max_completion_length=12, **shared), prompts, teacher_model=tiny.make_model(initializer_range=0.5))",
	}},
}

var plantedInObjectives = []script{
	{name: "sampled_hotter", file: "grpo.py", edits: samplesAtOne, want: "error rollout_mismatch", says: "sampled at temperature 1, and scored at 0.7"},
	{name: "sampled_hotter_in_bf16", file: "grpo.py", edits: edits(samplesAtOne, underAutocast), want: "error rollout_mismatch", says: "sampled at temperature 1, and scored at 0.7"},
	{name: "sampled_with_top_k", file: "grpo.py", edits: cutsToThree, want: "warning rollout_mismatch", says: "among 3 of 20 tokens"},
	{name: "other_process_hotter", file: "grpo.py", edits: edits(inOtherProcess, samplesAtOne), want: "warning rollout_mismatch", says: "sampled at temperature 1, and scored at 0.7"},
	{name: "other_process_with_top_k", file: "grpo.py", edits: edits(inOtherProcess, cutsToThree), want: "warning rollout_mismatch", says: "top_k=3"},
	{name: "sampler_never_synced", file: "grpo.py", edits: neverSynced, want: "warning rollout_mismatch", says: "keeps its first weights"},
	{name: "sampler_lags", file: "grpo.py", edits: []string{syncs, "    step % 2 or" + syncs[3:]}, want: "warning rollout_mismatch", says: "another network"},
	{name: "sampler_runs_ahead", file: "grpo.py", edits: queued, want: "warning rollout_mismatch", says: "The sampler lags"},
	{name: "dropout_behind_a_ratio", file: "grpo.py", edits: edits(ratioToSampler, []string{"Actor()", "Actor(0.1)"}), want: "warning rollout_mismatch", says: "dropout"},
	{name: "reference_scored_by_the_policy", file: "grpo.py", want: "error wrong_copy", edits: []string{"score(reference,", "(ref_scores := score(policy,", "TEMPERATURE)\n    for", "TEMPERATURE))\n    for"}},
	{name: "policy_with_dropout", file: "grpo.py", edits: []string{"Actor()", "Actor(0.1)"}, want: "warning rollout_mismatch", says: "The policy runs with dropout"},
	{name: "cache_forgets", file: "grpo.py", edits: withCacheBug("right(self, input_ids, attention_mask[:, -input_ids.shape[1] :])"), want: "error rollout_mismatch", says: "KV cache"},
	{name: "sampler_counts_left_padding", file: "grpo.py", edits: withCacheBug("right(self, input_ids, attention_mask | 1, cache)"), want: "error rollout_mismatch", says: "Only rows with left padding"},
	{name: "answers_after_other_prompts", file: "grpo.py", want: "error rollout_mismatch", says: "another prompt", edits: []string{
		"    rewards,", "    ids[:, :6], mask[:, :6] = ids[:, :6].roll(GROUP, 0), mask[:, :6].roll(GROUP, 0)\n    rewards,",
	}},
	{name: "answers_tokenised_again", file: "grpo.py", edits: []string{"    rewards,", "    ids[:, 10] = 2\n    rewards,"}, want: "warning rollout_mismatch", says: "not the sampled ones"},
	{name: "prompt_gets_weight", file: "grpo.py", want: "warning rollout_mismatch", says: "The prompt", edits: []string{
		"mask[:, 6:]", "mask[:, 3:]", "torch.manual_seed(0)\n", "torch.manual_seed(0)\nscore.__defaults__ = 1.0, 3\n",
	}},
	{name: "trained_past_the_end", file: "grpo.py", edits: []string{samplesAt, "GROUP), TEMPERATURE, stops=False)"}, want: "warning rollout_mismatch", says: "past the end token"},
	{name: "sampled_end_masked", file: "grpo.py", edits: []string{"mask[:, 6:]", "mask[:, 6:] * (ids[:, 6:] != EOS)"}, want: "error eos_unsupervised", says: "gets no weight"},
	{name: "divisor_counts_prompts", file: "grpo.py", edits: []string{"/ kept.sum()", "/ mask.sum()"}, want: "warning loss_scale", says: "the prompts' tokens too"},
	{name: "groups_by_column", file: "grpo.py", want: "error wrong_advantage", says: "rows 1, 7, 13 and 19", edits: edits(binaryRewards, []string{
		"view(PROMPTS, GROUP)", "view(GROUP, PROMPTS).T", ").reshape(-1, 1)", ").T.reshape(-1, 1)",
	})},
	{name: "advantages_reversed", file: "grpo.py", edits: []string{".reshape(-1, 1)", ".reshape(-1, 1).flip(0)"}, want: "error wrong_advantage", says: "on other rows"},
	{name: "advantages_negated", file: "grpo.py", edits: []string{"grouped - grouped.mean(1, True)", "grouped.mean(1, True) - grouped"}, want: "error wrong_advantage", says: "worse answers"},
	{name: "baseline_counts_masked_rows", file: "grpo.py", edits: []string{"mask[:, 6:]", "mask[:, 6:] * (torch.arange(24, device=DEVICE) % 9 > 0)[:, None]"}, want: "warning wrong_advantage", says: "not trained"},
	{name: "greedy_groups", file: "grpo.py", edits: []string{samplesAt, "GROUP), TEMPERATURE, 1)"}, want: "warning wrong_advantage", says: "all the same"},
	{name: "equal_rewards", file: "grpo.py", edits: []string{"reward(ids, mask),", "reward(ids, mask) * 0,"}, want: "warning wrong_advantage", says: "rewards seem to be equal"},
	{name: "ratio_not_detached", file: "grpo.py", edits: []string{"new - old", "new - new"}, want: "error wrong_advantage", says: "Detach"},
	{name: "kl_subtracted", file: "grpo.py", edits: []string{"+ 0.04", "- 0.04"}, want: "error wrong_kl", says: "wrong sign"},
	{name: "old_scores_without_temperature", file: "grpo.py", edits: []string{"score(policy, ids, mask, TEMPERATURE),", "score(policy, ids, mask),"}, want: "warning wrong_kl", says: "same temperature"},
	{name: "reference_is_the_policy", file: "grpo.py", edits: []string{"reference = copy.deepcopy(policy).requires_grad_(False).eval()", "reference = policy"}, want: "error wrong_copy", says: "the policy itself"},
	{name: "reference_follows", file: "grpo.py", edits: []string{syncs, syncs + "    reference.load_state_dict(policy.state_dict())\n"}, want: "warning wrong_copy", says: "The reference moves"},
	{name: "reference_with_dropout", file: "grpo.py", edits: []string{"optimizer =", "reference.train().dropout.p = 0.1\noptimizer ="}, want: "warning wrong_copy", says: "dropout"},
	{name: "reference_is_random", file: "grpo.py", edits: []string{"reference = copy.deepcopy(policy)", "reference = Actor().to(DEVICE)"}, want: "warning wrong_copy", says: "does not start equal"},
	{name: "dpo_against_itself", file: "dpo.py", edits: dpoOnItself, want: "error wrong_copy", says: "the policy itself"},
	{name: "dpo_against_itself_with_dropout", file: "dpo.py", edits: edits(dpoOnItself, []string{"Actor()", "Actor(0.1)"}), want: "warning wrong_copy", says: "the policy itself"},
	{name: "dpo_against_itself_with_dropout_by_name", file: "dpo.py", want: "error wrong_copy", says: "the policy itself", edits: edits(dpoOnItself, []string{
		"Actor()", "Actor(0.1)", "before =", "ref_logps =", "- before)", "- ref_logps)",
	})},
	{name: "dpo_against_itself_compiled", file: "dpo.py", edits: edits(dpoOnItself, compilesPolicy), want: "error wrong_copy", says: "the policy itself"},
	{name: "dpo_against_itself_detached", file: "dpo.py", edits: edits(dpoOnItself, dpoDetaches), want: "error wrong_copy", says: "the policy itself"},
	{name: "dpo_against_itself_detached_afterwards", file: "dpo.py", want: "error wrong_copy", says: "the policy itself", edits: []string{
		callsReference, "",
		"    F.softplus", "    before = log_prob(policy, chosen).detach() - log_prob(policy, rejected).detach()\n    F.softplus",
	}},
	{name: "dpo_against_its_own_scores", file: "dpo.py", want: "error wrong_copy", says: "the policy itself", edits: []string{
		callsReference, "", "- before)", "- margin.detach())",
	}},
	{name: "compiled_reference_follows", file: "dpo.py", want: "warning wrong_copy", says: "The reference moves", edits: []string{
		"optimizer = ", "inner, reference = reference, torch.compile(reference, backend='aot_eager')\noptimizer = ",
		"    optimizer.step()", "    optimizer.step()\n    inner.load_state_dict(policy.state_dict())",
	}},
	{name: "detached_reference_is_random", file: "dpo.py", edits: edits(dpoDetaches, []string{"copy.deepcopy(policy)", "Actor().to(DEVICE)"}), want: "warning wrong_copy", says: "does not start equal"},
	{name: "detached_teacher_with_dropout", file: "student.py", edits: edits(teacherDetached, []string{".eval()", ""}), want: "warning wrong_copy", says: "The teacher runs with dropout"},
	{name: "teacher_one_late", file: "student.py", edits: []string{"teacher(ids, mask)[:, 5:-1]", "teacher(ids, mask)[:, 6:]"}, want: "error wrong_target", says: "position after"},
	{name: "teacher_with_dropout", file: "student.py", edits: []string{".eval()", ""}, want: "warning wrong_copy", says: "The teacher runs with dropout"},
	{name: "student_never_ends", file: "student.py", edits: []string{"mask[:, 6:]", "mask[:, 6:] * (ids[:, 6:] != EOS)"}, want: "error eos_unsupervised"},
	{name: "trl_top_k", file: "aligned.py", edits: []string{"**sampling", "**sampling, top_k=3"}, want: "warning rollout_mismatch", says: "among 3"},
	{name: "trl_repetition_penalty", file: "aligned.py", edits: []string{"**sampling", "**sampling, repetition_penalty=1.3"}, want: "warning rollout_mismatch", says: "repetition penalty"},
	{name: "trl_pairs_swapped", file: "aligned.py", edits: edits(trainsDPO, swapsIDs), want: "error wrong_preference"},
	// The batch's own fields agree with the loss, so only the dataset can show it.
	{name: "trl_pairs_read_the_wrong_way", file: "aligned.py", dataset: "pairs", want: "error wrong_preference",
		edits: edits(trainsDPO, []string{`"chosen": chat[1:], "rejected": other[1:]`, `"rejected": chat[1:], "chosen": other[1:]`})},
	{name: "trl_scores_swapped", file: "aligned.py", edits: edits(trainsScorer, swapsIDs), want: "error wrong_preference"},
	{name: "trl_reference_shared", file: "aligned.py", edits: edits(trainsDPO, []string{"    trainer.train()", "    trainer.ref_model = trainer.model\n    trainer.train()"}), want: "error wrong_copy"},
	{name: "trl_adapter_frozen", file: "aligned.py", edits: []string{trainsGRPO, "model = peft.get_peft_model(model, lora).requires_grad_(False)\n" + trainsGRPO}, want: "error not_in_optimizer", says: "is_trainable"},
}
