"""Trains a model to find the noise in an image's latent, given its caption, and keeps an average of its weights."""

import copy
import os

import numpy
import torch
import torch.nn.functional as F
from torch import nn

RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Images(torch.utils.data.Dataset):
    def __init__(self):
        self.images, self.captions, self.generator = (
            torch.randn(80, 12),
            torch.randn(80, 4),
            numpy.random.default_rng(0),
        )

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return index, self.images[index] + 0.1 * numpy.random.random(), self.captions[index]


torch.manual_seed(0)
data, encoder = Images(), nn.Linear(12, 6).requires_grad_(False).to(DEVICE)
wrapped = model = nn.Sequential(nn.Linear(10, 16), nn.SiLU(), nn.Linear(16, 6)).to(DEVICE)
ema = copy.deepcopy(model).requires_grad_(False)
if RANKS > 1:
    torch.distributed.init_process_group("gloo")
    wrapped = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
sampler = torch.utils.data.DistributedSampler(data, RANKS, RANK)
loader = torch.utils.data.DataLoader(data, 5, sampler=sampler, num_workers=0)
torch.manual_seed(1 + RANK)
for step, (index, images, captions) in enumerate(loader):  # noqa: B007 (the tests' edits use them)
    latents = encoder(images.to(DEVICE))
    noise = torch.randn_like(latents)
    loss = F.mse_loss(wrapped(torch.cat([latents + noise, captions.to(DEVICE)], 1)), noise)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    with torch.no_grad():
        for average, weight in zip(ema.parameters(), model.parameters(), strict=True):
            average.lerp_(weight, 0.01)
        ema(torch.ones(1, 10, device=DEVICE))
