"""Compares what each module gave at some positions, in two runs of a model."""

from __future__ import annotations

from collections.abc import Iterator

from torch import Tensor, nn

from .. import places, records, tensors
from ..catalog import Catalog

Trace = list[tuple[nn.Module, places.Place, Tensor]]


def movements(before: Trace, after: Trace, catalog: Catalog) -> Iterator[records.Movement]:
    """They end where the two runs go different ways."""
    for (module, place, old), (other, _, new) in zip(before, after):
        if module is not other or old.shape != new.shape:
            return
        if (distance := tensors.largest_change(old, new)) != 0:
            yield records.Movement(catalog.name_of(module), type(module).__name__, places.describe(place), distance)
