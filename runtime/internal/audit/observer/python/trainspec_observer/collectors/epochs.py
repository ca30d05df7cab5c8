"""Records each lap over a DataLoader: its order, the rows that it covers, and the backward passes that it feeds."""

from __future__ import annotations

import ast
import collections
import itertools
import re
import sys
import traceback
import zlib
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils.data import Subset, TensorDataset

from .. import places, recording, records
from ..backward import Pass
from ..epochs.laps import Lap, length_of
from ..experiments import source
from ..script import Collector, Script

_FIRST_INDICES, _MOST_ROWS = 32, 1 << 24
_SHUFFLING = re.compile("randperm|shuffle|permutation")


class Epochs(Collector):
    name = "epochs"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._passes: dict[Lap, list[int]] = collections.defaultdict(list)
        self._shuffles_by_hand: bool | None = None

    def before_pass(self, current: Pass) -> None:
        if self._shuffles_by_hand is None:
            self._shuffles_by_hand = not self.script.is_later and _shuffles_in_a_loop()
        if epochs := self.script.laps.epochs:
            self._passes[epochs[-1]].append(current.number)

    def pass_ended(self, current: Pass, record: records.Pass) -> None:
        for lap in self.script.laps.epochs[-1:]:
            for latest in lap.indices[-1:] if lap.is_cut else lap.indices[lap.given - 1 : lap.given]:
                record.indices = zlib.crc32(repr(latest).encode())

    def finish(self) -> None:
        laps = self.script.laps
        evaluations = {id(each.dataset): each for each in laps.all if each.evaluates and _indices(each, 1)}
        overlaps = [self._overlap(each, laps.epochs[0]) for each in evaluations.values()] if laps.epochs else []
        epochs = [self._describe(each) for each in laps.epochs]
        recording.write(
            records.Epochs(epochs, self._planned(), bool(self._shuffles_by_hand), [each for each in overlaps if each])
        )

    def _planned(self) -> int | None:
        loop = next((each.loop for each in self.script.laps.epochs), None)
        return loop.planned if loop is not None else self.script.planned_epochs

    def _describe(self, lap: Lap) -> records.Epoch:
        samplers = _samplers(lap.sampler)
        rows = length_of(lap.dataset) if lap.length is not None else None
        is_whole = (
            lap.has_ended
            and not (lap.skipped or lap.lacks_indices)
            and self.catalog.is_distributed
            and 0 < (rows or 0) <= _MOST_ROWS
        )
        return records.Epoch(
            batches=lap.length,
            given=lap.given,
            is_cut=lap.is_cut,
            has_ended=lap.has_ended,
            passes=self._passes[lap],
            first_indices=[] if lap.skipped else _indices(lap, _FIRST_INDICES),
            sampler=type(samplers[-1]).__name__,
            shuffles=any(getattr(each, "shuffle", "Random" in type(each).__name__) is True for each in samplers),
            rows=rows,
            coverage=_coverage(lap, rows or 0) if is_whole else None,
        )

    def _overlap(self, evaluation: Lap, training: Lap) -> records.Overlap | None:
        """Only rows that are the very same objects, or places in one dataset, are known without loading them."""
        if (
            evaluation.dataset is training.dataset
            and _samplers(evaluation.sampler)[-1] is _samplers(training.sampler)[-1]
        ):
            return None
        own = set(_identities(evaluation.dataset, _indices(evaluation)))
        return records.Overlap(len(own), len(own.intersection(_identities(training.dataset, _indices(training)))))


def _samplers(sampler: Any) -> list[Any]:
    """A sampler of batches, and those that it draws on."""
    found = [sampler]
    while (
        len(found) < 8
        and (inner := getattr(found[-1], "sampler", getattr(found[-1], "batch_sampler", None))) is not None
    ):
        found.append(inner)
    return found


def _indices(lap: Lap, most: int = _MOST_ROWS) -> list[int]:
    batches = (each if isinstance(each, list) else [each] for each in lap.indices)
    found = list(itertools.islice(itertools.chain.from_iterable(batches), most))
    return found if found and type(found[0]) is int else []


def _coverage(lap: Lap, rows: int) -> records.Coverage | None:
    indices = torch.tensor(_indices(lap), dtype=torch.int64, device="cpu")
    if not len(indices) or indices.min() < 0 or indices.max() >= rows:
        return None
    drawn = torch.zeros(-(-rows // 8) * 8, dtype=torch.int64, device="cpu").index_fill_(0, indices, 1)
    packed = (drawn.view(-1, 8) << torch.arange(8, device="cpu")).sum(1)
    return records.Coverage(len(indices), bytes(packed.tolist()))


def _identities(dataset: Any, indices: Iterable[int]) -> Iterable[Any]:
    if isinstance(dataset, Subset):
        return _identities(dataset.dataset, (int(dataset.indices[i]) for i in indices))
    if type(dataset) is TensorDataset:
        dataset = dataset.tensors[0]
    if type(dataset) is torch.Tensor and dataset.dim():
        start, stride = dataset.data_ptr(), dataset.stride(0) * dataset.element_size()
        return (start + i * stride for i in indices)
    if type(dataset) is list and dataset and not isinstance(dataset[0], (int, float)):
        return (id(dataset[i]) for i in indices)
    return zip(itertools.repeat(id(dataset)), indices)


def _shuffles_in_a_loop() -> bool:
    """Whether a loop of the user's own, around the backward pass, calls something that shuffles."""
    for frame, line in traceback.walk_stack(sys._getframe(1)):
        file = frame.f_code.co_filename
        if (
            places.is_training_code(file)
            and not places.is_installed(file)
            and any(map(_SHUFFLING.search, frame.f_code.co_names))
        ):
            try:
                around = [block[i] for block, i in source.path_to(frame.f_code, line)]
            except (LookupError, SyntaxError):
                continue
            loops = [each for each in around if isinstance(each, (ast.For, ast.While))]
            parts = [part for loop in loops[:-1] for part in loop.body]
            calls = [each.func for part in parts for each in ast.walk(part) if isinstance(each, ast.Call)]
            if any(_SHUFFLING.search(getattr(each, "attr", getattr(each, "id", ""))) for each in calls):
                return True
    return False
