import torch
import torch.nn.functional as F
import toy
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
optimizer = torch.optim.Adam(model.parameters())
for x, classes in zip(torch.randn(6, 8, 4), torch.randint(3, (6, 8)), strict=True):
    logits = model(x)
    loss = F.cross_entropy(logits, classes)
    toy.step(optimizer, loss)
