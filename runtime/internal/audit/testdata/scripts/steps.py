"""Trains a language model with one function for the loss, and one for the step."""

import torch
import torch.nn.functional as F
import toy
from torch import nn


class Model(toy.Model):
    def attend(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def loss_of(ids):
    return toy.cross_entropy(model(ids), ids)


def step(ids):
    optimizer.zero_grad()
    loss_of(ids).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 10)
    optimizer.step()


model = Model()
optimizer = torch.optim.Adam(model.parameters())
for ids in toy.full_rows(32).split(2):
    step(ids)
