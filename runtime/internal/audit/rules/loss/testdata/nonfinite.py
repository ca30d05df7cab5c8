import torch
import toy

model = toy.Model()
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
for ids, labels in toy.batches():
    penalty = (model.norm.bias.square().sum() + 1e-12).sqrt()
    toy.step(optimizer, toy.cross_entropy(model(ids), labels) + 0.01 * penalty)
