package audit_test

// plantedBugs each have one bug, put into a right script.
var plantedBugs = []script{
	{name: "own_token", file: "gpt.py", want: "error wrong_target", says: "its own token", line: "wrapped(ids)",
		edits: []string{"logits[:, :-1]", "logits[:, 1:]"}},
	{name: "shifted_twice", file: "trainer.py", want: "error wrong_target", says: "the token after next",
		edits: []string{"arguments = ", "rows = [{'input_ids': row['input_ids'][:-1], 'labels': row['labels'][1:]} for row in rows]\narguments = "}},
	{name: "shifted_twice_compiled", file: "gpt.py", want: "error wrong_target",
		edits: edits(lossInside, compiled, []string{"    count = ", "    batches = [(ids, F.pad(labels[:, 1:], (0, 1), value=-100)) for ids, labels in batches]\n    count = "})},
	{name: "padding_as_target", file: "gpt.py", want: "error padding_supervised", says: "[0]",
		edits: []string{"labels[row, 2 : len(sample)] = ids[row, 2 : len(sample)]", "labels[row, 2:] = ids[row, 2:]"}},
	{name: "mask_spills", file: "trainer.py", dataset: "two_turns", want: "error differs_from_dataset", says: "Prompt or user text is supervised", edits: edits(twoTurns, []string{
		"arguments = ", "for row in rows:\n    start = next(i for i, label in enumerate(row['labels']) if label >= 0)\n    row['labels'][start:] = row['input_ids'][start:]\narguments = ",
	})},
	{name: "padding_as_target_in_trainer", file: "trainer.py", want: "error padding_supervised", says: "<pad>",
		edits: []string{"Seq2Seq(tokenizer)", "Seq2Seq(tokenizer, label_pad_token_id=tokenizer.pad_token_id)"}},
	{name: "pad_masks_eos", file: "trainer.py", want: "error eos_unsupervised", says: "</s>", edits: []string{
		tinyModel, tinyModel + "tokenizer.pad_token = tokenizer.eos_token\n",
		"collator = transformers.DataCollatorForSeq2Seq(tokenizer)",
		"rows = [{'input_ids': row['input_ids']} for row in rows]\ncollator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)",
	}},
	{name: "mean_of_means", file: "gpt.py", edits: meanLoss, want: "error uneven_token_weights", says: "one micro-batch to another", line: "loss.backward()"},
	{name: "mean_of_means_bf16", file: "gpt.py", edits: edits(meanLoss, inBF16), want: "error uneven_token_weights"},
	{name: "mean_of_means_fused", file: "gpt.py", edits: edits(meanLoss, fusedLoss), want: "error uneven_token_weights"},
	{name: "mean_of_means_compiled", file: "gpt.py", edits: edits(meanLoss, lossInside, compiled), want: "error uneven_token_weights"},
	{name: "mean_of_ranks", file: "gpt.py", ranks: 2, want: "error uneven_token_weights", says: "one rank to another",
		edits: []string{"        dist.all_reduce(count)\n", "        count *= RANKS\n"}},
	{name: "loss_times_accumulation", file: "gpt.py", want: "error loss_scale", says: "multiplied by the number of micro-batches",
		edits: []string{gptLoss, gptLoss + " * MICRO_BATCHES"}},
	{name: "undivided_classifier_loss", file: "images.py", want: "warning loss_scale", edits: []string{
		"    loss = F.cross_entropy(model(images), classes)\n" + imagesBackward,
		"    for half in (slice(4), slice(4, 8)):\n        F.cross_entropy(model(images[half]), classes[half]).backward()\n",
	}},
	{name: "count_before_shift", file: "gpt.py", want: "error loss_scale", says: "before they are shifted", edits: []string{
		"labels[row, 2 : len(sample)] = ids[row, 2 : len(sample)]", "labels[row, : len(sample)] = ids[row, : len(sample)]", "(labels[:, 1:] != -100).sum() for", "(labels != -100).sum() for",
	}},
	{name: "divided_by_ranks_twice", file: "gpt.py", ranks: 2, want: "error loss_scale", says: "divided once too often",
		edits: []string{gptClip, "    for p in model.parameters():\n        p.grad /= RANKS\n" + gptClip}},
	{name: "divided_by_ranks_twice_fsdp2", file: "gpt.py", ranks: 2, want: "error loss_scale", says: "divided once too often",
		edits: edits(sharded, []string{gptLoss, "loss = losses.sum() / count"})},
	{name: "norm_per_rank", file: "gpt.py", ranks: 2, want: "error loss_scale", says: "once for every rank", edits: []string{
		gptClip, "    norm = sum(p.grad.square().sum() for p in model.parameters())\n    dist.all_reduce(norm)\n    for p in model.parameters():\n        p.grad *= min(1, 0.5 / norm.sqrt())\n",
	}},
	{name: "clipped_while_scaled", file: "gpt.py", want: "error loss_scale", line: "clip_grad_norm_", edits: edits(inFP16, []string{"    scaler.unscale_(optimizer)\n", ""})},
	{name: "no_causal_mask", file: "gpt.py", edits: noMask, want: "error sees_future", says: "block.attention.out", line: "scaled_dot_product_attention"},
	{name: "mask_off_by_one_bf16", file: "gpt.py", edits: edits(inBF16, []string{">= positions", ">= positions - 1"}), want: "error sees_future"},
	{name: "no_causal_mask_compiled", file: "gpt.py", edits: edits(noMask, compiled), want: "error sees_future", says: "block.attention.out"},
	{name: "no_causal_mask_fsdp2", file: "gpt.py", ranks: 2, edits: edits(noMask, sharded), want: "error sees_future"},
	{name: "no_causal_mask_lightning", file: "lit.py", edits: []string{", mask)", ")"}, want: "error sees_future", says: "output of layer"},
	{name: "packs_attend", file: "gpt.py", want: "error packs_attend", says: "position_ids",
		edits: edits(packed, []string{" & (document_ids[:, :, None] == document_ids[:, None])", ""})},
	{name: "packs_attend_in_trainer", file: "trainer.py", want: "error packs_attend", says: "self_attn.o_proj", edits: edits(flattened, []string{
		"data_collator=collator", "data_collator=lambda rows: (batch := collator(rows)) | {'attention_mask': batch['input_ids'] * 0 + 1}",
	})},
	{name: "positions_run_on", file: "gpt.py", want: "warning packs_attend", says: "Positions do not restart",
		edits: edits(packed, []string{"self.positions(position_ids)", "self.positions(positions)"})},
	{name: "reseeded_every_step", file: "gpt.py", want: "warning repeated_batch", edits: []string{gptLoop, gptLoop + "    draw.seed(0)\n"}},
	{name: "ranks_seeded_alike", file: "gpt.py", ranks: 2, want: "error ranks_share_data", edits: []string{"random.Random(RANK)", "random.Random(0)"}},
	{name: "pretrained_in_eval_mode", file: "accelerated.py", want: "error eval_mode", says: "self_attn", line: "model(**batch", edits: []string{"model.train()\n", ""}},
	{name: "eval_mode_lightning", file: "lit.py", want: "error eval_mode", edits: []string{"model = LanguageModel()\n", "model = LanguageModel()\nmodel.layer.eval()\n"}},
	{name: "eval_mode_after_validation", file: "images.py", want: "error eval_mode", says: "step 2", edits: []string{"    optimizer.step()\n", "    optimizer.step()\n    model.eval()\n"}},
	{name: "reentrant_starves_adapters", file: "trainer.py", want: "error no_gradient", says: "q_proj.lora_A", edits: edits(withLoRA, []string{
		"'down_proj']))\n", "'down_proj'], modules_to_save=['lm_head']))\nmodel.gradient_checkpointing_enable({'use_reentrant': True})\nmodel.disable_input_require_grads()\n",
	})},
	{name: "detached_branch", file: "gpt.py", want: "error no_gradient", says: "block.mlp.0.weight", edits: []string{"self.mlp(x)", "self.mlp(x).detach()"}},
	{name: "optimizer_before_fsdp", file: "gpt.py", ranks: 2, want: "error not_in_optimizer", says: "no longer uses", line: "optimizer.step()",
		edits: edits(sharded, []string{"optimizer = make_optimizer()\n", "", gptModel, gptModel + "optimizer = make_optimizer()\n"})},
	{name: "layer_left_out", file: "gpt.py", want: "error not_in_optimizer", says: "head.weight", edits: []string{"if p.dim() > 1]", "if p.dim() > 1][:-1]"}},
	{name: "never_zeroed", file: "gpt.py", want: "error wrong_accumulation", says: "never zeroed", edits: []string{gptZero, ""}},
	{name: "last_micro_batch_only", file: "gpt.py", want: "error wrong_accumulation", says: "after 1 of the 2", edits: []string{gptBackward, "        optimizer.zero_grad()\n" + gptBackward}},
	{name: "last_micro_batch_only_fsdp2", file: "gpt.py", ranks: 2, want: "error wrong_accumulation", edits: edits(sharded, []string{gptBackward, "        optimizer.zero_grad()\n" + gptBackward})},
	{name: "clipped_inside_loop", file: "gpt.py", want: "error wrong_accumulation", line: "clip_grad_norm_", edits: []string{gptClip, "    " + gptClip}},
	{name: "zeroed_before_step", file: "gpt.py", want: "error wrong_accumulation", says: "before the step", edits: []string{gptStep, gptZero + gptStep}},
	{name: "fused_weight_gradient", file: "gpt.py", want: "error wrong_gradient", says: "off for weight", line: "def backward",
		edits: edits(fusedLoss, []string{"upstream * for_weight", "for_weight"})},
	{name: "kernel_forgets_a_term", file: "gpt.py", want: "error wrong_gradient", says: "Swish", edits: edits(inBF16, []string{
		gptClasses, "class Swish(torch.autograd.Function):\n    @staticmethod\n    def forward(ctx, x):\n        ctx.save_for_backward(x)\n        return x * x.sigmoid()\n\n" +
			"    @staticmethod\n    def backward(ctx, g):\n        return g * ctx.saved_tensors[0].sigmoid()\n\n\n" + gptClasses,
		"self.mlp(x)", "self.mlp(Swish.apply(x))",
	})},
	{name: "two_wrong_kernels", file: "gpt.py", want: "error wrong_gradient, error wrong_gradient", says: "Cube", edits: []string{
		gptClasses, "class Cube(torch.autograd.Function):\n    forward = staticmethod(lambda ctx, x: x**3)\n    backward = staticmethod(lambda ctx, g: g)\n\n\n" +
			"class Sine(torch.autograd.Function):\n    forward = staticmethod(lambda ctx, x: (3 * x).sin())\n    backward = staticmethod(lambda ctx, g: g)\n\n\n" + gptClasses,
		"self.mlp(x)", "Sine.apply(self.mlp(Cube.apply(x)))",
	}},
	{name: "custom_operator", file: "gpt.py", want: "error wrong_gradient", says: "mine_square", edits: []string{
		gptClasses, "@torch.library.custom_op('mine::square', mutates_args=())\ndef square(x: torch.Tensor) -> torch.Tensor:\n    return x * x\n\n\n" +
			"square.register_autograd(lambda ctx, g: g * ctx.x, setup_context=lambda ctx, inputs, output: setattr(ctx, 'x', inputs[0]))\n\n\n" + gptClasses,
		"self.mlp(x)", "square(self.mlp(x))",
	}},
	{name: "recomputed_with_other_dropout", file: "gpt.py", want: "warning wrong_gradient", edits: []string{
		"nn.Dropout(0.1)", "nn.Dropout(0.5)", "self.block(x, mask)", "torch.utils.checkpoint.checkpoint(self.block, x, mask, use_reentrant=True, preserve_rng_state=False)",
	}},
	{name: "no_bias_correction", file: "gpt.py", want: "error wrong_update", says: "bias correction", line: "def step",
		edits: edits(ownAdamW, []string{"                m, v = m / (1 - 0.9**t), v / (1 - 0.999**t)\n", ""})},
	{name: "weights_reloaded", file: "gpt.py", want: "error wrong_update", says: "undone", edits: []string{
		gptLoop, "start = {name: p.clone() for name, p in model.state_dict().items()}\n" + gptLoop + "    model.load_state_dict(start)\n",
	}},
	{name: "moments_lost_at_resume", file: "gpt.py", want: "error optimizer_state", says: "from 2 to 0", edits: edits(resumed, []string{"        optimizer.load_state_dict(moments)\n", ""})},
	{name: "trainer_resumes_without_moments", file: "trainer.py", want: "error optimizer_state", says: "resumes after step 3", resumes: true, edits: []string{
		"save_steps=3,", "save_steps=3, save_only_model=True,",
		train, resumeTrainer,
	}},
	{name: "optimizer_made_every_step", file: "images.py", want: "error optimizer_state", edits: []string{"    optimizer.zero_grad()\n", "    optimizer = " + imagesSGD + "\n    optimizer.zero_grad()\n"}},
	{name: "bf16_gains", file: "gpt.py", want: "error lost_updates", says: "block.norm.weight", edits: []string{"GPT().to(DEVICE)", "GPT().to(DEVICE, torch.bfloat16)"}},
	{name: "home_made_norm_decayed", file: "gpt.py", want: "warning decayed_gains", says: "final.weight", edits: []string{
		"if p.dim() > 1]", "if p.dim() > 1 or p is model.final.weight]", "if p.dim() < 2]", "if p.dim() < 2 and p is not model.final.weight]",
	}},
	{name: "scheduler_once_for_each_rank", file: "accelerated.py", ranks: 2, want: "error wrong_schedule", says: "once for each rank", edits: []string{"STEPS * accelerator.num_processes", "STEPS"}},
	{name: "scheduler_stepped_by_callback", file: "trainer.py", want: "error wrong_schedule", says: "the Trainer's schedule", edits: []string{
		train, "class Twice(transformers.TrainerCallback):\n    def on_step_end(self, *_, lr_scheduler, **__):\n        lr_scheduler.step()\n\n\ntrainer.add_callback(Twice)\n" + train,
	}},
	{name: "rate_frozen_after_resume", file: "gpt.py", want: "error wrong_schedule", says: "does not reach", edits: edits(resumed, []string{
		"        optimizer.load_state_dict(moments)\n", "        optimizer = make_optimizer()\n        optimizer.load_state_dict(moments)\n",
	})},
	{name: "unwrapped_model_called", file: "gpt.py", ranks: 2, want: "error ranks_diverge", line: "model(ids)", edits: []string{"wrapped(ids)", "model(ids)"}},
	{name: "truncation_masks_all", file: "gpt.py", want: "error nonfinite", says: "no supervised token", edits: edits(meanLoss, []string{
		"        logits = wrapped(ids)\n", "        ids, labels = ids[:, :2], labels[:, :2]\n        logits = wrapped(ids)\n",
	})},
	{name: "root_of_zero", file: "images.py", want: "error nonfinite", says: "not the gradient of 2.bias", edits: []string{", classes)\n", ", classes) + (model[2].bias * 0).sqrt().sum()\n"}},
	{name: "fp16_adam", file: "gpt.py", want: "error nonfinite", says: "the update makes", edits: []string{"GPT().to(DEVICE)", "GPT().to(DEVICE, torch.float16)"}},
	{name: "copy_saved", file: "gpt.py", want: "error saved_weights", says: "before training", line: "torch.save", edits: []string{
		gptModel, gptModel + "import copy\nkept = copy.deepcopy(model)\n", `{"model": model.state_dict()`, `{"model": kept.state_dict()`,
	}},
	{name: "adapter_saved_as_zero", file: "trainer.py", want: "error saved_weights", says: "q_proj.lora_B", edits: edits(withLoRA, []string{
		"arguments = ", "import copy\nkept = copy.deepcopy(model.state_dict())\narguments = ",
		"max_steps=8,", "max_steps=2, save_strategy='no',", train, train + "\nmodel.save_pretrained('adapter', state_dict=kept)",
	})},
	{name: "merge_ties_head_again", file: "trainer.py", want: "error saved_weights", says: "tied to the embedding", edits: edits(withLoRA, []string{
		"tiny.make_model()", "tiny.make_model(tie_word_embeddings=True)", "'down_proj']", "'down_proj'], modules_to_save=['lm_head']",
		"max_steps=8,", "max_steps=2, save_strategy='no',",
		train, train + "\nmerged = model.merge_and_unload()\nmerged.lm_head.weight = merged.model.embed_tokens.weight\nmerged.config.tie_word_embeddings = True\nmerged.save_pretrained('merged')",
	})},
}
