import torch
import toy

model, rows = toy.Model(), toy.full_rows(24)
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
sampler = torch.utils.data.DistributedSampler(rows, num_replicas=1, rank=0)
loader = torch.utils.data.DataLoader(rows, 8, sampler=sampler)


def train_one_epoch(loader):
    for ids in loader:
        toy.step(optimizer, toy.cross_entropy(model(ids), ids))


for epoch in range(3):
    sampler.set_epoch(epoch)
    train_one_epoch(loader)
