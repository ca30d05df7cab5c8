"""Distils a teacher, and on the way loads, evaluates, samples and saves."""

import copy

import torch
import torch.nn.functional as F
import toy

model = toy.Model()
teacher = copy.deepcopy(model).eval().requires_grad_(False)
model.load_state_dict(toy.Model().state_dict())
optimizer = torch.optim.Adam(model.parameters())

for step, (ids, _) in enumerate(toy.batches(), 1):
    with torch.no_grad():
        wanted = teacher(ids).softmax(-1)
    toy.step(optimizer, F.kl_div(model(ids).log_softmax(-1), wanted, reduction="batchmean"))
    model.eval()
    with torch.inference_mode():
        for ids, _ in toy.batches(3 if step == 2 else 0):
            model(ids)
        text = torch.tensor([[2, 3]])
        for _ in range(5 if step == 3 else 0):
            text = torch.cat([text, model(text[:, -4:])[:, -1:].argmax(-1)], 1)
    model.train()
    if step == 3:
        torch.save(model.state_dict(), "model.pt")
