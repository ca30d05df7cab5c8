"""Keeps the latest samplings and scorings, and finds what they made of a trained call's tokens."""

from __future__ import annotations

import collections
from typing import Any

import torch
from torch import Tensor

from .. import recording, records
from ..catalog import Catalog
from .calls import Untrained
from .sampling import Sampling
from .scoring import Scoring

_MOST_KEPT, _MOST_ELEMENTS = 256, 1 << 28


class History:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        # Each sampling comes with the number of rows that were sampled before it.
        self._samplings: collections.deque[tuple[Sampling, int]] = collections.deque(maxlen=_MOST_KEPT)
        self._scorings: collections.deque[Scoring] = collections.deque(maxlen=_MOST_KEPT)
        self._rows = 0
        self._numbers: dict[Any, int] = {}
        self.temperature: float | None = None

    def __bool__(self) -> bool:
        return bool(self._samplings or self._scorings)

    def add_sampling(self, sampling: Sampling) -> None:
        if rollout := sampling.end():
            sampling.logits[sampling.table.disputed(sampling.logits)] = torch.nan
            self._samplings.append((sampling, self._rows))
            self._rows += len(rollout.rows)
            self.temperature = None if rollout.temperature is None else float(rollout.temperature)
            recording.write(rollout)

    def add_scoring(self, scoring: Scoring) -> None:
        self._scorings.append(scoring)
        while sum(each.size() for each in self._scorings) > _MOST_ELEMENTS:
            self._scorings.popleft()

    def remove_scoring(self, scoring: Scoring) -> None:
        if scoring in self._scorings:
            self._scorings.remove(scoring)

    def sampler(self, keys: Tensor, steps: int) -> records.Scores | None:
        merged = _Merged(keys)
        for sampling, before in reversed(self._samplings):
            places, entries = sampling.table.find(merged.open)
            columns = sampling.logits[entries], sampling.log_probs[entries], before + entries // sampling.length
            merged.add(sampling.call, places, columns)
        return self._record(merged, steps)

    def scorers(self, keys: Tensor, steps: int, temperature: float) -> list[records.Scores]:
        by_network: dict[Any, _Merged] = collections.defaultdict(lambda: _Merged(keys))
        for scoring in reversed(self._scorings):
            if (count := len(scoring.table.find(keys)[0])) and not scoring.call.may_hide_policy(self._catalog):
                merged = by_network[scoring.call.identity(self._catalog)]
                merged.is_repeated |= any(n == count and c.steps == scoring.call.steps for c, n in merged.calls.items())
                places, entries = scoring.table.find(merged.open)
                if len(places) and (columns := scoring.read(entries, self._catalog, temperature, steps)):
                    merged.add(scoring.call, places, columns)
        return [each for merged in by_network.values() if (each := self._record(merged, steps))]

    def _record(self, merged: _Merged, steps: int) -> records.Scores | None:
        """The call that had most of the tokens stands for all. Others may share only a first word with them."""
        if not merged.calls:
            return None
        call = max(merged.calls, key=merged.calls.__getitem__)
        number = self._numbers.setdefault(call.identity(self._catalog), len(self._numbers))
        return records.Scores(
            call.record(number, self._catalog),
            merged.log_probs,
            merged.logits,
            merged.marks,
            steps - min(each.steps for each in merged.calls),
            merged.is_repeated,
        )


class _Merged:
    """Each position takes its values from the first call that has its key."""

    def __init__(self, keys: Tensor) -> None:
        self.open = keys.clone()
        self.logits, self.log_probs = torch.full((2, len(keys)), torch.nan, dtype=torch.float32, device="cpu")
        self.marks = torch.full_like(keys, -1)
        self.calls: dict[Untrained, int] = {}
        self.is_repeated = False

    def add(self, call: Untrained, places: Tensor, columns: tuple[Tensor, ...]) -> None:
        if len(places):
            self.logits[places], self.log_probs[places], self.marks[places] = columns
            self.open[places], self.calls[call] = 0, len(places)
