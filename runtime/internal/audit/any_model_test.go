package audit_test

const (
	rankerLoss    = "F.cross_entropy(scores, best)"
	rankerPadding = "    scores = scores.masked_fill(~batch[\"real\"].to(DEVICE), -torch.inf)\n"
	imagesLoss    = "F.cross_entropy(model(images), classes)"
	encoding      = "encoder(images.to(DEVICE))"
	denoiserLoop  = "for step, (index"
	averaging     = "average.lerp_(weight, 0.01)"
	gathering     = "    return torch.cat(dist.nn.functional.all_gather(own))"
	chatRows      = "arguments = "
)

var (
	withWorkers = []string{"num_workers=0", "num_workers=2"}
	ownRowsBack = []string{gathering, "    parts = [torch.empty_like(own) for _ in range(2)]\n    dist.all_gather(parts, own)\n    parts[dist.get_rank()] = own\n    return torch.cat(parts)"}
	accumulates = []string{"        optimizer.step()\n        optimizer.zero_grad()", "        if step % 2:\n            optimizer.step()\n            optimizer.zero_grad()", "loss.backward()", "(loss / 2).backward()"}
	// The loss is first taken without a graph, and the model is called again inside its backward pass.
	cachesGradients = []string{"nn.Dropout(0.2), ", "", "nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)", "nn.Tanh(), nn.AvgPool2d(2)", "    loss = " + imagesLoss, "    with torch.no_grad():\n        logits = model(images)\n" +
		"    logits.requires_grad_().register_hook(lambda g, x=images: torch.enable_grad()(model)(x).backward(g))\n    loss = F.cross_entropy(logits, classes)"}
	backbone = []string{"optimizer = ", "import copy\nsaved = copy.deepcopy(model.state_dict())\nfor each in model.parameters():\n    nn.init.normal_(each, std=0.1)\nmodel.load_state_dict(saved)\noptimizer = "}
)

func relabelled(labels string) []string {
	return []string{chatRows, "for row in rows:\n    ids, old = row['input_ids'], row['labels']\n    row['labels'] = " + labels + "\n" + chatRows}
}

// Rules on any model and loss are tried on scripts that train something other than next tokens.
var rightWithAnyModel = []script{
	{name: "ranker", file: "ranker.py", holds: "rows_mix padding_attended input_ignored wrong_loss_input loss_broadcast repeated_randomness wrong_gradient"},
	{name: "ranker_accumulates", file: "ranker.py", edits: accumulates, holds: "uneven_token_weights loss_scale"},
	{name: "ranker_by_pairs", file: "ranker.py", holds: "loss_broadcast", edits: []string{rankerLoss, "(scores[:, 0].unsqueeze(1) - scores[:, 1]).exp().mean()"}},
	{name: "ranker_by_distances", file: "ranker.py", holds: "loss_broadcast", edits: []string{
		rankerLoss, "((a := scores[:, :2]).square().sum(1, keepdim=True) + (b := a.tanh()).square().sum(1) - 2 * a @ b.T).mean()",
	}},
	{name: "ranker_with_hardest_negative", file: "ranker.py", holds: "rows_mix", edits: []string{rankerLoss, rankerLoss + " + (scores[:, 0].max() - scores[:, 1].min()).square()"}},
	// With this seed, the longest row that is tried holds both the maximum and the minimum.
	{name: "ranker_whose_longest_row_is_hardest", file: "ranker.py", edits: []string{
		"manual_seed(0)", "manual_seed(1)", rankerLoss, rankerLoss + " + (scores[:, 0].max() - scores[:, 1].min()).square()",
	}},
	{name: "mixup", file: "images.py", holds: "rows_mix input_ignored", edits: []string{
		"    loss = " + imagesLoss, "    other = torch.randperm(len(images))\n    logits = model(0.7 * images + 0.3 * images[other])\n" +
			"    loss = 0.7 * F.cross_entropy(logits, classes) + 0.3 * F.cross_entropy(logits, classes[other])",
	}},
	{name: "focal_loss", file: "images.py", holds: "wrong_loss_input", edits: []string{imagesLoss, "F.nll_loss((1 - (logs := model(images).log_softmax(1)).exp()) ** 2 * logs, classes)"}},
	{name: "loss_shows_another_value", file: "images.py", holds: "wrong_gradient", edits: []string{"    loss.backward()", "    (loss - loss.detach() + loss.exp().detach()).backward()"}},
	{name: "loss_over_its_own_size", file: "images.py", holds: "wrong_gradient", edits: []string{"    loss.backward()", "    (loss / loss.item()).backward()"}},
	{name: "straight_through", file: "images.py", edits: []string{"model = nn.Sequential(body,", "class Round(nn.Module):\n    def forward(self, x):\n        return x + (x.tanh() - x).detach()\n\n\nmodel = nn.Sequential(body, Round(),"}},
	{name: "gradients_cached", file: "images.py", edits: cachesGradients},
	{name: "backbone_loaded", file: "images.py", edits: backbone, holds: "weights_not_loaded"},
	{name: "head_starts_anew", file: "images.py", want: "note weights_not_loaded", edits: edits(backbone, []string{"saved)\n", "saved)\nmodel[2].reset_parameters()\n", "nn.Flatten()", "nn.Flatten(), nn.Linear(36, 36)"})},
	{name: "denoiser", file: "denoiser.py", edits: withWorkers, holds: "rows_mix input_ignored repeated_randomness wrong_copy loss_broadcast"},
	{name: "denoiser_ddp", file: "denoiser.py", ranks: 2, holds: "rows_mix repeated_randomness wrong_copy"},
	{name: "latents_cached_by_row", file: "denoiser.py", want: "note input_ignored", holds: "rows_mix", edits: []string{encoding, "cache[index]", denoiserLoop, "cache = encoder(data.images.to(DEVICE))\n" + denoiserLoop}},
	{name: "average_warms_up", file: "denoiser.py", holds: "wrong_copy", edits: []string{averaging, "average.lerp_(weight, 1 - (1 + step) / (10 + step))"}},
	{name: "towers", file: "towers.py", ranks: 2, holds: "wrong_target wrong_gradient rows_mix"},
	{name: "towers_score_all_rows", file: "towers.py", ranks: 2, holds: "wrong_target wrong_gradient", edits: edits(ownRowsBack, []string{
		"queries @ gather(keys).T, torch.arange(5) + 5 * dist.get_rank()", "gather(queries) @ gather(keys).T, torch.arange(10)",
	})},
	{name: "masked", file: "masked.py", holds: "wrong_target padding_supervised padding_attended uneven_token_weights loss_scale rows_mix"},
	{name: "captioner", file: "captioner.py", holds: "wrong_target input_ignored rows_mix"},
	{name: "forecaster", file: "forecaster.py", holds: "sees_future rows_mix"},
	{name: "time_first", file: "forecaster.py", holds: "sees_future rows_mix", edits: []string{", batch_first=True", "", "    loss = (model(series[:, :-1]) - series[:, 1:])", "    series = series.transpose(0, 1)\n    loss = (model(series[:-1]) - series[1:])"}},
	{name: "whole_chat_supervised", file: "trainer.py", edits: relabelled("ids"), holds: "wrong_chat_mask"},
	{name: "last_answer_supervised", file: "trainer.py", holds: "wrong_chat_mask", edits: edits(twoTurns, relabelled("[-100] * (len(old) - old[::-1].index(-100)) + old[len(old) - old[::-1].index(-100) :]"))},
}

var plantedWithAnyModel = []script{
	{name: "loss_counts_padding", file: "ranker.py", want: "warning padding_attended", says: "length of its neighbours", edits: []string{rankerPadding, ""}},
	{name: "padding_drowns_the_loss", file: "ranker.py", want: "warning padding_attended", says: "length of its neighbours", edits: []string{
		rankerPadding, "    scores = scores * torch.where(batch['real'], 0.01, 10).to(DEVICE)\n",
	}},
	{name: "weights_in_another_order", file: "ranker.py", want: "warning rows_mix", says: "order of the rows", edits: []string{
		rankerLoss, "F.binary_cross_entropy_with_logits(scores[:, :2].flatten(), torch.cat([1 - best, best]).float())",
	}},
	{name: "means_of_items_averaged", file: "ranker.py", want: "warning uneven_token_weights", says: "how the batch is split", edits: edits(accumulates, []string{rankerLoss, "(scores[batch['real']] - 1).square().mean()"})},
	{name: "sum_loses_its_axis", file: "ranker.py", want: "warning loss_broadcast", says: "sub()", edits: []string{rankerLoss, "(scores.logsumexp(1) - scores.gather(1, best[:, None])).mean()"}},
	{name: "sigmoid_twice", file: "ranker.py", want: "error wrong_loss_input", says: "sigmoid", line: "with_logits", edits: []string{rankerLoss, "F.binary_cross_entropy_with_logits(scores.sigmoid()[:, 0], best.float())"}},
	{name: "nll_of_logits", file: "images.py", want: "error wrong_loss_input", says: "raw output", edits: []string{"F.cross_entropy", "F.nll_loss"}},
	{name: "softmax_over_rows", file: "images.py", want: "error wrong_loss_input", says: "wrong axis", edits: []string{imagesLoss, "F.nll_loss(model(images).log_softmax(0), classes)"}},
	{name: "divergence_of_probabilities", file: "images.py", want: "error wrong_loss_input", says: "kl_div", edits: []string{imagesLoss, "F.kl_div(model(images).softmax(1), F.one_hot(classes, 3).float())"}},
	{name: "weights_broadcast", file: "images.py", want: "error loss_broadcast", says: "[2, 2]", edits: []string{imagesLoss, "(F.cross_entropy(model(images), classes, reduction='none') * images[:, 0, 0, :1].abs()).mean()"}},
	{name: "penalty_as_number", file: "images.py", want: "error wrong_gradient", says: "item()", edits: []string{imagesLoss, imagesLoss + " + 1e-5 * sum(each.norm().item() for each in model.parameters())"}},
	{name: "penalty_detached", file: "images.py", want: "warning wrong_gradient", says: "detach()", edits: []string{imagesLoss, imagesLoss + " + model[2].weight.detach().norm()"}},
	{name: "logits_hooked", file: "images.py", want: "warning wrong_gradient", says: "slope of the loss", edits: []string{
		"    loss = " + imagesLoss, "    logits = model(images)\n    logits.requires_grad and logits.register_hook(lambda g: g / 2)\n    loss = F.cross_entropy(logits, classes)",
	}},
	{name: "cache_replays_other_rows", file: "images.py", want: "warning wrong_gradient", says: "slope of the loss", edits: edits(cachesGradients, []string{"(model)(x)", "(model)(x + x.flip(0))"})},
	{name: "momentum_of_keras", file: "images.py", want: "warning wrong_copy", says: "Use 0.01", edits: []string{"BatchNorm2d(4)", "BatchNorm2d(4, momentum=0.99)"}},
	{name: "seed_set_for_dropout", file: "images.py", want: "error repeated_randomness", says: "dropout's masks", edits: []string{"    optimizer.step()", "    optimizer.step()\n    torch.manual_seed(1)"}},
	{name: "initialised_after_loading", file: "images.py", want: "error weights_not_loaded", says: "no initialisation", edits: edits(backbone, []string{"saved)\n", "saved)\nbody[0].reset_parameters(), model[2].reset_parameters()\n"})},
	{name: "compiled_names_passed_over", file: "trainer.py", want: "error weights_not_loaded", says: "_orig_mod.", edits: []string{
		tinyModel, "earlier = tiny.make_model()\nearlier.config.save_pretrained('earlier')\nimport safetensors.torch\n" +
			"safetensors.torch.save_file({'_orig_mod.' + name: each for name, each in earlier.state_dict().items()}, 'earlier/model.safetensors')\n" +
			"transformers.set_seed(5)\nmodel = type(earlier).from_pretrained('earlier')\n",
	}},
	{name: "latents_cached_by_step", file: "denoiser.py", want: "error input_ignored", says: "different samples", edits: []string{
		encoding, "cache[step]", denoiserLoop, "cache = encoder(data.images.to(DEVICE)).split(5)\n" + denoiserLoop,
	}},
	{name: "noise_drawn_twice", file: "denoiser.py", want: "error wrong_target", says: "never given", edits: []string{", 1)), noise)", ", 1)), torch.randn_like(noise))"}},
	{name: "generator_in_each_worker", file: "denoiser.py", want: "error repeated_randomness", says: "dataset.generator", edits: edits(withWorkers, []string{"numpy.random.random()", "self.generator.random()"})},
	{name: "one_seed_for_all_ranks", file: "denoiser.py", ranks: 2, want: "warning repeated_randomness", says: "every rank", line: "randn_like", edits: []string{"1 + RANK", "1"}},
	{name: "average_never_moves", file: "denoiser.py", want: "warning wrong_copy", says: "never moves", edits: []string{averaging, "average = average.lerp(weight, 0.01)"}},
	{name: "decay_swapped", file: "denoiser.py", want: "warning wrong_copy", says: "keeps 0.01", edits: []string{"weight, 0.01", "weight, 0.99"}},
	{name: "average_starts_at_random", file: "denoiser.py", want: "warning wrong_copy", says: "starts far", edits: []string{"if RANKS", "ema[0].reset_parameters(), ema[2].reset_parameters()\nif RANKS"}},
	{name: "gather_without_gradient", file: "towers.py", ranks: 2, want: "warning wrong_gradient", says: "gather cuts", line: "dist.all_gather", edits: ownRowsBack},
	{name: "targets_without_offset", file: "towers.py", ranks: 2, want: "error wrong_target", says: "another rank", edits: []string{" + 5 * dist.get_rank()", ""}},
	{name: "normalised_over_rows", file: "towers.py", ranks: 2, want: "warning rows_mix", says: "normalize()", line: "F.normalize", edits: []string{"(b), dim=1", "(b), dim=0"}},
	{name: "masked_means_averaged", file: "masked.py", want: "error uneven_token_weights", edits: []string{"* count / sum(counts)", "/ 2"}},
	{name: "masked_loss_not_divided", file: "masked.py", want: "error loss_scale", says: "number of micro-batches", edits: []string{"/ sum(counts)", "/ sum(counts) * 2"}},
	{name: "nothing_hidden", file: "masked.py", want: "error wrong_target", says: "not hidden", edits: []string{`"input_ids": inputs`, `"input_ids": ids`}},
	{name: "mask_as_target", file: "masked.py", want: "error wrong_target", says: "mask token is a target", edits: []string{`"labels": ids`, `"labels": inputs`}},
	{name: "padding_hidden_too", file: "masked.py", want: "error padding_supervised", edits: []string{" & attention_mask.bool()", ""}},
	{name: "mask_inverted", file: "masked.py", want: "error padding_attended", says: "attention.self", edits: []string{`"attention_mask": attention_mask`, `"attention_mask": 1 - attention_mask`}},
	{name: "placeholders_supervised", file: "captioner.py", want: "error wrong_target", says: "placeholder", edits: []string{"ids.masked_fill(ids == IMAGE, -100)", "ids"}},
	{name: "images_dropped", file: "captioner.py", want: "error input_ignored, note no_gradient", says: "no image", edits: []string{"torch.randn(2, 3, 8, 8)", "None"}},
	{name: "reads_both_ways", file: "forecaster.py", want: "error sees_future", says: "memory (GRU)", edits: []string{"batch_first=True", "batch_first=True, bidirectional=True"}},
	{name: "rows_taken_for_time", file: "forecaster.py", want: "error rows_mix", says: "batch_first=True", line: "self.memory", edits: []string{", batch_first=True", ""}},
	{name: "end_token_of_sentencepiece", file: "steps.py", needs: "sentencepiece", want: "error eos_unsupervised", edits: []string{
		"model = Model()", "import sentencepiece\nsentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(['a cat sat']), model_prefix='m', model_type='char', vocab_size=8)\n" +
			"tokenizer = sentencepiece.SentencePieceProcessor(model_file='m.model')\nmodel = Model()",
		"model(ids), ids)", "model(ids), ids.masked_fill(ids == tokenizer.eos_id(), -100))",
		"toy.full_rows(32)", "F.pad(toy.full_rows(32)[:, 1:].clamp(min=3), (0, 1), value=tokenizer.eos_id())",
	}},
	{name: "roles_swapped", file: "trainer.py", want: "error wrong_chat_mask", says: "no answer has", edits: relabelled("[-100 if label > 1 else token for token, label in zip(ids, old)]")},
	{name: "answer_starts_late", file: "trainer.py", want: "warning wrong_chat_mask", says: "1 token after", edits: relabelled("[-100] + [label if before >= 0 else -100 for before, label in zip(old, old[1:])]")},
	{name: "answers_cut_off", file: "trainer.py", want: "error wrong_target", says: "truncation", edits: []string{
		"batch_size=2", "batch_size=16", "make_chats()", "make_chats(128)",
		chatRows, "rows = [{name: (each[:3] * 6 + each)[:18] if i % 4 else each for name, each in row.items()} for i, row in enumerate(rows)]\n" + chatRows,
	}},
}
