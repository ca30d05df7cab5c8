"""Trains alike on any device, with any size of micro-batch, and on one rank or two. testdata/records has its record."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

LENGTH = 12
MICRO_BATCH = 4
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.qkv = nn.Embedding(24, 16), nn.Linear(16, 48)
        self.mix, self.head = nn.Linear(16, 16), nn.Linear(16, 24)

    def forward(self, ids):
        x = self.tokens(ids)
        q, k, v = self.qkv(x).chunk(3, -1)
        return self.head(x + self.mix(F.scaled_dot_product_attention(q, k, v, is_causal=True)))


torch.manual_seed(0)
wrapped = model = Model().to(DEVICE)
rank, ranks = 0, 1
if dist.is_torchelastic_launched():
    dist.init_process_group("gloo")
    rank, ranks, wrapped = dist.get_rank(), dist.get_world_size(), nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters(), 1e-2, weight_decay=0.1)
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / 10)
for step in range(6):
    ids = torch.randint(24, (4, LENGTH), generator=torch.Generator().manual_seed(step))[rank::ranks].to(DEVICE)
    labels = ids.clone()
    labels[:, :3] = -100
    count = (labels[:, 1:] != -100).sum()
    for part, targets in torch.stack([ids, labels]).split(MICRO_BATCH, 1):
        with torch.autocast(DEVICE, torch.bfloat16, enabled=False):
            logits = wrapped(part)
        loss = F.cross_entropy(logits[:, :-1].float().flatten(0, 1), targets[:, 1:].flatten(), reduction="sum")
        (loss / count).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.2)
    optimizer.step()
    scheduler.step()
    optimizer.zero_grad()
