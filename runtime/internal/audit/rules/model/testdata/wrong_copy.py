import copy

import torch
import torch.nn.functional as F
import toy
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 4))
optimizer = torch.optim.Adam(model.parameters())
ema = copy.deepcopy(model).requires_grad_(False)
for x in torch.randn(6, 8, 4):
    toy.step(optimizer, F.mse_loss(model(x), x))
    with torch.no_grad():
        for average, weight in zip(ema.parameters(), model.parameters(), strict=True):
            average.mul_(0.9).add_(weight, alpha=0.1)
    torch.save({"model": model.state_dict(), "ema": ema.state_dict()}, "last.pt")
