import torch
import toy

model = toy.Model()
optimizer = torch.optim.Adam(model.parameters(), 1e-3)


def loss_of(batch, reduction):
    return toy.cross_entropy(model(batch[0]), batch[1], reduction)


for _ in range(6):
    micro_batches = toy.batches(2)
    tokens = sum((labels[:, 1:] != -100).sum() for _, labels in micro_batches)
    for batch in micro_batches:
        (loss_of(batch, reduction="sum") / tokens).backward()
    optimizer.step()
    optimizer.zero_grad()
