# resume: yes
import sys

import torch
import toy

model = toy.Model().eval()
model.dropout.p = 0.0
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / 10)
batches, done = toy.batches(), 0
if len(sys.argv) > 1:
    saved = torch.load(sys.argv[1])
    done = saved["step"]
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    scheduler.load_state_dict(saved["scheduler"])
for step, (ids, labels) in list(enumerate(batches, 1))[done:]:
    toy.step(optimizer, toy.cross_entropy(model(ids), labels))
    scheduler.step()
    if step == 3:
        parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
        torch.save({name: each.state_dict() for name, each in parts.items()} | {"step": step}, "last.pt")
