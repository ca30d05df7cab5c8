"""Chooses rows, lets the script's collator and step make a gradient of them, and compares such gradients."""

from __future__ import annotations

import contextlib
from typing import Any

import torch
from torch import Tensor, nn

from .. import records, rerun, tensors
from ..precision import in_fp32, is_half
from ..probes.whole_model import MOST_PARAMETERS
from . import loaders, steady
from .own_step import Outcome, OwnStep, Witness
from .provenance import Operation, Provenance, Source

_ROWS_TO_CHOOSE_FROM = 8
# Go judges the distances. Below these, no further trial could change its verdict.
_SURELY_EQUAL, _SURELY_EQUAL_WHEN_ROUNDED = 1e-4, 0.05
_FAR_NEARER = 30


def _by_size(loader: loaders.Loader) -> list[Any]:
    return sorted(loader.samples(_ROWS_TO_CHOOSE_FROM), key=loaders.size_of)


def short_and_long(loader: loaders.Loader) -> list[Any]:
    samples = _by_size(loader)
    return samples[:1] + samples[1:][-1:]


class _Field(Source): ...


class _Outside(Source):
    """A tensor with as many rows as the batch, which the step does not compute."""


class Fields(Witness):
    def __init__(self, provenance: Provenance, rows: int) -> None:
        self._provenance, self._rows = provenance, rows
        self._fields: dict[_Field, Tensor] = {}
        provenance.told.insert(0, self._saw)

    def batch_made(self, batch: Any) -> Any:
        self._fields = {_Field(name, None): each for name, each in loaders.fields(batch)}
        for source, each in self._fields.items():
            self._provenance.add(each, source)
        return batch

    def _saw(self, op: Operation) -> None:
        for each in op.inputs:
            if self._rows in each.shape[:2] and not isinstance(each, nn.Parameter) and not self._provenance.knows(each):
                op.sources = {*op.sources, op.as_source(_Outside)}

    def outside(self, loss: Tensor) -> records.Operation | None:
        found = self._provenance.of(loss, _Outside)
        return min(found, key=lambda each: each.place or ("", 0)).record() if found else None

    def unused(self, step: OwnStep, samples: list[Any], outcome: Outcome) -> list[records.UnusedField]:
        """Code that cannot be followed, such as TorchScript, may still use a field. So each is also changed."""
        used = {*self._provenance.of(outcome.loss), *self._provenance.escaped}
        unused = {source.name: each for source, each in self._fields.items() if source not in used and each.numel() > 1}
        with contextlib.suppress(Exception):
            if unused and torch.equal(step.run(samples, _Changed(list(unused))).loss, outcome.loss):
                return [records.UnusedField(name, each.is_floating_point()) for name, each in unused.items()]
        return []


class _Changed(Witness):
    def __init__(self, names: list[str]) -> None:
        self._names = names

    def batch_made(self, batch: Any) -> Any:
        return loaders.with_tensors(batch, lambda name, each: tensors.altered(each) if name in self._names else each)


def trials(step: OwnStep, samples: list[Any], first: Outcome) -> records.RowTrials:
    """Tries in fp32 where that fits in memory, since half precision hides small differences."""
    models = nn.ModuleList(step.script.catalog.models)
    rounds = any(map(is_half, models.parameters())) or bool(step.script.forward.dtypes - {torch.float32, torch.float64})
    if sum(each.numel() for each in models.parameters() if is_half(each)) <= MOST_PARAMETERS:
        with contextlib.suppress(Exception), in_fp32(models):
            is_same = not rounds and not any(each.is_cuda for each in models.parameters())
            return _Trials(step, first, reuses_first=is_same).run(samples, rounds=False)
    return _Trials(step, first, reuses_first=True).run(samples, rounds)


class _Trials:
    def __init__(self, step: OwnStep, first: Outcome, reuses_first: bool) -> None:
        self._step = step
        self._draws = steady.ConstantDraws() if first.draws else None
        self._first = first.gradient if reuses_first and not first.draws else None
        self._draws_elsewhere = False

    def _gradient(self, *samples: Any) -> Tensor:
        outcome = self._step.run(list(samples), backward=self._step.gradient_of, draws=self._draws)
        self._draws_elsewhere |= bool({"python", "numpy"}.intersection(outcome.draws))
        if outcome.gradient is None or not outcome.gradient.isfinite().all():
            raise rerun.CannotProbe("the gradient of a few rows is not finite")
        return outcome.gradient

    def _holds_for_others(self, enough: float, has_own_share: bool) -> bool:
        """Whether only length couples rows. A long row may also hide a short one's loss by chance, as under a maximum.

        A loss on pairs gives one row next to no gradient. So that counts only if some two rows are independent.
        """
        rows = _by_size(self._step.rows.loader) if self._step.rows else []
        for a, b in zip(rows, rows[1:]):
            together, alone = self._gradient(a, b), [self._gradient(a), self._gradient(b)]
            if _blend(together, alone)[0] < enough:
                has_own_share = True
            elif all(_blend(self._gradient(a, b, row), [together, own])[0] > enough for row, own in zip((a, b), alone)):
                return False
        return has_own_share

    def run(self, samples: list[Any], rounds: bool) -> records.RowTrials:
        together = self._gradient(*samples) if self._first is None else self._first
        if not together.isfinite().all() or not together.any():
            raise rerun.CannotProbe("the gradient of a few rows is zero, or not finite")
        found = records.RowTrials(rounds, None, [], None, None, None, False)
        equal = _SURELY_EQUAL_WHEN_ROUNDED if rounds else _SURELY_EQUAL
        # A contrastive loss may refuse a single row.
        with contextlib.suppress(Exception):
            short, long = samples
            apart = [self._gradient(short), self._gradient(long)]
            found.apart, shares = _blend(together, apart)
            found.shares = shares if abs(float(torch.cosine_similarity(*apart, dim=0))) < 0.99 else []
            if found.apart > equal and loaders.size_of(short) < loaders.size_of(long):
                found.padded = _blend(self._gradient(short, long, long), [together, apart[1]])[0]
                if found.padded < (enough := found.apart / _FAR_NEARER):
                    has_own_share = bool(apart[1].norm() > 0.1 * together.norm())
                    found.padded = found.padded if self._holds_for_others(enough, has_own_share) else None
        if found.apart is None or found.apart > equal:
            found.again = _blend(together, [self._gradient(*samples)])[0]
            found.reversed = _blend(together, [self._gradient(*reversed(samples))])[0]
        found.draws = self._draws_elsewhere or self._draws is not None and self._draws.missed_some
        return found


def _blend(gradient: Tensor, parts: list[Tensor]) -> tuple[float, list[float]]:
    """The share of a gradient that no blend of the parts explains, and the best blend."""
    basis = torch.stack(parts, 1)
    shares = torch.linalg.pinv(basis, rtol=1e-6) @ gradient
    return float((basis @ shares - gradient).norm() / gradient.norm()), shares.tolist()
