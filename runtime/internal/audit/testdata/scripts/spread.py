"""Trains a small GPT on several ranks.

    torchrun --nproc-per-node N spread.py [FOLDER OF DEEPSPEED] WORDS

The words, joined by "+", say how the model is spread over the ranks, and which bug it has.
"""

import contextlib
import functools
import sys

import ring
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as collectives
import torch.nn.functional as F
from torch import nn
from torch.distributed import fsdp, pipelining
from torch.distributed.tensor import Replicate, Shard, parallel
from torch.distributed.tensor.experimental import context_parallel
from torch.utils.data import DataLoader, DistributedSampler

WORDS = sys.argv[-1].split("+")
VOCABULARY, MICRO_BATCHES, LIMIT = 40, 2, 0.1


def has(*words):
    return any(word in WORDS for word in words)


BLOCKS, WIDTH, HEAD, LENGTH = (50, 128, 64, 1024) if has("deep") else (2, 16, 4, 16)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))

    def forward(self, x, mask=None):
        normed = self.norm(x)
        q, k, v = (each(normed).unflatten(-1, (-1, HEAD)).transpose(1, 2) for each in (self.q, self.k, self.v))
        v = v.detach() if has("detached") else v
        is_causal = not (has("sees_future") and self is blocks[-1])
        if has("gathers"):
            mixed = attend_over_ranks(q, k, v, is_causal)
        elif mask is None or has("unmasked") and self is blocks[-1]:
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=is_causal)
        else:
            mixed = F.scaled_dot_product_attention(q, k, v, mask)
        if has("mixes_rows"):
            mixed = mixed.softmax(0)
        return x + self.out(mixed.transpose(1, 2).flatten(2))


class MaskedStage(nn.Sequential):
    def forward(self, x, attention_mask):
        """The mask is 0 at padding, and numbers the samples of a pack."""
        mask = (attention_mask[:, :, None] == attention_mask[:, None]).tril()[:, None]
        for each in self:
            x = each(x, mask) if each in blocks else each(x)
        return x


def attend_over_ranks(q, k, v, is_causal):
    """Context parallelism by hand. The ranks' positions are not in order."""
    k, v = (collectives.all_gather_tensor_autograd(each.contiguous(), 2, mesh["cp"]) for each in (k, v))
    theirs = collectives.all_gather_tensor(positions, 0, mesh["cp"]) + 0
    scores = (q @ k.mT / HEAD**0.5).masked_fill((theirs > positions[:, None]) & is_causal, -torch.inf)
    return scores.softmax(-1) @ v


def loss_of(logits, targets):
    logits = logits.softmax(-1) if has("softmax_twice") else logits
    return F.cross_entropy(logits.flatten(0, 1).float(), targets.flatten())


def split_tensors():
    """Under sequence parallelism, what lies between the layers is split by positions."""
    between = Shard(1) if has("sp") else Replicate()
    plan = {name: parallel.ColwiseParallel(input_layouts=between) for name in "qkv"}
    plan["out"] = parallel.RowwiseParallel(output_layouts=between)
    if has("sp") and not has("plain_norm"):
        plan["norm"] = parallel.SequenceParallel(use_local_output=True)
    for block in blocks:
        parallel.parallelize_module(block, mesh["tp"], plan)
    logits = (
        {"output_layouts": Shard(-1), "use_local_output": False}
        if has("split_loss")
        else {"output_layouts": Replicate()}
    )
    parallel.parallelize_module(
        model[0], mesh["tp"], parallel.RowwiseParallel(input_layouts=Replicate(), output_layouts=between)
    )
    parallel.parallelize_module(model[-1], mesh["tp"], parallel.ColwiseParallel(input_layouts=between, **logits))


def shard(module):
    half = fsdp.MixedPrecisionPolicy(torch.bfloat16 if has("bf16") else None)
    ranks = dist.init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicate", "shard")) if has("hsdp") else mesh["dp"]
    ranks = mesh["dp", "cp"]._flatten() if has("cp") else ranks
    for each in [*(each for each in module.children() if each in blocks), module]:
        fsdp.fully_shard(each, mesh=ranks, mp_policy=half)


def flatten(module):
    policy, half = fsdp.wrap.ModuleWrapPolicy([Block]), fsdp.MixedPrecision(torch.bfloat16 if has("bf16") else None)
    return fsdp.FullyShardedDataParallel(
        module,
        auto_wrap_policy=policy,
        device_id=torch.device("cpu"),
        mixed_precision=half,
        use_orig_params=has("original"),
    )


def make_schedule():
    """Gives this rank's stages too."""
    count = 4 if has("interleaved", "zero_bubble") else 2
    own = {i: model[i * 4 // count : (i + 1) * 4 // count] for i in range(mesh["pp"].get_local_rank(), count, 2)}
    for each in own.values() if has("fsdp2") else []:
        shard(each)
    stages = [
        pipelining.PipelineStage(each, i, count, torch.device("cpu"), group=mesh["pp"].get_group())
        for i, each in own.items()
    ]
    kind = pipelining.ScheduleInterleavedZeroBubble if has("zero_bubble") else pipelining.ScheduleInterleaved1F1B
    make = functools.partial(kind, stages) if count == 4 else functools.partial(pipelining.Schedule1F1B, stages[0])
    return make(MICRO_BATCHES, loss_fn=loss_of, scale_grads=not has("undivided")), nn.ModuleList(own.values())


def clip():
    if has("local_norm"):
        return nn.utils.clip_grad_norm_(model.parameters(), LIMIT)
    if has("fsdp1") and not has("by_hand"):
        return model.clip_grad_norm_(LIMIT)
    gradients = [each.grad for each in model.parameters() if each.grad is not None]
    squares = sum((each.full_tensor() if hasattr(each, "full_tensor") else each).square().sum() for each in gradients)
    if has("pp") and not has("by_hand"):
        dist.all_reduce(squares, group=mesh["pp"].get_group())
    for each in gradients:
        each.mul_(min(1, LIMIT / float(squares) ** 0.5))


dist.init_process_group("gloo")
sizes = [2 if has("pp") else 1, 0, 2 if has("cp") else 1, 2 if has("tp", "sp") else 1]
sizes[1] = dist.get_world_size() // sizes[0] // sizes[2] // sizes[3]
mesh = dist.init_device_mesh("cpu", tuple(sizes), mesh_dim_names=("pp", "dp", "cp", "tp"))
torch.manual_seed(0)
blocks = [Block() for _ in range(BLOCKS)]
stack_of = MaskedStage if has("packed", "padded") else nn.Sequential
model = stack_of(nn.Embedding(VOCABULARY, WIDTH), *blocks, nn.Linear(WIDTH, VOCABULARY))
rows = torch.randint(VOCABULARY, (128, LENGTH + 1))
if has("cp"):
    ring.allow_on_cpu(mesh["cp"])
if has("tp", "sp"):
    split_tensors()
if has("pp"):
    schedule, model = make_schedule()
elif has("fsdp2", "hsdp"):
    shard(model)
elif has("fsdp1"):
    model = flatten(model)
elif has("ddp"):
    model = nn.parallel.DistributedDataParallel(model)
trained = list(model.parameters())[: -1 if has("left_out") else None]
optimizer = torch.optim.AdamW(trained, 1e-2, weight_decay=0, foreach=False)
if stage := next((int(word[-1]) for word in WORDS if word in ("zero1", "zero2", "zero3")), 0):
    sys.path += sys.argv[1:-1]
    import deepspeed

    config = {
        "train_micro_batch_size_per_gpu": 2,
        "gradient_accumulation_steps": MICRO_BATCHES,
        "gradient_clipping": LIMIT,
    }
    config |= {"zero_optimization": {"stage": stage, "sub_group_size": 512}, "bf16": {"enabled": has("bf16")}}
    model, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)

place, places = mesh["dp"].get_local_rank(), mesh["dp"].size()
if has("by_global_rank"):
    place, places = dist.get_rank(), dist.get_world_size()
sampler = DistributedSampler(rows, places, 0 if has("same_rows") else place)
for batch in DataLoader(rows, 2 * MICRO_BATCHES, sampler=sampler):
    ids, targets = batch[:, :-1], batch[:, :-1] if has("unshifted") else batch[:, 1:]
    if has("prompts"):
        targets = targets.masked_fill(torch.arange(LENGTH) < 3, -100)
    masks = {}
    if has("packed", "padded"):
        masks["attention_mask"] = (torch.arange(LENGTH) > 4).long().expand_as(ids) + has("packed")
        targets = targets.masked_fill(torch.arange(LENGTH) <= 4, -100) if has("padded") else targets
    if has("pp"):
        schedule.step(ids, **masks) if mesh["pp"].get_local_rank() == 0 else schedule.step(target=targets, **masks)
    for i in range(0 if has("pp") else MICRO_BATCHES):
        with contextlib.ExitStack() as stack:
            if has("no_sync") and i == 0:
                stack.enter_context(model.no_sync())
            if has("split_loss"):
                stack.enter_context(parallel.loss_parallel())
            own = [each.chunk(MICRO_BATCHES)[i].clone() for each in (ids, targets)]
            if has("cp"):
                positions = torch.arange(LENGTH)
                stack.enter_context(context_parallel(mesh["cp"], buffers=[*own, positions], buffer_seq_dims=[1, 1, 0]))
            loss = loss_of(model(own[0]), own[1])
            if stage:
                model.backward(loss / MICRO_BATCHES if has("divided_twice") else loss)
                model.step()
            else:
                (loss if has("undivided") else loss / MICRO_BATCHES).backward()
    if not stage:
        clip()
        optimizer.step()
        if not has("never_zeroed"):
            optimizer.zero_grad()
dist.destroy_process_group()
