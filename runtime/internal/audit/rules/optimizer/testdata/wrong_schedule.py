import torch
import toy

model = toy.Model()
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: max(0, 1 - step / 6))


def loss_of(ids):
    return toy.cross_entropy(model(ids), ids) / 2


for micro_batches in toy.full_rows(24).view(6, 2, 2, -1):
    for batch in micro_batches:
        loss_of(batch).backward()
    optimizer.step()
    scheduler.step()
    optimizer.zero_grad()
