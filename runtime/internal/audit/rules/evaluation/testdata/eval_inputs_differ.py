import torch
import torch.nn.functional as F
import toy
from torch import nn

model = nn.Linear(4, 1)
optimizer = torch.optim.Adam(model.parameters())


@torch.no_grad()
def evaluate(x):
    F.mse_loss(model(x), x[:, :1])


def normalise(images):
    return (images - 128) / 74


images, *batches = 255 * torch.rand(4, 16, 4)
for x in map(normalise, batches):
    toy.step(optimizer, F.mse_loss(model(x), x[:, :1]))
evaluate(normalise(images))
