import torch
import torch.nn.functional as F
import toy

model = toy.Model()
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
for ids, labels in toy.batches():
    logits = model(ids)
    loss = F.cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten())
    toy.step(optimizer, loss)
