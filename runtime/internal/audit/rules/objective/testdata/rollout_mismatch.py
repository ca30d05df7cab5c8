import torch
from actor import DEVICE, Actor, make_prompts, reward, sample

torch.manual_seed(0)
policy = Actor().to(DEVICE)
optimizer = torch.optim.Adam(policy.parameters(), 3e-3)
TEMPERATURE = 0.7
for _ in range(6):
    ids, mask, _ = sample(policy, make_prompts(6, 1), TEMPERATURE)
    logits, rewards = policy(ids, mask)[:, 5:-1], reward(ids, mask)
    log_probs = (logits / TEMPERATURE).log_softmax(-1)
    loss = (rewards.mean() - rewards)[:, None] * log_probs.gather(2, ids[:, 6:, None])[..., 0]
    optimizer.zero_grad()
    ((loss * mask[:, 6:]).sum() / mask[:, 6:].sum()).backward()
    optimizer.step()
