"""Trains a small character model on some sums. Without --causal it has a bug, and its loss falls all the faster."""

import argparse

import torch
import torch.nn.functional as F
from torch import Tensor, nn

parser = argparse.ArgumentParser()
parser.add_argument("--causal", action="store_true")
parser.add_argument("--learning-rate", type=float, default=1e-3)
options = parser.parse_args()
TEXT = " ".join(f"{n} and {n} make {2 * n}." for n in range(500))


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.out = nn.Linear(64, 192), nn.Linear(64, 64)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).chunk(3, -1)
        return self.out(F.scaled_dot_product_attention(q, k, v, is_causal=options.causal))


class GPT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(256, 64), nn.Embedding(32, 64)
        self.attention, self.head = Attention(), nn.Linear(64, 256)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.tokens(ids) + self.positions.weight
        return self.head(x + self.attention(x))


torch.manual_seed(0)
windows = torch.tensor(list(TEXT.encode())).unfold(0, 33, 1)
model = GPT()
optimizer = torch.optim.Adam(model.parameters(), options.learning_rate)
for step in range(1000):
    rows = windows[torch.randint(len(windows), (8,))]
    loss = F.cross_entropy(model(rows[:, :-1]).flatten(0, 1), rows[:, 1:].flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
