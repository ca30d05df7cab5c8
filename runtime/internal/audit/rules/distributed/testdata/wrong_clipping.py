# ranks: 2
import torch
import toy
from torch import nn  # noqa: F401
from torch.distributed.fsdp import FullyShardedDataParallel

torch.distributed.init_process_group("gloo")
model = FullyShardedDataParallel(toy.Model(), device_id=torch.device("cpu"), use_orig_params=True)
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
for ids in toy.full_rows(24)[toy.RANK :: 2].split(2):
    toy.cross_entropy(model(ids), ids).backward()
    model.clip_grad_norm_(1.0)
    optimizer.step()
    optimizer.zero_grad()
