"""DPO by hand, with one call for the chosen answers and one for the rejected."""

import copy

import torch
import torch.nn.functional as F
from actor import DEVICE, Actor, score

torch.manual_seed(0)
policy = Actor().to(DEVICE)
reference = copy.deepcopy(policy).requires_grad_(False).eval()
optimizer = torch.optim.Adam(policy.parameters(), 3e-3)


def log_prob(model, answers):
    ids = torch.cat([prompts, answers], 1)
    return score(model, ids, torch.ones_like(ids)).sum(1)


for batch in torch.randint(2, 20, (8, 3, 4, 6)).to(DEVICE):
    prompts, chosen, rejected = batch
    optimizer.zero_grad()
    with torch.no_grad():
        before = log_prob(reference, chosen) - log_prob(reference, rejected)
    margin = log_prob(policy, chosen) - log_prob(policy, rejected)
    F.softplus(-0.1 * (margin - before)).mean().backward()
    optimizer.step()
