"""Keeps a part of each module's output, to find the first at which two runs depart."""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn

from .. import places, records, tensors
from ..catalog import Catalog
from .own_step import Witness

_LARGEST_PART = 1 << 16


class Tracks(Witness):
    def __init__(self) -> None:
        self.kept: list[tuple[nn.Module, places.Place, Tensor]] = []

    def watched(self, module: nn.Module, output: Tensor) -> Tensor | None:
        """The part of an output that should stay as it is."""
        raise NotImplementedError

    def module_returned(self, module: nn.Module, args: Any, output: Any) -> Any:
        for each in tensors.within(output, depth=1)[:1]:
            if each.is_floating_point() and (part := self.watched(module, each.detach())) is not None:
                flat = part.flatten()
                self.kept.append((module, places.caller(), flat[:: len(flat) // _LARGEST_PART | 1].float().clone()))
        return output

    def moved(self, other: Tracks, catalog: Catalog) -> list[records.Movement]:
        """The first module whose output differs, if one does."""
        for (module, place, old), (_, _, new) in zip(self.kept, other.kept):
            if old.shape == new.shape and (moved := distance(old, new)) > 0:
                return [records.Movement(catalog.name_of(module), type(module).__name__, places.describe(place), moved)]
        return []

    def last_distance(self, other: Tracks) -> float:
        return distance(self.kept[-1][2], other.kept[-1][2])


def distance(old: Tensor, new: Tensor) -> float:
    return float((new - old).norm() / old.norm().clamp(min=1e-30))
