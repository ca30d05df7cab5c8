"""Compares what each module gave at some positions, in two runs of a model."""

from __future__ import annotations

from torch import Tensor, nn

from .. import places, records, tensors
from ..catalog import Catalog

POSITIONS_WATCHED = 16

Trace = list[tuple[nn.Module, places.Place, Tensor]]


def movements(before: Trace, after: Trace, catalog: Catalog, most: int) -> list[records.Movement]:
    """The first few. They end where the two runs go different ways."""
    moved: list[records.Movement] = []
    for (module, place, old), (other, _, new) in zip(before, after):
        if len(moved) == most or module is not other or old.shape != new.shape:
            break
        if (distance := tensors.largest_change(old, new)) != 0:
            name, kind = catalog.name_of(module), type(module).__name__
            moved.append(records.Movement(name, kind, places.describe(place), distance))
    return moved
