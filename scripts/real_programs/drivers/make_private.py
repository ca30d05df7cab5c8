"""Opacus's "Getting started", on random rows."""

import torch
from opacus import PrivacyEngine
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
model, optimizer, loader = PrivacyEngine().make_private(
    module=model,
    optimizer=torch.optim.SGD(model.parameters(), lr=0.05),
    data_loader=DataLoader(TensorDataset(torch.randn(512, 16), torch.randint(4, (512,))), batch_size=32),
    noise_multiplier=1.1,
    max_grad_norm=1.0,
)
for rows, labels in loader:
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(rows), labels).backward()
    optimizer.step()
