package audit_test

import "slices"

const (
	tokenRules = "wrong_target padding_supervised eos_unsupervised uneven_token_weights loss_scale sees_future "
	sameRows   = "differs_from_dataset "
	stepRules  = "repeated_batch eval_mode no_gradient not_in_optimizer wrong_accumulation wrong_update optimizer_state nonfinite "
)

// rightScripts have no bug. Many are unusual in a way that a rule could take for one.
var rightScripts = slices.Concat(rightWithAnyModel, rightObjectives, []script{
	{name: "gpt", file: "gpt.py", holds: tokenRules + stepRules + "wrong_gradient lost_updates decayed_gains wrong_schedule saved_weights"},
	{name: "gpt_bf16", file: "gpt.py", edits: inBF16, holds: tokenRules + stepRules + "wrong_gradient"},
	{name: "gpt_fp16", file: "gpt.py", edits: inFP16, holds: tokenRules + stepRules},
	{name: "gpt_fp16_fused", file: "gpt.py", holds: tokenRules + stepRules,
		edits: edits(inFP16, []string{"lr=1e-3)", "lr=1e-3, fused=True)", "    scaler.unscale_(optimizer)\n" + gptClip, "    norm = 0\n"})},
	{name: "gpt_ddp", file: "gpt.py", ranks: 2, holds: tokenRules + stepRules + "ranks_share_data ranks_diverge wrong_gradient saved_weights"},
	{name: "gpt_fsdp2", file: "gpt.py", ranks: 2, edits: sharded, holds: tokenRules + stepRules + "ranks_share_data"},
	{name: "gpt_fsdp2_ends_early", file: "gpt.py", ranks: 2, edits: edits(sharded, []string{"= 2, 6", "= 2, 3"}), holds: tokenRules + stepRules},
	{name: "gpt_fsdp1", file: "gpt.py", ranks: 2, want: "note decayed_gains", holds: tokenRules + stepRules + "ranks_share_data", edits: flatSharded},
	{name: "gpt_tensor_parallel", file: "gpt.py", ranks: 2, holds: "wrong_target repeated_batch no_gradient decayed_gains", edits: tensorParallel},
	{name: "gpt_compiled", file: "gpt.py", edits: compiled, holds: tokenRules + stepRules + "wrong_gradient"},
	{name: "gpt_compiled_with_loss", file: "gpt.py", edits: edits(lossInside, compiled), holds: tokenRules + stepRules},
	{name: "gpt_fused_loss", file: "gpt.py", edits: fusedLoss, holds: tokenRules + stepRules + "wrong_gradient"},
	{name: "gpt_packed", file: "gpt.py", edits: packed, holds: "packs_attend sees_future eos_unsupervised loss_scale"},
	{name: "gpt_resumed", file: "gpt.py", edits: resumed, holds: stepRules + "wrong_schedule saved_weights"},
	{name: "gpt_own_adamw", file: "gpt.py", edits: ownAdamW, holds: "wrong_update optimizer_state"},
	{name: "gpt_optimizer_in_a_container", file: "gpt.py", holds: "wrong_update wrong_schedule", edits: []string{
		gptLoop, "class Container(torch.optim.Optimizer):\n    def __init__(self, *inner):\n        super().__init__(model.parameters(), {'lr': 1.0})\n        self.inner = list(inner)\n" +
			"    def step(self):\n        for each in self.inner:\n            each.step()\noptimizer = Container(optimizer)\n" + gptLoop,
	}},
	{name: "gpt_on_one_line", file: "gpt.py", holds: "wrong_loss_input loss_broadcast", edits: []string{gptLoss + "\n" + gptBackward, gptLoss + "; loss.backward(); last = loss.item()\n"}},
	{name: "gpt_one_batch_of_four", file: "gpt.py", holds: tokenRules, edits: []string{
		"    count = ", "    batches = [tuple(map(torch.cat, zip(*batches)))]\n    count = ",
	}},
	{name: "gpt_shuffled_otherwise", file: "gpt.py", edits: []string{
		gptLoop, "ahead = [make_batch() for _ in range(8)][::-1] * 2\n" + gptLoop, "[make_batch() for _ in range(MICRO_BATCHES)]", "ahead[2 * step :][:2]",
	}},
	{name: "gpt_ends_early", file: "gpt.py", edits: []string{"= 2, 6", "= 2, 3"}, holds: tokenRules + stepRules + "wrong_gradient"},
	{name: "gpt_reentrant", file: "gpt.py", holds: tokenRules + stepRules + "wrong_gradient", edits: []string{
		"self.block(x, mask)", "torch.utils.checkpoint.checkpoint(self.block, x, mask, use_reentrant=True)",
	}},
	{name: "gpt_divides_gradients", file: "gpt.py", holds: "loss_scale wrong_accumulation", edits: []string{
		gptLoss, "loss = losses.sum()", gptClip, "    for p in model.parameters():\n        p.grad /= count\n" + gptClip,
	}},
	{name: "gpt_clips_by_hand", file: "gpt.py", holds: "loss_scale wrong_accumulation", edits: []string{
		gptClip, "    norm = sum(p.grad.square().sum() for p in model.parameters()).sqrt()\n    for p in model.parameters():\n        p.grad *= min(1, 0.5 / norm)\n",
	}},
	{name: "gpt_master_weights", file: "gpt.py", holds: "wrong_update lost_updates not_in_optimizer no_gradient", edits: []string{
		gptModel, "model = GPT().to(DEVICE, torch.bfloat16)\nmasters = [p.detach().float().requires_grad_() for p in model.parameters()]\n",
		gptOptimizer, "return torch.optim.Adam(masters, lr=1e-2)",
		gptStep, "    for p, master in zip(model.parameters(), masters):\n        master.grad, p.grad = p.grad.float(), None\n" + gptStep +
			"    for p, master in zip(model.parameters(), masters):\n        p.data.copy_(master)\n",
	}},
	{name: "gpt_muon", file: "gpt.py", holds: "loss_scale wrong_accumulation not_in_optimizer", edits: []string{
		gptOptimizer, "global second\n    second = torch.optim.Muon(matrices)\n    return torch.optim.Adam(others)",
		gptZero, gptZero + "    second.step()\n    second.zero_grad()\n",
	}},
	{name: "gpt_distilled", file: "gpt.py", holds: stepRules, edits: []string{
		gptModel, gptModel + "teacher = GPT().to(DEVICE).eval().requires_grad_(False)\n",
		gptLosses, "losses = F.kl_div(logits.log_softmax(-1), teacher(ids).softmax(-1), reduction='none') * (ids != 0)[..., None]",
	}},
	{name: "gpt_masked_model", file: "gpt.py", holds: stepRules, edits: edits(noMask, []string{
		"        logits = wrapped(ids)\n", "        hidden = torch.arange(LENGTH, device=DEVICE) % 3 == 2\n        logits = wrapped(ids.masked_fill(hidden, 2))\n",
		gptLosses, "losses = F.cross_entropy(logits.transpose(1, 2), labels.masked_fill(~hidden, -100), reduction='none')",
	})},
	{name: "gpt_summed", file: "gpt.py", edits: []string{gptLoss, "loss = losses.sum()"}, want: "warning loss_scale", says: "a sum over tokens"},
	{name: "gpt_sequence_means", file: "gpt.py", want: "warning uneven_token_weights", says: "a mean for each sequence", edits: []string{
		gptLoss, "loss = (losses.sum(1) / (labels[:, 1:] != -100).sum(1)).mean() / MICRO_BATCHES",
	}},
	{name: "gpt_smoothed", file: "gpt.py", want: "note loss_scale", edits: []string{`reduction="none"`, `reduction="none", label_smoothing=0.1`}},
	{name: "gpt_spare_head", file: "gpt.py", want: "note no_gradient", says: "pooler.weight", edits: []string{
		"        self.head = ", "        self.pooler = nn.Linear(WIDTH, 2)\n        self.head = ", gptHead, "self.pooler(x)\n        " + gptHead,
	}},
	{name: "gpt_straight_through", file: "gpt.py", holds: "sees_future", edits: []string{
		gptClasses, "class Round(torch.autograd.Function):\n    forward = staticmethod(lambda ctx, x: (4 * x).round() / 4)\n    backward = staticmethod(lambda ctx, g: g)\n\n\n" + gptClasses,
		"self.mlp(x)", "self.mlp(Round.apply(x))",
	}},
	// As in nanochat and Llama 3, the encoding has no <|endoftext|>.
	{name: "gpt_tiktoken", file: "gpt.py", needs: "tiktoken", holds: tokenRules, edits: []string{
		gptModel, gptModel + "import tiktoken\nencoding = tiktoken.Encoding('mine', pat_str='.', mergeable_ranks={bytes([i]): i for i in range(256)}, special_tokens={'<|bos|>': 256})\n",
	}},
	{name: "gpt_saves_average", file: "gpt.py", want: "warning saved_weights", edits: []string{
		gptSave, `torch.save({name: 0.99 * p for name, p in model.state_dict().items()}, "average.pt")`,
	}},

	{name: "images", file: "images.py", holds: stepRules + "loss_scale wrong_gradient lost_updates"},
	{name: "images_nesterov", file: "images.py", edits: []string{"momentum=0.9", "momentum=0.9, nesterov=True, weight_decay=0.1, fused=True"}, want: "note decayed_gains", holds: "wrong_update"},
	{name: "images_rmsprop", file: "images.py", edits: []string{imagesSGD, "torch.optim.RMSprop(model.parameters(), momentum=0.5, centered=True)"}, holds: "wrong_update"},
	{name: "images_amsgrad", file: "images.py", edits: []string{imagesSGD, "torch.optim.Adam(model.parameters(), amsgrad=True, maximize=True, foreach=True)"}, holds: "wrong_update"},
	{name: "images_adadelta", file: "images.py", edits: []string{imagesSGD, "torch.optim.Adadelta(model.parameters())"}, holds: "wrong_accumulation optimizer_state"},
	{name: "images_lbfgs", file: "images.py", holds: "no_gradient nonfinite", edits: []string{
		imagesSGD, "torch.optim.LBFGS(model.parameters(), 0.1, max_iter=3)",
		"    optimizer.zero_grad()\n    loss = F.cross_entropy(model(images), classes)\n    loss.backward()\n    optimizer.step()\n",
		"    def closure():\n        optimizer.zero_grad()\n        loss = F.cross_entropy(model(images), classes)\n        loss.backward()\n        return loss\n\n    optimizer.step(closure)\n",
	}},
	{name: "images_adversarial", file: "images.py", holds: "wrong_accumulation", edits: []string{
		"    optimizer.zero_grad()\n", "    F.cross_entropy(model(images.requires_grad_()), classes).backward()\n    images = images.detach() + 0.1 * images.grad.sign()\n    optimizer.zero_grad()\n",
	}},
	{name: "images_frozen_body", file: "images.py", holds: "eval_mode no_gradient", edits: []string{"optimizer = ", "body.eval().requires_grad_(False)\noptimizer = "}},
	{name: "images_head_only", file: "images.py", want: "warning not_in_optimizer", edits: []string{"SGD(model.parameters()", "SGD(model[2].parameters()"}},
	{name: "images_noisy_gradients", file: "images.py", want: "warning wrong_accumulation", edits: []string{
		imagesBackward, imagesBackward + "    for p in model.parameters():\n        p.grad += 0.1 * torch.randn_like(p)\n",
	}},
	{name: "images_steps_in_backward", file: "images.py", holds: "wrong_update no_gradient", edits: []string{
		"optimizer = " + imagesSGD, "optimizers = {p: torch.optim.Adam([p]) for p in model.parameters()}\nfor p in optimizers:\n" +
			"    p.register_post_accumulate_grad_hook(lambda p: optimizers[p].step() or optimizers[p].zero_grad())",
		"    optimizer.zero_grad()\n", "", "    optimizer.step()\n", "",
	}},
	{name: "images_limit_times_scale", file: "images.py", holds: "loss_scale",
		edits: edits(scaled, []string{"    scaler.step", "    nn.utils.clip_grad_norm_(model.parameters(), 0.1 * scaler.get_scale())\n    scaler.step"})},
	{name: "images_eval_each_step", file: "images.py", want: "note eval_mode", edits: []string{"    optimizer.zero_grad()\n", "    model.eval()\n    optimizer.zero_grad()\n"}},
	{name: "images_frozen_norm", file: "images.py", want: "note eval_mode", edits: []string{"optimizer = ", "body[1].eval()\noptimizer = "}},
	{name: "images_head_waits", file: "images.py", want: "note wrong_accumulation", holds: "loss_scale", edits: []string{imagesBackward, imagesBackward + "    model[2].zero_grad()\n"}},
	{name: "images_full_batch", file: "images.py", want: "note repeated_batch", edits: []string{"torch.utils.data.DataLoader(data, batch_size=8, shuffle=True)", "[data.tensors] * 6"}},
	{name: "images_target_network", file: "images.py", want: "note not_in_optimizer", says: "target network", edits: []string{
		"optimizer = ", "import copy\ntarget = copy.deepcopy(model)\noptimizer = ", "F.cross_entropy(model(images), classes)", "F.mse_loss(model(images), 1 + target(images) / 2)",
	}},
	{name: "images_kink", file: "images.py", holds: "no_gradient", edits: []string{
		"nn.BatchNorm2d(4), nn.ReLU()", "nn.ReLU(), Residual(), nn.ReLU()", "lr=0.1", "lr=1e-7", "torch.manual_seed(0)", `class Residual(nn.BatchNorm2d):
    def __init__(self):
        super().__init__(4)
        self.weight.data.zero_()

    def forward(self, x):
        return x + super().forward(x.roll(1, -1))


torch.manual_seed(0)`, "optimizer = " + "torch.optim.SGD", "optimizer = torch.optim.Adam", ", momentum=0.9", "",
	}},
	{name: "images_warmup_in_hook", file: "images.py", holds: "wrong_update", edits: []string{
		"data = ", "optimizer.register_step_pre_hook(lambda o, *_: o.param_groups[0].update(lr=2 * o.param_groups[0]['lr']))\ndata = ",
	}},
	{name: "gpt_decay_without_rate", file: "gpt.py", holds: "wrong_update", edits: edits(ownAdamW, []string{
		`1e-8) + group["weight_decay"] * p)`, `1e-8)) + group["weight_decay"] * p`, `"weight_decay": 0.1`, `"weight_decay": 1e-4`,
	})},
	{name: "muon", file: "muon.py", holds: "wrong_update not_in_optimizer optimizer_state wrong_schedule"},
	{name: "muon_finds_its_step_size", file: "muon.py", edits: []string{
		"* left @ right", "* 1e-6 * left @ right", "matrices = ", "model.out.weight.data.fill_(1)\nmatrices = ",
	}},
	{name: "muon_warms_up_by_itself", file: "muon.py", holds: "wrong_update", edits: []string{
		`            for p in group[`, "            group['step'] = group.get('step', 0) + 1\n            for p in group[",
		`group["lr"] *`, `(group["lr"] if group["step"] > 500 else 1e-3) *`,
	}},
	{name: "muon_has_a_least_step", file: "muon.py", holds: "wrong_update", edits: []string{`group["lr"] *`, `max(0.05, group["lr"]) *`}},
	{name: "steps_compiled", file: "steps.py", edits: compiledStep, holds: stepRules + "wrong_target sees_future wrong_gradient"},
	{name: "steps_autograd_grad", file: "steps.py", edits: edits(byAutogradGrad, noZeroing), holds: stepRules + "wrong_target sees_future loss_scale"},
	{name: "steps_func_grad", file: "steps.py", edits: byFuncGrad, holds: stepRules + "wrong_target sees_future loss_scale"},
	{name: "tied_table_with_padding_idx", file: "steps.py", holds: "wrong_gradient", edits: []string{
		"optimizer =", "model.head.weight, model.tokens.padding_idx = model.tokens.weight, 5\nmodel.tokens.weight.data /= 4\noptimizer =", "    step(ids)", "    step(ids.index_fill(1, torch.tensor([0, 2, 4]).to(ids), 5))",
	}},
	{name: "steps_in_backward", file: "steps.py", edits: calledInBackward, holds: stepRules + "wrong_target sees_future"},
	{name: "steps_by_hand", file: "steps.py", edits: byHand, holds: "wrong_target sees_future loss_scale wrong_accumulation wrong_update not_in_optimizer"},
	{name: "steps_beside_unused_optimizer", file: "steps.py", edits: byHand[2:], holds: "wrong_accumulation wrong_update"},
	{name: "steps_measures_a_gradient", file: "steps.py", holds: stepRules + "loss_scale", edits: []string{
		stepsBackward, "    loss = loss_of(ids)\n    torch.autograd.grad(loss, model.parameters(), retain_graph=True)\n    loss.backward()\n",
	}},
	{name: "steps_after_a_dry_run", file: "steps.py", holds: "wrong_accumulation loss_scale", edits: []string{
		"def step(ids):", "def step(ids, is_dry=False):", "    optimizer.step()", "    is_dry or optimizer.step()", stepsLoop, "step(toy.full_rows(8), True)\n" + stepsLoop,
	}},
	{name: "steps_timm_scheduler", file: "steps.py", edits: withTimm, holds: "wrong_schedule"},
	{name: "steps_shifts_inside", file: "steps.py", holds: "wrong_target sees_future", edits: []string{
		stepsLoss, ownTokens, stepsForward, "    def forward(self, ids):\n        return F.pad(super().forward(ids)[:, :-1], (0, 0, 1, 0))\n\n" + stepsForward,
		"F.pad(super().forward(ids)[:, :-1], (0, 0, 1, 0))", "self.head(self.out(self.attend(*self.qkv(self.norm(F.pad(self.tokens(ids)[:, :-1], (0, 0, 1, 0)))).chunk(3, -1))))",
	}},
	{name: "steps_vae", file: "steps.py", want: "note sees_future", edits: edits(pooled, []string{stepsLoss, stepsLoss + " + model.latent.weight.square().sum()"})},
	{name: "steps_denoiser", file: "steps.py", edits: edits(notCausal, []string{stepsLoss, ownTokens, "model(ids).flatten", "model(ids.index_fill(1, torch.tensor(3), 0)).flatten"})},
	{name: "steps_own_token_weights", file: "steps.py", want: "note uneven_token_weights", edits: []string{
		stepsLoss, "((each := toy.cross_entropy(model(ids), ids, 'none')) * (-each).exp().detach()).mean()",
	}},
	{name: "steps_told_of_training", file: "steps.py", edits: []string{
		stepsForward, "    def forward(self, ids, training=False):\n        return self.head(F.dropout(self.out(self.attend(*self.qkv(self.norm(self.tokens(ids))).chunk(3, -1))), 0.1, training))\n\n" + stepsForward, "model(ids)", "model(ids, True)",
	}},
	{name: "gan_of_twins", file: "gan.py", holds: stepRules, edits: []string{"nn.Linear(2, 8)", "nn.Linear(3, 8)", "randn(8, 2)", "randn(8, 3)"}},
	{name: "gan", file: "gan.py", holds: stepRules + "wrong_gradient"},
	{name: "lightning", file: "lit.py", seen: "on 2 chosen rows", holds: "wrong_target uneven_token_weights loss_scale sees_future wrong_gradient " + stepRules},
	{name: "lightning_ddp", file: "lit.py", ranks: 2, edits: []string{"max_steps=6", "max_steps=6, devices=2, strategy='ddp'"}, holds: "loss_scale sees_future ranks_diverge ranks_share_data"},
	{name: "accelerate", file: "accelerated.py", holds: tokenRules + stepRules + "wrong_schedule"},
	{name: "accelerate_ddp", file: "accelerated.py", ranks: 2, want: "note wrong_schedule", holds: tokenRules + "ranks_diverge ranks_share_data"},
	{name: "deepspeed_zero3", file: "zero3.py", ranks: 2, holds: "wrong_target repeated_batch ranks_share_data wrong_update"},

	{name: "trainer", file: "trainer.py", dataset: "one_turn", holds: sameRows + tokenRules + stepRules + "wrong_gradient decayed_gains wrong_schedule saved_weights"},
	{name: "trainer_ddp", file: "trainer.py", ranks: 2, dataset: "one_turn", holds: sameRows + tokenRules + "ranks_diverge ranks_share_data wrong_schedule"},
	{name: "trainer_bf16", file: "trainer.py", edits: []string{"max_steps=8,", "max_steps=8, bf16=True,"}, holds: tokenRules + stepRules + "wrong_gradient"},
	{name: "trainer_lora", file: "trainer.py", holds: tokenRules + stepRules + "wrong_gradient saved_weights",
		edits: edits(withLoRA, []string{"max_steps=8,", "max_steps=8, gradient_checkpointing=True,"})},
	{name: "trainer_lora_merged", file: "trainer.py", holds: "saved_weights sees_future", edits: edits(withLoRA, []string{
		"max_steps=8,", "max_steps=2,", train, train + "\nmodel.merge_and_unload().save_pretrained('merged')", "save_steps=3", "save_steps=2",
	})},
	{name: "trainer_two_turns", file: "trainer.py", edits: twoTurns, dataset: "two_turns", holds: sameRows + tokenRules},
	{name: "trainer_packed", file: "trainer.py", edits: flattened, dataset: "one_turn", holds: sameRows + "packs_attend sees_future loss_scale"},
	{name: "trainer_experts", file: "trainer.py", holds: "sees_future no_gradient wrong_accumulation wrong_update", edits: []string{
		tinyModel, "model = tiny.make_model('mixtral', num_local_experts=4, num_hidden_layers=2)\n",
	}},
	{name: "trainer_resumed", file: "trainer.py", holds: "optimizer_state wrong_schedule", resumes: true, edits: []string{train, resumeTrainer}},
	{name: "trainer_token_types", file: "trainer.py", holds: "wrong_target sees_future repeated_batch", edits: []string{
		"make_model()", "make_model('gpt2')", "data_collator=collator", "data_collator=lambda rows: (batch := collator(rows)) | {'token_type_ids': batch['input_ids'] * 0 + 4}",
	}},
	{name: "trainer_gradient_mask", file: "trainer.py", holds: differs, edits: []string{tinyModel, tinyModel + "model.lm_head.weight.register_hook(lambda g: g.index_fill(0, g.new_tensor([1, 5, 6]).long(), 0))\n"}},
	{name: "trainer_dora", file: "trainer.py", holds: "wrong_gradient", edits: edits(withLoRA, []string{"r=2,", "r=2, use_dora=True,", "1e-3", "5e-2"})},
	{name: "trainer_saved_embedding", file: "trainer.py", holds: differs, edits: savedEmbedding},
	{name: "trainer_saved_tied_embedding", file: "trainer.py", holds: differs, edits: edits(savedEmbedding, []string{"r=2,", "r=2, ensure_weight_tying=True,"})},
	{name: "trl_sft", file: "sft.py", dataset: "one_turn", holds: sameRows + tokenRules + stepRules + "wrong_gradient wrong_schedule"},
	// As in the real GPT-2, the logits lie far below 0, where bf16 rounds them coarsely.
	{name: "trl_large_logits", file: "sft.py", want: "note weights_not_loaded", holds: tokenRules + stepRules, edits: []string{
		`"bf16": False`, `"bf16": True`, "tiny.make_model()", "model", "arguments =", "model = tiny.make_model('gpt2', hidden_size=64, initializer_range=0.2)\n" +
			"model.transformer.ln_f.bias.data[0], model.lm_head.weight.data[:, 0] = 200, -1\narguments =",
	}},
	{name: "trl_dpo", file: "sft.py", holds: "wrong_target padding_supervised eos_unsupervised sees_future wrong_gradient " + stepRules, edits: []string{
		`"completion": chat[1:]} for chat in tiny.make_chats()`, `"chosen": chat[1:2], "rejected": chat[3:]} for chat in tiny.make_chats(turns=2)`,
		"SFTConfig", "DPOConfig", "SFTTrainer", "DPOTrainer",
	}},
})
