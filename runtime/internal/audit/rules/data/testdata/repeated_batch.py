import torch
import toy

model = toy.Model()
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
loader, steps = torch.utils.data.DataLoader(toy.batches(), batch_size=None), 6


def train_step(batch):
    toy.step(optimizer, toy.cross_entropy(model(batch[0]), batch[1]))


batches = iter(loader)
for _ in range(steps):
    train_step(next(batches))
