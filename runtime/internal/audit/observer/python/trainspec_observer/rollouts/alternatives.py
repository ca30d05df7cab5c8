"""Measures how much likelier the trained tokens would be, had they been drawn in some other way."""

from __future__ import annotations

import torch
from torch import Tensor

from .. import records
from .calls import pick

_TEMPERATURES = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.5, 2.0)
_TOP_KS, _TOP_PS = (1, 2, 3, 5, 10, 20, 40, 50, 100), (0.5, 0.8, 0.9, 0.95)
_RANKED = 512
# A truncated sampler is given this chance to draw any token, since its rounding may rank them otherwise.
_SLACK = 0.01


def weigh(logits: Tensor, tokens: Tensor, temperature: float) -> list[records.Alternative]:
    log_probs = (logits / temperature).log_softmax(1)
    own = pick(log_probs, tokens)
    found = [
        records.Alternative(each, 0, 0, (pick((logits / each).log_softmax(1), tokens) - own).sum())
        for each in _TEMPERATURES
    ]
    likeliest = log_probs.topk(min(_RANKED, logits.shape[1])).values
    probabilities, masses = log_probs.exp(), likeliest.exp().cumsum(1)

    def truncated(kept: Tensor) -> Tensor:
        """kept is each position's count. Beyond the ranked tokens, nothing is taken to be cut off."""
        lowest = pick(likeliest, kept - 1)
        gain = (own >= lowest) / probabilities.where(log_probs >= lowest[:, None], 0).sum(1)
        return ((1 - _SLACK) * gain + _SLACK).log().where(kept <= likeliest.shape[1], 0).sum()

    found += [records.Alternative(0, k, 0, truncated(torch.full_like(own, k, dtype=torch.int64))) for k in _TOP_KS]
    return found + [records.Alternative(0, 0, p, truncated((masses < p).sum(1) + 1)) for p in _TOP_PS]
