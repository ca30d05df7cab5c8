import torch
import toy
from torch import nn

model = toy.Model()
model.head = nn.Linear(16, 24)
optimizer = torch.optim.Adam(model.parameters())
toy.train(model, optimizer)
