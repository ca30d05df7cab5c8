"""What one window of a real run passes on to the next. It keeps nothing of the script's alive."""

from __future__ import annotations

import weakref
from typing import Any

from torch import Tensor

from . import request, tensors
from .weight import Weight


class Memory:
    def __init__(self) -> None:
        self.found: list[weakref.ref[Any]] = []
        # For each weight: the tensor that holds it, and its sample and digest when it was first seen.
        self.weights: dict[tuple[int, str], tuple[weakref.ref[Tensor], Tensor, int]] = {}

    def recall(self, known: list[Any]) -> list[Any] | None:
        """The last search's objects, unless the script has made new ones."""
        alive = [each for each in (reference() for reference in self.found) if each is not None]
        return alive if alive and set(map(id, known)) <= set(map(id, alive)) else None

    def keep(self, found: list[Any]) -> None:
        self.found = [weakref.ref(each) for each in found if type(each).__weakrefoffset__]
        self.weights = {key: each for key, each in self.weights.items() if each[0]() is not None}

    def first_sight(self, weight: Weight) -> tuple[Tensor, int]:
        key = id(weight.stored), weight.signature if weight.span else ""
        known, size = self.weights.get(key), min(weight.shape.numel(), request.SAMPLE_SIZE)
        if known is None or known[0]() is not weight.stored or len(known[1]) != size:
            known = weakref.ref(weight.stored), tensors.sample(weight.values).cpu(), int(tensors.digest(weight.values))
            self.weights[key] = known
        return known[1:]

    def alive(self) -> list[Tensor]:
        return [each for each in (known[0]() for known in self.weights.values()) if each is not None]
