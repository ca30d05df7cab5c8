"""Trains two encoders with a contrastive loss, whose negatives are the rows of all ranks."""

import torch
import torch.distributed as dist
import torch.distributed.nn.functional
import torch.nn.functional as F
from torch import nn


class Towers(nn.Module):
    def __init__(self):
        super().__init__()
        self.queries, self.keys = nn.Linear(6, 4), nn.Linear(6, 4)

    def forward(self, a, b):
        return F.normalize(self.queries(a), dim=1), F.normalize(self.keys(b), dim=1)


def gather(own):
    return torch.cat(dist.nn.functional.all_gather(own))


dist.init_process_group("gloo")
torch.manual_seed(0)
model = nn.parallel.DistributedDataParallel(Towers())
optimizer = torch.optim.Adam(model.parameters())
torch.manual_seed(1 + dist.get_rank())
for pairs in torch.randn(6, 2, 5, 6):
    queries, keys = model(*pairs)
    loss = F.cross_entropy(queries @ gather(keys).T, torch.arange(5) + 5 * dist.get_rank())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
