"""Trains a recurrent network to give the next value of a series."""

import torch
import toy
from torch import nn


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory, self.head = nn.GRU(1, 8, batch_first=True), nn.LazyLinear(1)

    def forward(self, values):
        return self.head(self.memory(values)[0])


model = Forecaster()
model(torch.zeros(1, 1, 1))
optimizer = torch.optim.Adam(model.parameters())
for series in torch.utils.data.DataLoader(torch.randn(40, 13, 1).cumsum(1), 5):
    loss = (model(series[:, :-1]) - series[:, 1:]).abs().mean()
    toy.step(optimizer, loss)
