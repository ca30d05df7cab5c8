import torch
import toy
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.Adam(model.parameters())
for x, y in zip(torch.randn(6, 8, 4), torch.randn(6, 8), strict=True):
    loss = (model(x).squeeze(1) - y).square().mean()
    toy.step(optimizer, loss)
