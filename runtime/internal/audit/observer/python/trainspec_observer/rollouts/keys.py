"""Gives each token a key that stands for it and for all before it, however its row is padded, packed or batched."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ..tokens.packs import Layout


@dataclass
class Contexts:
    """For each position: a hash of its sample's real tokens so far, and their count."""

    hashes: Tensor
    counts: Tensor

    @classmethod
    def of(cls, ids: Tensor, layout: Layout) -> Contexts:
        real = real_in(ids, layout)
        counts = _sums_in_samples(real.long(), layout.starts)
        return cls(_sums_in_samples(_mix(ids, counts) * real, layout.starts), counts)

    def then(self, tokens: Tensor) -> Contexts:
        return Contexts(self.hashes + _mix(tokens, self.counts + 1), self.counts + 1)

    def last(self) -> Contexts:
        return Contexts(self.hashes[:, -1], self.counts[:, -1])


def of_next_tokens(ids: Tensor, following: Tensor, layout: Layout) -> Tensor:
    """following has the token after each position, or -1. The key is 0 there, and within padding."""
    real = real_in(ids, layout)
    is_known = (real | real.roll(-1, 1)) & (following >= 0)
    return Contexts.of(ids, layout).then(following).hashes * is_known


def following_in(ids: Tensor) -> Tensor:
    return torch.cat([ids[:, 1:], torch.full_like(ids[:, :1], -1)], 1).long()


def real_in(ids: Tensor, layout: Layout) -> Tensor:
    return torch.ones_like(ids, dtype=torch.bool) if layout.real is None else layout.real


class Table:
    """Finds the entries that have some keys."""

    def __init__(self, keys: Tensor) -> None:
        self._keys, self._entries = keys.flatten().cpu().sort(stable=True)

    def find(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """The places in keys that have an entry, and those entries."""
        at = torch.searchsorted(self._keys, keys).clamp(max=len(self._keys) - 1)
        places = ((self._keys[at] == keys) & (keys != 0)).nonzero()[:, 0]
        return places, self._entries[at[places]]

    def disputed(self, values: Tensor) -> Tensor:
        """The entries whose key has several values, as when one text goes with several images."""
        differs = (self._keys[1:] == self._keys[:-1]) & (values[self._entries].diff().abs() > 0.05)
        return self._entries[torch.isin(self._keys, self._keys[1:][differs])]


def _sums_in_samples(values: Tensor, starts: Tensor | None) -> Tensor:
    sums = values.cumsum(1)
    if starts is None:
        return sums
    first = (torch.arange(values.shape[1], device=values.device) * starts).cummax(1).values
    return sums - (sums - values).gather(1, first)


def _mix(tokens: Tensor, places: Tensor) -> Tensor:
    """The products wrap around at 64 bits."""
    mixed = (tokens.long() + 1) * 0x2545F4914F6CDD1D + places * 0x1E3779B97F4A7C15
    mixed = (mixed ^ mixed >> 29) * 0x3F58476D1CE4E5B9
    return mixed ^ mixed >> 32
