import torch
import torch.nn.functional as F
import toy
from torch import nn

model = nn.Linear(4, 1)
optimizer = torch.optim.Adam(model.parameters())


@torch.no_grad()
def evaluate(x):
    F.mse_loss(model(x), x[:, :1])


rows = torch.randn(32, 4)
train_rows, held_out = rows[8:], rows[:8]
for x in train_rows.split(8):
    toy.step(optimizer, F.mse_loss(model(x), x[:, :1]))
evaluate(held_out)
