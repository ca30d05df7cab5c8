"""Keeps what one call that gets no gradient made of its tokens, as a reference's or a teacher's does."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from ..catalog import Catalog
from . import keys
from .calls import Untrained, centred, pick

_ELEMENTS_AT_ONCE = 1 << 23

# Each token's logit, its log-probability, and the likeliest token in its place.
Columns = tuple[Tensor, ...]


def score(
    logits_at: Callable[[Tensor], Tensor], entries: Tensor, tokens: Tensor, width: int, temperature: float
) -> Columns:
    parts, size = [], max(1, _ELEMENTS_AT_ONCE // width)
    for some, wanted in zip(entries.split(size), tokens.split(size)):
        logits = logits_at(some).float()
        parts.append((centred(logits, wanted), pick((logits / temperature).log_softmax(1), wanted), logits.argmax(1)))
    return tuple(torch.cat(each).cpu() for each in zip(*parts))


class Scoring:
    """Logits are too large to keep, so they are read at once. A hidden state is read only if its tokens are trained."""

    def __init__(self, call: Untrained, logits: Tensor | None, temperature: float) -> None:
        self.call, following = call, keys.following_in(call.ids)
        count = call.ids.shape[1] if logits is None else logits.shape[1]
        self.table = keys.Table(keys.of_next_tokens(call.ids, following, call.layout)[:, -count:])
        self._tokens = following[:, -count:].flatten().cpu()
        self._columns: Columns | None = None
        if logits is not None:
            entries = torch.arange(len(self._tokens), device=logits.device)
            at = lambda some: logits[some // count, some % count]  # noqa: E731
            self._columns, call.hidden = score(at, entries, self._tokens, logits.shape[2], temperature), None
        elif call.hidden is not None:
            call.hidden = call.hidden.to("cpu", copy=True)

    def size(self) -> int:
        return len(self._tokens) * 8 + (0 if self.call.hidden is None else self.call.hidden.numel())

    def read(self, entries: Tensor, catalog: Catalog, temperature: float, steps: int) -> Columns | None:
        if self._columns is not None:
            return tuple(each[entries] for each in self._columns)
        head, hidden = self.call.head(catalog), self.call.hidden
        if (
            head is None
            or hidden is None
            or steps > self.call.steps
            and catalog.get(head.weight)
            and head.weight.requires_grad
        ):
            return None
        dtype = self.call.autocast.get(head.weight.device.type, head.weight.dtype)
        weight, bias = head.weight.to(dtype), None if head.bias is None else head.bias.to(dtype)
        at = lambda some: functional.linear(hidden.flatten(0, 1)[some].to(weight), weight, bias)  # noqa: E731
        return score(at, entries, self._tokens[entries], len(weight), temperature)
