import torch
from actor import DEVICE, Actor, make_prompts, reward, sample, score

torch.manual_seed(0)
policy = Actor().to(DEVICE)
optimizer = torch.optim.Adam(policy.parameters(), 3e-3)
PROMPTS, GROUP = 3, 4
for _ in range(6):
    ids, mask, _ = sample(policy, make_prompts(PROMPTS, GROUP))
    rewards = reward(ids, mask)
    grouped = rewards.view(PROMPTS, GROUP)
    loss = (grouped.mean(1, True) - grouped).view(-1, 1) * score(policy, ids, mask)
    optimizer.zero_grad()
    ((loss * mask[:, 6:]).sum() / mask[:, 6:].sum()).backward()
    optimizer.step()
