import torch
import torch.nn.functional as F
import toy
from torch import nn


class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.time, self.body = nn.Embedding(10, 4).requires_grad_(False), nn.Linear(4, 4)

    def forward(self, x, time):
        return self.body(x + self.time(time))


model = Denoiser()
optimizer = torch.optim.Adam(model.body.parameters())
for x in torch.randn(6, 8, 4):
    noise, time = torch.randn_like(x), torch.randint(10, (8,))
    toy.step(optimizer, F.mse_loss(model(x + time[:, None] * noise, time), noise))
