"""GRPO by hand, with a frozen reference and a copy that samples."""

import copy

import torch
from actor import DEVICE, EOS, Actor, make_prompts, reward, sample, score

torch.manual_seed(0)
PROMPTS, GROUP, TEMPERATURE, EOS_ID = 6, 4, 0.7, EOS
policy = Actor().to(DEVICE)
reference = copy.deepcopy(policy).requires_grad_(False).eval()
sampler = copy.deepcopy(policy).requires_grad_(False).eval()
optimizer = torch.optim.Adam(policy.parameters(), 3e-3)

for step in range(8):
    sampler.load_state_dict(policy.state_dict())
    ids, mask, drawn = sample(sampler, make_prompts(PROMPTS, GROUP), TEMPERATURE)
    rewards, kept = reward(ids, mask), mask[:, 6:]
    grouped = rewards.view(PROMPTS, GROUP)
    advantages = ((grouped - grouped.mean(1, True)) / (grouped.std(1, keepdim=True) + 1e-5)).reshape(-1, 1)
    with torch.no_grad():
        old, frozen = score(policy, ids, mask, TEMPERATURE), score(reference, ids, mask, TEMPERATURE)
    for _ in range(1):
        new = score(policy, ids, mask, TEMPERATURE)
        ratio, kl = (new - old).exp(), (frozen - new).exp() - (frozen - new) - 1
        loss = -torch.min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages) + 0.04 * kl
        optimizer.zero_grad()
        ((loss * kept).sum() / kept.sum()).backward()
        optimizer.step()
    print(step, rewards.mean().item())
