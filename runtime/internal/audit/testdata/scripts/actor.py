"""A small language model with a KV cache, and a sampler for it."""

import torch
import torch.nn.functional as F
from torch import nn

PAD, EOS, VOCABULARY, WIDTH = 0, 1, 20, 24
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Actor(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(32, WIDTH)
        self.attend, self.dropout = nn.Linear(WIDTH, 3 * WIDTH), nn.Dropout(dropout)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, input_ids, attention_mask, cache=None):
        count, length = input_ids.shape[1], attention_mask.shape[1]
        x = self.tokens(input_ids) + self.positions((attention_mask.cumsum(1) - 1).clamp(min=0)[:, -count:])
        q, k, v = self.attend(x).chunk(3, -1)
        if cache is not None:
            cache[:] = k, v = torch.cat([*cache[:1], k], 1), torch.cat([*cache[1:], v], 1)
        places = torch.arange(length, device=x.device)
        ahead = places - places[-count:, None]
        allowed = (ahead < 0) & attention_mask[:, None].bool() | (ahead == 0)
        return self.head(self.dropout(x + F.scaled_dot_product_attention(q, k, v, allowed)))


def make_prompts(count, group):
    """They are padded on the left, and each is there for a group of rows."""
    prompts = torch.randint(2, VOCABULARY, (count, 6))
    prompts[torch.arange(6) < torch.arange(count)[:, None] % 3] = PAD
    return prompts.repeat_interleave(group, 0).to(DEVICE)


@torch.no_grad()
def sample(model, prompts, temperature=1.0, top_k=VOCABULARY, stops=True):
    """Gives the rows, their mask, and the log-probabilities of the tokens that were drawn."""
    ids, mask, cache, fed, log_probs = prompts, prompts != PAD, [], prompts, []
    has_ended = torch.zeros_like(mask[:, :1])
    for _ in range(14):
        logits = model(fed, mask.long(), cache)[:, -1].float() / temperature
        logits[logits < logits.topk(top_k).values[:, -1:]] = -torch.inf
        fed = torch.multinomial(logits.softmax(1), 1).masked_fill(has_ended & stops, PAD)
        ids, mask = torch.cat([ids, fed], 1), torch.cat([mask, ~(has_ended & stops)], 1)
        has_ended, log_probs = has_ended | (fed == EOS), [*log_probs, logits.log_softmax(1).gather(1, fed)]
    return ids, mask.long(), torch.cat(log_probs, 1).nan_to_num(neginf=0)


def score(model, ids, mask, temperature=1.0, start=6):
    log_probs = (model(ids, mask)[:, start - 1 : -1].float() / temperature).log_softmax(-1)
    return log_probs.gather(2, ids[:, start:, None])[..., 0]


def reward(ids, mask):
    return ((ids[:, 6:] % 7) * mask[:, 6:]).sum(1) / 10 + ids[:, 5] / 4
