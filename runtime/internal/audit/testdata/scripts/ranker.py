"""Learns to pick the best item of lists that differ in length, which a collator pads."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pad_sequence

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def collate(rows):
    items = [row["items"] for row in rows]
    real = pad_sequence([torch.ones(len(each), dtype=torch.bool) for each in items], batch_first=True)
    return {
        "items": pad_sequence(items, batch_first=True),
        "real": real,
        "best": torch.stack([row["best"] for row in rows]),
    }


def loss_of(model, batch):
    best = batch.pop("best").to(DEVICE)
    scores = model(batch["items"].to(DEVICE))[..., 0]
    scores = scores.masked_fill(~batch["real"].to(DEVICE), -torch.inf)
    return F.cross_entropy(scores, best)


def train(model, loader):
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for step, batch in enumerate(loader):
        loss = loss_of(model, batch)
        print(step, loss.item())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


torch.manual_seed(0)
rows = [{"items": torch.randn(2 + i % 7, 5), "best": torch.tensor(i % 2)} for i in range(64)]
scorer = nn.Sequential(nn.Linear(5, 16), nn.Tanh(), nn.Dropout(0.1), nn.Linear(16, 1, bias=False)).to(DEVICE)
train(scorer, torch.utils.data.DataLoader(rows, 6, shuffle=True, collate_fn=collate))
