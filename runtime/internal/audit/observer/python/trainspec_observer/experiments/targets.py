"""Looks at real-valued targets: noise that the model was never given, and inputs that are shifted in time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .. import records, rerun, tensors
from ..forward import Call
from .own_step import OwnStep, Witness
from .provenance import Operation, Provenance, Source
from .squares import REGRESSION_LOSSES
from .tracks import Tracks

_NORMAL = {"randn", "randn_like", "normal"}
_DRAWS = {*_NORMAL, "rand", "rand_like", "uniform", "randint", "randint_like", "randperm", "bernoulli", "multinomial"}
_MOST_TARGETS, _LONGEST_SHIFT = 8, 32


@dataclass(eq=False)
class Draw(Source):
    values: Tensor
    has_own_generator: bool


@dataclass
class Shift:
    """The target is this input of a call, further along an axis."""

    call: int
    values: Tensor
    axis: int


class Targets(Witness):
    def __init__(self, provenance: Provenance) -> None:
        self._provenance = provenance
        self._inputs: list[tuple[int, Tensor]] = []
        self._calls = 0
        # Each prediction, with its target and the operation that compares them.
        self._pairs: list[tuple[Tensor, Tensor, Source]] = []
        provenance.told.append(self._saw)

    def call_begins(self, call: Call) -> None:
        given = tensors.within((call.args, call.kwargs))
        self._inputs += [(self._calls, each) for each in given if each.is_floating_point() and not each.requires_grad]
        self._calls += 1

    def _saw(self, op: Operation) -> None:
        if op.name in _DRAWS and op.outputs:
            op.sources = {*op.sources, op.as_source(Draw, op.outputs[0], op.kwargs.get("generator") is not None)}
        elif (op.name == "sub" or op.name in REGRESSION_LOSSES) and len(op.inputs) == 2:
            target, prediction = sorted(op.inputs, key=lambda each: each.requires_grad)
            if (
                prediction.requires_grad
                and not target.requires_grad
                and target.shape == prediction.shape
                and target.dim()
            ):
                self._pairs = [*self._pairs[1 - _MOST_TARGETS :], (prediction, target, op.as_source(Source))]

    def noise_within(self, loss: Tensor) -> records.Operation | None:
        """The first draw from PyTorch's global generators that the loss depends on."""
        draws = [each for each in self._provenance.of(loss, Draw) if not each.has_own_generator]
        return (
            min(draws, key=lambda each: (each.name not in _NORMAL, each.place or ("", 0))).record() if draws else None
        )

    def unseen_noise(self) -> records.Operation | None:
        """A target that is pure noise, while the model's input is mixed with other noise of that shape."""
        for prediction, target, _ in self._pairs:
            seen = [each for each in self._provenance.of(prediction, Draw) if each.name in _NORMAL]
            mixed_in = [each for each in seen if not any(_same(each.values, given) for _, given in self._inputs)]
            fresh = [each for each in self._provenance.of(target, Draw) if each.name in _NORMAL and each not in seen]
            if fresh and _same(fresh[0].values, target) and any(each.values.shape == target.shape for each in mixed_in):
                return fresh[0].record()
        return None

    def shift(self) -> Shift | None:
        for _, target, _ in reversed(self._pairs):
            for call, given in self._inputs:
                for axis in reversed(range(target.dim() if given.shape == target.shape else 0)):
                    if _is_shifted(given, target.to(given), axis):
                        return Shift(call, given, axis)
        return None


def _same(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and torch.equal(a.to(b), b)


def _is_shifted(given: Tensor, target: Tensor, axis: int) -> bool:
    length = given.shape[axis]
    given, target = (each.movedim(axis, 0).reshape(length, -1)[:, :64].cpu() for each in (given, target))
    shifts = range(1, min(_LONGEST_SHIFT, length - 3) + 1)
    return not torch.equal(given, target) and any(torch.equal(given[by:], target[:-by]) for by in shifts)


class _LaterValues(Tracks):
    """Keeps what modules give for the first half of a sequence, and may change the input's second half."""

    def __init__(self, shift: Shift, changes: bool) -> None:
        super().__init__()
        self._shift, self._changes, self._calls = shift, changes, 0
        self._length = shift.values.shape[shift.axis]

    def call_begins(self, call: Call) -> None:
        if self._changes and self._calls == self._shift.call:
            changed = rerun.with_arguments(call, self._change)
            call.args, call.kwargs = changed.args, changed.kwargs
        self._calls += 1

    def _change(self, given: Tensor) -> Tensor:
        if given.shape != self._shift.values.shape or not given.is_floating_point():
            return given
        given = given.clone()
        later = given.narrow(self._shift.axis, self._length // 2, self._length - self._length // 2)
        later += next(tensors.noise_like([later])) * given.std()
        return given

    def watched(self, module: nn.Module, output: Tensor) -> Tensor | None:
        axis = self._shift.axis
        is_alike = output.dim() == self._shift.values.dim() and output.shape[axis] == self._length
        return output.narrow(axis, 0, self._length // 2) if is_alike else None


def look_ahead(step: OwnStep, samples: list[Any] | None, shift: Shift) -> records.LookAhead | None:
    runs = [_LaterValues(shift, changes) for changes in (False, False, True)]
    for each in runs:
        step.run(samples, each)
    before, again, after = runs
    if not before.kept:
        return None
    moved = before.moved(after, step.script.catalog)
    return records.LookAhead(shift.axis, before.last_distance(after), before.last_distance(again), moved)
