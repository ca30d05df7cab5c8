import torch
import torch.nn.functional as F
import toy
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 4))
optimizer = torch.optim.Adam(model.parameters())
for x in torch.randn(6, 8, 4):
    noise = torch.randn_like(x)
    toy.step(optimizer, F.mse_loss(model(x + noise), noise))
