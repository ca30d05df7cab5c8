package audit_test

// Lines of gpt.py that many edits replace.
const (
	gptLoss      = "loss = losses.sum() / count * RANKS"
	gptLosses    = `losses = F.cross_entropy(logits[:, :-1].float().transpose(1, 2), labels[:, 1:], reduction="none")`
	gptBackward  = "        loss.backward()\n"
	gptClip      = "    norm = nn.utils.clip_grad_norm_(model.parameters(), 0.5)\n"
	gptStep      = "    optimizer.step()\n"
	gptZero      = "    optimizer.zero_grad()\n"
	gptOptimizer = "return torch.optim.AdamW(groups, lr=1e-3)"
	gptModel     = "model = GPT().to(DEVICE)\n"
	gptWrap      = "wrapped = nn.parallel.DistributedDataParallel(model) if RANKS > 1 else model\n"
	gptMask      = "mask = positions[:, None] >= positions"
	gptHead      = "return self.head(self.final(self.block(x, mask)))"
	gptSave      = `torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "checkpoint.pt")`
	gptLoop      = "for step in range(STEPS):\n"
	gptClasses   = "class Attention(nn.Module):"
)

// Lines of the other scripts.
const (
	tinyModel      = "model = tiny.make_model()\n"
	train          = "trainer.train()"
	imagesSGD      = "torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)"
	imagesBackward = "    loss.backward()\n"
)

var (
	noMask   = []string{gptMask, "mask = None"}
	meanLoss = []string{gptLoss, "loss = losses.sum() / (labels[:, 1:] != -100).sum() / MICRO_BATCHES"}
	compiled = []string{gptLoop, "wrapped = torch.compile(wrapped)\n" + gptLoop}
	inBF16   = []string{"        logits = wrapped(ids)\n", "        with torch.autocast(DEVICE, torch.bfloat16):\n            logits = wrapped(ids)\n"}
	inFP16   = []string{
		"        logits = wrapped(ids)\n", "        with torch.autocast(DEVICE, torch.float16):\n            logits = wrapped(ids)\n",
		gptLoop, "scaler = torch.amp.GradScaler(DEVICE, init_scale=2.0**19)\nSTEPS = 12\n" + gptLoop,
		gptBackward, "        scaler.scale(loss).backward()\n",
		gptClip, "    scaler.unscale_(optimizer)\n" + gptClip,
		gptStep, "    scaler.step(optimizer)\n    scaler.update()\n",
	}
	sharded = []string{
		gptWrap, "from torch.distributed.fsdp import fully_shard\nmesh = dist.init_device_mesh('cpu', (RANKS,))\nfully_shard(model.block, mesh=mesh)\nwrapped = fully_shard(model, mesh=mesh)\n",
		"float(norm)", "float(norm.full_tensor())", "if step == 2 and RANK == 0:", "if False:",
	}
	flatSharded = []string{
		gptWrap, "from torch.distributed.fsdp import FullyShardedDataParallel\nwrapped = FullyShardedDataParallel(model, device_id=torch.device('cpu'))\n",
		gptOptimizer, "return torch.optim.AdamW(wrapped.parameters(), lr=1e-3)", "nn.utils.clip_grad_norm_(model.parameters(), 0.5)", "wrapped.clip_grad_norm_(0.5)",
		"if step == 2 and RANK == 0:", "if False:",
	}
	tensorParallel = []string{
		gptWrap, "from torch.distributed.tensor import parallel\nplan = {'block.mlp.0': parallel.ColwiseParallel(output_layouts=torch.distributed.tensor.Replicate())}\n" +
			"wrapped = parallel.parallelize_module(model, dist.init_device_mesh('cpu', (RANKS,)), plan)\n",
		"random.Random(RANK)", "random.Random(0)", gptClip, "    norm = 0\n", "lr=1e-3)", "lr=1e-3, foreach=False)", "if step == 2 and RANK == 0:", "if False:",
	}
	// The model takes its labels and returns only its loss, as nanoGPT's does.
	lossInside = []string{
		"def forward(self, ids):", "def forward(self, ids, labels):",
		gptHead, "logits = self.head(self.final(self.block(x, mask)))\n        return F.cross_entropy(logits[:, :-1].transpose(1, 2), labels[:, 1:], reduction='sum')",
		"        logits = wrapped(ids)\n", "", gptLosses, "losses = wrapped(ids, labels)",
	}
	fusedLoss = []string{
		gptClasses, `class FusedLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx, hidden, weight, labels):
        logits = hidden @ weight.T
        slope = (logits.softmax(-1) - F.one_hot(labels.clamp(min=0), len(weight))) * (labels >= 0)[:, None]
        ctx.save_for_backward(slope @ weight, slope.T @ hidden)
        return F.cross_entropy(logits, labels, reduction="sum")

    @staticmethod
    def backward(ctx, upstream):
        for_hidden, for_weight = ctx.saved_tensors
        return upstream * for_hidden, upstream * for_weight, None


` + gptClasses,
		gptHead, "return self.final(self.block(x, mask))",
		gptLosses, "losses = FusedLoss.apply(logits[:, :-1].flatten(0, 1), model.head.weight, labels[:, 1:].flatten())",
	}
	// Each row holds two samples, which a mask keeps apart.
	packed = []string{
		"def forward(self, ids):", "def forward(self, ids, position_ids, document_ids):",
		gptMask, "mask = (positions[:, None] >= positions) & (document_ids[:, :, None] == document_ids[:, None])",
		"self.positions(positions)", "self.positions(position_ids)",
		"    return ids.to(DEVICE), labels.to(DEVICE)", `    ids = torch.tensor([[draw.randrange(2, VOCABULARY) for _ in range(LENGTH)] for _ in range(2)])
    ids[:, [4, -1]] = EOS
    return ids.to(DEVICE), ids.index_fill(1, torch.tensor([0, 5]), -100).to(DEVICE)`,
		"        logits = wrapped(ids)\n", `        restarting = torch.tensor([[*range(5), *range(7)]] * 2, device=DEVICE)
        logits = wrapped(ids, restarting, (restarting == 0).cumsum(1))
`,
	}
	ownAdamW = []string{
		gptClasses, `class AdamW(torch.optim.Optimizer):
    def __init__(self, groups, lr):
        super().__init__(groups, {"lr": lr, "betas": (0.9, 0.999), "eps": 1e-8})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                state = self.state[p]
                t = state["step"] = state.get("step", 0) + 1
                m = state["exp_avg"] = 0.9 * state.get("exp_avg", 0) + 0.1 * p.grad
                v = state["exp_avg_sq"] = 0.999 * state.get("exp_avg_sq", 0) + 0.001 * p.grad**2
                m, v = m / (1 - 0.9**t), v / (1 - 0.999**t)
                p -= group["lr"] * (m / (v.sqrt() + 1e-8) + group["weight_decay"] * p)


` + gptClasses,
		gptOptimizer, "return AdamW(groups, lr=1e-3)",
	}
	// The script leaves its loop after step 2, and carries on from a checkpoint with a new model.
	resumed = []string{gptLoop, gptLoop + `    if step == 2:
        torch.save([model.state_dict(), optimizer.state_dict(), scheduler.state_dict()], "resume.pt")
        weights, moments, progress = torch.load("resume.pt")
        wrapped = model = GPT().to(DEVICE)
        model.load_state_dict(weights)
        optimizer = make_optimizer()
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: max(0, 1 - step / STEPS))
        optimizer.load_state_dict(moments)
        scheduler.load_state_dict(progress)
`}
	withLoRA       = []string{tinyModel, "import peft\nmodel = peft.get_peft_model(tiny.make_model(), peft.LoraConfig(r=2, target_modules=['q_proj', 'down_proj']))\n"}
	savedEmbedding = edits(withLoRA, []string{"tiny.make_model()", "tiny.make_model(tie_word_embeddings=True)", "r=2,", "r=2, modules_to_save=['embed_tokens'],"})
	twoTurns       = []string{"make_chats()", "make_chats(turns=2)"}
	// Several samples lie in one row, as position_ids show.
	flattened = []string{"DataCollatorForSeq2Seq(tokenizer)", "DataCollatorWithFlattening()", tinyModel, "model = tiny.make_model(use_cache=False)\n"}
)

// Lines of steps.py, and other ways to take its step.
const (
	stepsBackward = "    loss_of(ids).backward()\n"
	stepsLoop     = "for ids in toy"
	stepsAdam     = "optimizer = torch.optim.Adam(model.parameters())\n"
	stepsForward  = "    def attend("
	stepsLoss     = "toy.cross_entropy(model(ids), ids)"
	ownTokens     = "F.cross_entropy(model(ids).flatten(0, 1), ids.flatten())"
)

var (
	notCausal      = []string{"is_causal=True", "is_causal=False"}
	noZeroing      = []string{"    optimizer.zero_grad()\n", ""}
	compiledStep   = []string{stepsLoop, "step = torch.compile(step, backend='aot_eager')\n" + stepsLoop}
	compiledLoss   = []string{stepsLoop, "loss_of = torch.compile(loss_of, backend='aot_eager')\n" + stepsLoop}
	byAutogradGrad = []string{stepsBackward, "    for p, g in zip(model.parameters(), torch.autograd.grad(loss_of(ids), model.parameters())):\n        p.grad = g\n"}
	byFuncGrad     = []string{stepsBackward, `    loss = lambda weights: toy.cross_entropy(torch.func.functional_call(model, weights, ids), ids)
    for name, g in torch.func.grad(loss)({name: p.detach() for name, p in model.named_parameters()}).items():
        model.get_parameter(name).grad = g
`}
	byHand = []string{stepsAdam, "", "optimizer.zero_grad()", "model.zero_grad()", "    optimizer.step()\n", "    for p in model.parameters():\n        p.data -= 0.1 * p.grad\n"}
	// It is what a checkpoint holds of an optimiser after step 9.
	earlierState = "state = torch.optim.Adam(model.parameters()).state_dict() | {'state': {0: {'step': torch.tensor(9.0)}}}\n"
	// As a loss that caches its gradients does.
	calledInBackward = []string{stepsBackward, `    def again(_):
        with torch.enable_grad():
            loss_of(ids).backward()

    with torch.no_grad(), torch.random.fork_rng():
        loss = loss_of(ids)
    loss.requires_grad_().register_hook(again)
    loss.backward()
`}
	wrongWhenCompiled = []string{"        return F.scaled", "        v = (v + v.detach()) / 2 if torch.compiler.is_compiling() else v\n        return F.scaled",
		"model = Model()\n", "model = Model()\nmodel.dropout.p = 0\n"}
	// The row's mean is added to every position.
	pooled = []string{stepsForward, `    def __init__(self):
        super().__init__()
        self.latent = nn.Linear(toy.WIDTH, toy.WIDTH)

` + stepsForward, "is_causal=True)", "is_causal=True) + self.latent(v.mean(1))[:, None]"}
	withTimm = []string{
		stepsLoop, "from timm.scheduler import CosineLRScheduler\nscheduler = CosineLRScheduler(optimizer, 16, t_in_epochs=False)\ntaken = 0\n" + stepsLoop,
		"    step(ids)\n", "    step(ids)\n    scheduler.step_update(taken := taken + 1)\n",
	}
	scaled = []string{
		"optimizer = ", "scaler = torch.amp.GradScaler('cpu', init_scale=4096)\noptimizer = ", imagesBackward, "    scaler.scale(loss).backward()\n",
		"    optimizer.step()\n", "    scaler.step(optimizer)\n    scaler.update()\n",
	}
)
