"""Where a library runs the training loop, finds the lines within it that a finding can point to."""

from __future__ import annotations

import functools
import linecache
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from .. import places, recording, records
from ..backward import Pass
from ..forward import Call
from ..script import Collector, Script
from ..step import Step

# The innermost line of the script's own, and the innermost that may also be a library's.
_Lines = tuple[places.Place, places.Place]

_MOST_KEPT = 256
_made: dict[tuple[str, int], _Lines] = {}


def making(kind: str, original: Callable[..., None], made: Any, /, *args: Any, **kwargs: Any) -> None:
    """Wraps a constructor. A library makes a loader anew, so the first line to use a dataset is kept."""
    original(made, *args, **kwargs)
    if len(_made) >= _MOST_KEPT:
        del _made[next(iter(_made))]
    _made.setdefault((kind, id(vars(made).get("dataset", vars(made).get("optimizer", made)))), _here())


def _here() -> _Lines:
    return places.caller(), places.operation()


class Origins(Collector):
    name = "origins"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._lines: dict[str, _Lines] = {}
        self._collate: Any = None
        self._dataset = 0

    def _meet(self, kind: str) -> None:
        if kind not in self._lines:
            self._lines[kind] = _here()

    def batch_loaded(self, iterator: Any, batch: Any) -> None:
        if "call" not in self._lines:
            self._collate, self._dataset = iterator._collate_fn, id(iterator._dataset)

    def call_begins(self, call: Call, inputs: list[Tensor]) -> None:
        self._meet("call")

    def call_without_gradients(self, module: nn.Module, args: Any, kwargs: Any) -> None:
        if not module.training or "evaluation" not in self._lines:
            self._lines["evaluation"] = _here()

    def before_pass(self, current: Pass) -> None:
        self._meet("loss")

    def step_begins(self, step: Step) -> None:
        self._meet("step")
        for kind in ("optimizer", "scheduler"):
            self._lines.setdefault(kind, _made.get((kind, id(step.optimizer)), (None, None)))

    def saving(self, content: Any, destination: Any) -> None:
        self._meet("save")

    def finish(self) -> None:
        loop, in_library = self._lines.get("step", (None, None))
        if loop == in_library or loop != self._lines.get("loss", (None, None))[0]:
            return
        found = {kind: within if own == loop else own for kind, (own, within) in self._lines.items()}
        # The loss is mostly computed where the script's own code calls the model.
        if (call := found.get("call")) and not places.is_installed(call[0]):
            found["loss"] = call
        own, within = _made.get(("loader", self._dataset), (None, None))
        found["loader"] = within if own == loop else own
        found["collator"] = _collator(self._collate, loop) or found["loader"]
        lines = {kind: line for kind, place in found.items() if (line := places.describe(place))}
        if start := places.describe(loop):
            recording.write(records.Origins(start, lines))


def _collator(collate: Any, loop: places.Place) -> places.Place:
    """The script's line that makes a library's collator, or else the definition. PyTorch's own has none."""
    # transformers wraps a collator in one that drops columns.
    while inner := collate.func if isinstance(collate, functools.partial) else getattr(collate, "data_collator", None):
        collate = inner
    place = places.definition(getattr(collate, "torch_call", collate)) or places.definition(type(collate).__call__)
    if place is None or not places.is_training_code(place[0]):
        return None
    if loop and places.is_installed(place[0]):
        making = f"{type(collate).__name__}("
        numbers = [number for number, text in enumerate(linecache.getlines(loop[0]), 1) if making in text]
        return (loop[0], numbers[0]) if len(numbers) == 1 else place
    return place
