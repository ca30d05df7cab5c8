import torch
import toy

model = toy.Model()
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
for ids, labels in toy.batches():
    loss = toy.cross_entropy(model(ids), labels)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
