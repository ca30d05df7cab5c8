# ranks: 2
import torch
import toy
from torch.nn.parallel import DistributedDataParallel

torch.distributed.init_process_group("gloo")
model = DistributedDataParallel(toy.Model())
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
for ids in toy.full_rows(24)[toy.RANK :: 2].split(2):
    logits = model(ids)
    toy.step(optimizer, toy.cross_entropy(logits, ids))
