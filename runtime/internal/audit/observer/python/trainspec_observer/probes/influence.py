"""Finds out whether the loss depends on the trainable weights that no backward pass has reached."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from .. import recording, records, rerun, tensors
from ..forward import Call
from ..script import Collector, Script
from ..weight import Weight
from .probe import Probe
from .whole_model import by_kind


class Unreached(Collector):
    """Only lists them, which needs no further call of the model."""

    name = "influence"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._reached: set[Weight] = set()

    def gradients_arrive(self, arrivals: list[tuple[Weight, Tensor]]) -> None:
        self._reached.update(weight for weight, _ in arrivals)

    def finish(self) -> None:
        self._write(lambda _: {})

    def _write(self, try_out: Callable[[list[Weight]], dict[Weight, bool]]) -> None:
        starved = [each for each in self.catalog.weights if each.tensor.requires_grad and each not in self._reached]
        called = {each: id(each.owner) in self.script.forward.called for each in starved}
        # Inside torch.compile, no module is seen to be called.
        matters = try_out([each for each in starved if called[each] or rerun.has_compiled()])
        found = [records.Starved(each.number, called[each], matters.get(each)) for each in starved]
        recording.write(records.Influence(found))


class Influence(Probe, Unreached):
    def finish(self) -> None: ...

    def examine(self) -> None:
        self._write(lambda tried: {} if self.model.why_not_whole else _influence(tried, list(self.calls.values())))


def _influence(starved: list[Weight], calls: list[Call]) -> dict[Weight, bool]:
    """Whether changing each weight changes an output that the loss reads. Those that cannot be tried are left out."""
    matters: dict[Weight, bool] = {}
    for call in calls:
        inside = set(map(id, call.module.parameters()))
        groups = by_kind([each for each in starved if id(each.tensor) in inside and each.tensor.is_floating_point()])
        with contextlib.suppress(Exception), torch.no_grad():
            before = _used_outputs(call) if groups else []
            if not before or not all(map(torch.equal, before, _used_outputs(call))):
                continue
            for group in groups.values():
                with _disturbed(group):
                    moved = not all(map(torch.equal, before, _used_outputs(call)))
                matters |= {each: moved or matters.get(each, False) for each in group}
    return matters


def _used_outputs(call: Call) -> list[Tensor]:
    outputs = tensors.within(rerun.run(call))
    return [outputs[i] for i in sorted(call.used)]


@contextlib.contextmanager
def _disturbed(weights: list[Weight]) -> Iterator[None]:
    originals = [(each.tensor, each.tensor.data) for each in weights]
    try:
        for tensor, data in originals:
            generator = torch.Generator(data.device).manual_seed(0)
            tensor.data = data + torch.empty_like(data).uniform_(-0.05, 0.05, generator=generator)
        yield
    finally:
        for tensor, data in originals:
            tensor.data = data
