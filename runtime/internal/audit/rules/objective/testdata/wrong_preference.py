import copy

import torch
from actor import DEVICE, Actor, score

torch.manual_seed(0)
policy = Actor().to(DEVICE)
reference, optimizer = copy.deepcopy(policy).requires_grad_(False), torch.optim.Adam(policy.parameters(), 3e-3)


def gain(answers):
    ids = torch.cat([prompts, answers], 1)
    return (score(policy, ids, torch.ones_like(ids)) - score(reference, ids, torch.ones_like(ids))).sum(1)


for batch in torch.randint(2, 20, (6, 3, 4, 6)).to(DEVICE):
    prompts, chosen, rejected = batch
    margin = gain(chosen) - gain(rejected)
    optimizer.zero_grad()
    torch.nn.functional.softplus(-0.1 * margin).mean().backward()
    optimizer.step()
