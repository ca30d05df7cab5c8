"""Records what each backward pass adds to each gradient, and what clipping leaves of them."""

from __future__ import annotations

import math
from typing import Any

from torch import Tensor, nn

from .. import places, recording, records, tensors, together
from ..backward import Pass
from ..script import Clipping, Collector
from ..sharding import parts
from ..weight import Weight


class Gradients(Collector):
    name = "gradients"

    def pass_begins(self, current: Pass) -> None:
        self._added: dict[Weight, Tensor] = {}
        self._of_mesh: set[Weight] = set()
        self._before = self._norms()

    def gradients_arrive(self, arrivals: list[tuple[Weight, Tensor]]) -> None:
        placed = [self._placed(*each) for each in arrivals]
        for (weight, _), (_, count), values in zip(arrivals, placed, together.samples([each for each, _ in placed])):
            values = values if count == 1 else values * count
            self._added[weight] = self._added[weight] + values if weight in self._added else values

    def _placed(self, weight: Weight, gradient: Tensor) -> tuple[Tensor | parts.Part, int]:
        """Ranks that split a tensor each give their part, times their count, so that their mean is the whole."""
        if type(gradient) is Tensor and type(weight.tensor) is nn.Parameter:
            return gradient, 1
        if tensors.is_distributed(gradient):
            self._of_mesh.add(weight)
            return gradient, parts.block_of(gradient).count
        if tensors.is_distributed(weight.tensor) and gradient.shape != weight.shape:
            self._of_mesh.add(weight)
            block = parts.block_of(weight.tensor, self.catalog.mesh.tensor_axes(weight.tensor))
            return parts.Part(gradient, block), block.count
        return gradient, 1

    def pass_ended(self, current: Pass, record: records.Pass) -> None:
        numbers = [each.number for each in self._added]
        record.gradients = records.Contributions(
            weights=numbers,
            added=tensors.joined(list(self._added.values())),
            of_mesh=[each.number for each in self._of_mesh],
            norms_before=together.chosen(self._before, numbers),
            norms_after=together.chosen(self._norms(), numbers),
        )

    def _norms(self) -> Tensor:
        """By the weights' numbers."""
        return together.norms([each.gradient for each in self.catalog.weights])

    def clip_begins(self) -> None:
        self._unclipped = self._norms()

    def clip_ended(self, clipping: Clipping, norm: Any) -> None:
        both = zip(self.catalog.weights, (self._unclipped / clipping.loss_scale).unbind(), self._norms().unbind())
        norms = [records.ClippedNorm(weight.number, *each) for weight, *each in both if weight.gradient is not None]
        found = tensors.number(norm) if type(norm) is Tensor else None
        at = places.describe(places.caller())
        recording.write(records.Clip(at, clipping.by_value, tensors.number(clipping.limit) == math.inf, found, norms))
