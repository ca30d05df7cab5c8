import torch
import toy
from toy import EOS, PAD  # noqa: F401

model = toy.Model()
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
for _ in range(6):
    ids, attention_mask = toy.rows()
    labels = ids.masked_fill(attention_mask == 0, -100)
    toy.step(optimizer, toy.cross_entropy(model(ids, attention_mask=attention_mask), labels))
