"""Epochs of 100 steps, with evaluations and saves. An argument such as drifts=150 plants a bug from that step on."""

import hashlib
import sys

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

options = {"epochs": 4} | {name: int(value) for name, value in (each.split("=") for each in sys.argv[1:])}
step, rank = 0, 0


def has(bug):
    return step >= options.get(bug, sys.maxsize)


def rows(count):
    inputs = torch.randn(count, 8)
    return TensorDataset(inputs.to(DEVICE), (inputs[:, 0] > inputs[:, 1]).long().to(DEVICE))


def evaluate():
    model.train(has("evaluates_with_dropout"))
    with torch.no_grad():
        return sum(F.cross_entropy(model(inputs), labels).item() for inputs, labels in DataLoader(held_out, 16))


def save():
    state = {"optimizer": optimizer.state_dict(), "step": step}
    torch.save(state if has("saves_no_weights") else state | {"model": model.state_dict()}, "last.pt")


DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
wrapped = model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 2)).to(DEVICE)
training, held_out, ranks = rows(1600), rows(64), 1
if dist.is_torchelastic_launched():
    dist.init_process_group("gloo")
    wrapped, rank, ranks = nn.parallel.DistributedDataParallel(model), dist.get_rank(), dist.get_world_size()
sampler = DistributedSampler(training, ranks, rank)
loader = DataLoader(training, 16 // ranks, sampler=sampler)
optimizer = torch.optim.AdamW(
    [{"params": [each], "weight_decay": 0.01 * (each.dim() - 1)} for each in model.parameters()]
)
for epoch in range(options["epochs"]):
    if not has("keeps_the_order"):
        sampler.set_epoch(epoch)
    if not has("stays_in_eval_mode"):
        model.train()
    if has("forgets_moments"):
        optimizer.state.clear()
    for inputs, labels in loader:
        F.cross_entropy(wrapped(inputs / 0 if has("overflows") else inputs), labels).backward()
        optimizer.step()
        if not has("never_zeroes"):
            optimizer.zero_grad()
        step += 1
        if step == options.get("drifts") and rank == ranks - 1:
            model[0].bias.data += 0.01
    if rank == 0:
        evaluate()
        save()
if rank == 0:
    weights = torch.cat([each.detach().flatten() for each in model.parameters()])
    print("weights", hashlib.sha256(repr(weights.tolist()).encode()).hexdigest())
if ranks > 1:
    dist.destroy_process_group()
