import torch
import torch.nn.functional as F
import toy
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.head = nn.Conv1d(2, 4, 3), nn.Linear(24, 5)

    def forward(self, x):
        x = self.convolution(x)
        x = x.permute(0, 2, 1).reshape(len(x), -1)
        return self.head(x)


model = Model()
optimizer = torch.optim.Adam(model.parameters())
for _ in range(6):
    toy.step(optimizer, F.cross_entropy(model(torch.randn(8, 2, 8)), torch.randint(5, (8,))))
