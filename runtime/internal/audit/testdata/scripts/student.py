"""Distils a teacher into a student, on the student's own samples."""

import torch
import torch.nn.functional as F
from actor import DEVICE, EOS, Actor, make_prompts, sample

torch.manual_seed(0)
EOS_ID = EOS
student, teacher = Actor().to(DEVICE), Actor(dropout=0.2).to(DEVICE).requires_grad_(False).eval()
optimizer = torch.optim.Adam(student.parameters(), 3e-3)
for _ in range(8):
    ids, mask, _ = sample(student, make_prompts(16, 1))
    with torch.no_grad():
        wanted = teacher(ids, mask)[:, 5:-1].log_softmax(-1)
    divergence = F.kl_div(student(ids, mask)[:, 5:-1].log_softmax(-1), wanted, reduction="none", log_target=True)
    kept = mask[:, 6:]
    optimizer.zero_grad()
    ((divergence.sum(-1) * kept).sum() / kept.sum()).backward()
    optimizer.step()
