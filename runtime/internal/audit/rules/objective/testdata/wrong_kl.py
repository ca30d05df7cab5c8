import copy

import torch
from actor import DEVICE, Actor, make_prompts, reward, sample, score

torch.manual_seed(0)
policy = Actor().to(DEVICE)
optimizer = torch.optim.Adam(policy.parameters(), 3e-3)
reference, BETA = copy.deepcopy(policy).requires_grad_(False), 0.04
for _ in range(6):
    ids, mask, _ = sample(policy, make_prompts(8, 1))
    log_probs, rewards = score(policy, ids, mask), reward(ids, mask)
    gain, kl = (rewards.mean() - rewards)[:, None] * log_probs, (log_probs - score(reference, ids, mask)).square() / 2
    loss = gain + BETA * kl
    optimizer.zero_grad()
    ((loss * mask[:, 6:]).sum() / mask[:, 6:].sum()).backward()
    optimizer.step()
