"""Keeps track of each lap, which is one pass over a DataLoader, and of what the script does with its batches."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import Any

from . import loops

_MOST_LAPS = 256
# Of a real run, only so much is kept.
_LATEST_LAPS, _FIRST_INDICES = 3, 1 << 17


@dataclass(eq=False)
class Lap:
    dataset: Any
    sampler: Any
    # Its length in batches before any cut, if that is known, and the batches that a resumed run has skipped.
    length: int | None
    skipped: int
    # What the sampler has given: for each batch, a list of indices. It stays empty for an iterable dataset.
    indices: list[Any] = field(default_factory=list)
    indices_drawn: int = 0
    lacks_indices: bool = False
    given: int = 0
    is_cut: bool = False
    has_ended: bool = False
    trains: bool = False
    evaluates: bool = False
    awaits_gradients: bool = False
    # Whether every earlier lap that trains had ended when it began.
    follows_an_end: bool = False
    loop: loops.EpochLoop | None = None
    may_be_cut: bool = True


class Laps:
    def __init__(self, keeps_all: bool = True) -> None:
        self._keeps_all = keeps_all
        self.all: collections.deque[Lap] = collections.deque(maxlen=_MOST_LAPS if keeps_all else _LATEST_LAPS)
        # The one that last gave a batch.
        self.latest: Lap | None = None
        self._training: list[Lap] = []

    def of(self, iterator: Any) -> Lap:
        """Persistent workers keep their iterator, and get a new one of the sampler for each lap."""
        of_sampler, lap = vars(iterator).get("_trainspec_lap", (None, None))
        if lap is None or of_sampler is not iterator._sampler_iter:
            sampler, is_iterable = iterator._index_sampler, iterator._dataset_kind
            skipped = 0 if is_iterable else getattr(sampler, "skip_batches", 0)
            length = None if is_iterable else length_of(sampler)
            lap = Lap(iterator._dataset, sampler, None if length is None else length + skipped, skipped)
            iterator._trainspec_lap = iterator._sampler_iter, lap
        return lap

    def drew(self, iterator: Any, indices: Any) -> None:
        lap = self.of(iterator)
        lap.indices_drawn += len(indices) if type(indices) is list else 1
        lap.lacks_indices = not self._keeps_all and lap.indices_drawn > _FIRST_INDICES
        if not lap.lacks_indices:
            lap.indices.append(indices)

    def asked(self, lap: Lap) -> None:
        if lap.given == 0:
            self.all.append(lap)
            lap.follows_an_end = all(each.has_ended for each in self._training)
            if self._keeps_all or not self._training:
                lap.may_be_cut, lap.loop = loops.expects_an_end(), loops.around_loader()
        lap.evaluates |= lap.awaits_gradients and not lap.trains

    def gave(self, lap: Lap) -> None:
        self.latest, lap.given = lap, lap.given + 1

    def model_called(self, with_gradients: bool) -> None:
        if (lap := self.latest) is not None and not lap.evaluates:
            lap.awaits_gradients = not with_gradients
            if with_gradients and not lap.trains:
                lap.trains = True
                self._training.append(lap)
                if not self._keeps_all:
                    self._training = (self.epochs or self._training)[-2:]

    @property
    def epochs(self) -> list[Lap]:
        """A script may also cycle through a second loader as it trains."""
        first = self._training[:1]
        return [each for each in self._training if each.dataset is first[0].dataset or _is_made_anew(each, first[0])]


def _is_made_anew(lap: Lap, first: Lap) -> bool:
    return type(lap.dataset) is type(first.dataset) and lap.follows_an_end


def length_of(sized: Any) -> int | None:
    try:
        return len(sized)
    except (TypeError, NotImplementedError):
        return None
