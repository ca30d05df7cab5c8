"""Trains a classifier for many long epochs, with an evaluation and a checkpoint after each, and can resume."""

import argparse
import copy
import os

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=50)
parser.add_argument("--accumulation", type=int, default=1)
parser.add_argument("--resume")
options = parser.parse_args()

torch.manual_seed(0)
inputs, classes = torch.randn(20_203, 6), torch.randint(3, (20_203,))
rows, held_out = TensorDataset(inputs[203:], classes[203:]), TensorDataset(inputs[:203], classes[:203])
wrapped = model = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Dropout(0.1), nn.Linear(16, 3)).to(DEVICE)
ema = copy.deepcopy(model).requires_grad_(False).eval()
if RANKS > 1:
    torch.distributed.init_process_group("gloo")
    wrapped = nn.parallel.DistributedDataParallel(model)
sampler = DistributedSampler(rows, RANKS, RANK)
loader = DataLoader(rows, 12, sampler=sampler, num_workers=0)
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.epochs)
scaler = torch.amp.GradScaler(DEVICE, growth_interval=2, enabled=False)
parts = {"model": model, "ema": ema, "optimizer": optimizer, "scheduler": scheduler, "scaler": scaler}
first_epoch = 0
if options.resume:
    saved = torch.load(options.resume)
    for name, part in parts.items():
        part.load_state_dict(saved[name])
    first_epoch = saved["epoch"] + 1
    torch.set_rng_state(saved["random"][0])
    if DEVICE == "cuda":
        torch.cuda.set_rng_state(saved["random"][1])


@torch.no_grad()
def evaluate():
    model.eval()
    total = count = 0
    for x, y in DataLoader(held_out, 10):
        total += F.cross_entropy(model(x.to(DEVICE)), y.to(DEVICE), reduction="sum").item()
        count += len(y)
    print(f"validation loss: {total / count:.5f}")
    model.train()


def train_one_epoch():
    size = options.accumulation
    for i, (x, y) in enumerate(loader):
        window = min(size, len(loader) - i // size * size)
        scaler.scale(F.cross_entropy(wrapped(x.to(DEVICE)), y.to(DEVICE)) / window).backward()
        if (i + 1) % size == 0 or i + 1 == len(loader):
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            torch._foreach_lerp_(list(ema.parameters()), [each.detach() for each in model.parameters()], 0.01)


for epoch in range(first_epoch, options.epochs):
    sampler.set_epoch(epoch)
    train_one_epoch()
    scheduler.step()
    evaluate()
    random = [torch.get_rng_state(), DEVICE == "cuda" and torch.cuda.get_rng_state()]
    state = {name: part.state_dict() for name, part in parts.items()}
    if RANK == 0:
        torch.save(state | {"epoch": epoch, "random": random}, "last.pt")
torch.save(ema.state_dict(), "final.pt")
