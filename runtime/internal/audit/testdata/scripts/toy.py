"""A small language model and rows for it, which the rules' examples share."""

import os
import random

import torch
import torch.nn.functional as F
from torch import nn

PAD, EOS, VOCABULARY, WIDTH, LENGTH = 0, 1, 24, 16, 12
RANK = int(os.environ.get("RANK", 0))
torch.manual_seed(0)
_draw = random.Random(RANK)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.norm = nn.Embedding(VOCABULARY, WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH, bias=False), nn.Linear(WIDTH, WIDTH, bias=False)
        self.dropout, self.head = nn.Dropout(0.1), nn.Linear(WIDTH, VOCABULARY, bias=False)

    def attend(self, q, k, v, **_):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    def forward(self, ids, **others):
        x = self.tokens(ids)
        x = x + self.out(self.attend(*self.qkv(self.norm(x)).chunk(3, -1), **others))
        return self.head(self.dropout(x))


def rows(count=2, pad=PAD):
    """Ids that end with EOS and are padded on the right, and their attention mask."""
    samples = [[_draw.randrange(2, VOCABULARY) for _ in range(_draw.randint(4, LENGTH - 1))] for _ in range(count)]
    ids = torch.tensor([[*each, EOS] + [pad] * (LENGTH - 1 - len(each)) for each in samples])
    return ids, (torch.arange(LENGTH) <= torch.tensor([[len(each)] for each in samples])).long()


def batch():
    ids, attention_mask = rows()
    return ids, ids.masked_fill(attention_mask == 0, -100)


def batches(count=6):
    return [batch() for _ in range(count)]


def cross_entropy(logits, labels, reduction="mean"):
    return F.cross_entropy(logits[:, :-1].float().flatten(0, 1), labels[:, 1:].flatten(), reduction=reduction)


def step(optimizer, loss):
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()


def train(model, optimizer=None, data=None):
    optimizer = optimizer or torch.optim.Adam(model.parameters(), 1e-3)
    for ids, labels in data or batches():
        step(optimizer, cross_entropy(model(ids), labels))


def full_rows(count):
    """Rows without padding, so that every rank has as many targets."""
    return torch.randint(2, VOCABULARY, (count, LENGTH), generator=torch.Generator().manual_seed(0))
