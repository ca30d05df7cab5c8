"""Follows a model as it generates: the tokens that it draws, and the probabilities that it draws them with."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from .. import places, records
from . import keys
from .calls import Untrained, centred, pick

_LIKELIEST = 8


class Sampling:
    def __init__(self, first: Untrained) -> None:
        self.call, self._ids = first, first.ids
        self._contexts = keys.Contexts.of(first.ids, first.layout).last()
        self._logits: Tensor | None = None
        self._draw: tuple[Tensor, Tensor] | None = None
        # For each token of a row: its id, its key, its logit and its log-probability.
        self._columns: list[tuple[Tensor, ...]] = []
        self._temperatures: list[Tensor] = []
        self._choices: list[Tensor] = []
        self._vocabulary = 0

    def goes_on_with(self, module: nn.Module, ids: Tensor) -> bool:
        """A sampler gives the new token alone, or after as many of the earlier ones as the model can take."""
        kept = ids.shape[1] - 1
        if module is not self.call.module or len(ids) != len(self._ids) or self._logits is None:
            return False
        if kept and not torch.equal(ids[:, :kept], self._ids[:, -kept:]):
            return False
        self._ids = ids.clone()
        self._take(self._ids[:, -1].long())
        return True

    def predicted(self, logits: Tensor) -> None:
        self._logits, self._vocabulary = logits[:, -1].to(torch.float32, copy=True), logits.shape[-1]

    def drew(self, weights: Tensor, drawn: Tensor) -> None:
        if self._logits is not None and drawn.numel() == len(self._logits) and self._draw is None:
            weights = weights.reshape(len(self._logits), -1).to(self._logits)
            self._draw = weights / weights.sum(1, keepdim=True), drawn.flatten().to(weights.device, copy=True)

    def _take(self, fed: Tensor | None) -> None:
        logits, draw, self._logits, self._draw = self._logits, self._draw, None, None
        if logits is None:
            return
        tokens, log_probs = fed, torch.full_like(logits[:, 0], torch.nan)
        if draw is not None:
            probabilities, drawn = draw
            log_probs = pick(probabilities, drawn).log()
            self._measure(logits, probabilities)
            # A script may draw among sorted tokens, so that the index is no token.
            if probabilities.shape == logits.shape and (probabilities.argmax(1) == logits.argmax(1)).any():
                tokens = drawn if probabilities.diff().gt(0).any() else fed
        if tokens is not None:
            fed = tokens if fed is None else fed.to(tokens.device)
            self._contexts = self._contexts.then(fed.to(self._ids.device))
            # A row that has ended is fed padding, whatever it draws.
            key = self._contexts.hashes.to(fed.device) * (fed == tokens)
            self._columns.append((fed, key, centred(logits, fed), log_probs))

    def _measure(self, logits: Tensor, probabilities: Tensor) -> None:
        count = min(_LIKELIEST, probabilities.shape[1], logits.shape[1])
        highest, likeliest = logits.topk(count).values, probabilities.topk(count).values.log()
        is_kept = likeliest > -30
        falls = [(each[:, :1] - each).where(is_kept, 0).sum(1) for each in (highest, likeliest)]
        self._temperatures.append(falls[0] / falls[1])
        self._choices.append(probabilities.count_nonzero(1))

    def end(self) -> records.Rollout | None:
        """It is None for a call that nothing was drawn from."""
        self._take(None)
        if not self._columns:
            return None
        tokens, found, logits, log_probs = (torch.stack(each, 1).cpu() for each in zip(*self._columns))
        self.table, self.length = keys.Table(found), tokens.shape[1]
        self.logits, self.log_probs = logits.flatten(), log_probs.flatten()
        self._columns, real = [], keys.real_in(self.call.ids, self.call.layout)
        temperatures = torch.cat(self._temperatures).cpu() if self._temperatures else None
        typical = None if temperatures is None else temperatures.nanquantile(temperatures.new_tensor([0.1, 0.5, 0.9]))
        return records.Rollout(
            rows=[records.SampledRow(ids[own], drawn) for ids, own, drawn in zip(self.call.ids, real, tokens)],
            temperature=None if typical is None else typical[1],
            is_reshaped=typical is not None and typical[2] > 1.08 * typical[0],
            choices=torch.cat(self._choices).median() if self._choices else None,
            vocabulary=self._vocabulary,
            has_mask=self.call.has_mask,
            at=places.describe(self.call.place),
        )
