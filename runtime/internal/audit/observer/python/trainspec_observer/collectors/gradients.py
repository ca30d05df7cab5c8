"""Records what each backward pass adds to each gradient, and what clipping leaves of them."""

from __future__ import annotations

import math
from typing import Any

from torch import Tensor, nn

from .. import places, recording, records, tensors, together
from ..backward import Pass
from ..script import Clipping, Collector
from ..sharding import parts
from ..weight import Weight, refuse_resized


class Gradients(Collector):
    name = "gradients"

    def pass_begins(self, current: Pass) -> None:
        # The samples of what has arrived, as the rows of matrices, by those rows' weights.
        self._added: list[tuple[list[int], Tensor]] = []
        self._of_mesh: set[Weight] = set()
        self._before = self._norms()

    def gradients_arrive(self, arrivals: list[tuple[Weight, Tensor]]) -> None:
        whole = []
        for arrival in arrivals:
            weight, gradient = arrival
            if type(gradient) is Tensor and type(weight.tensor) is nn.Parameter or not self._take_part(*arrival):
                whole.append(arrival)
        for at, rows in together.sample_rows([gradient for _, gradient in whole]):
            self._added.append(([whole[i][0].number for i in at], rows))

    def _take_part(self, weight: Weight, gradient: Tensor) -> bool:
        """Ranks that split a tensor each give their part, times their count, so that their mean is the whole."""
        if tensors.is_distributed(gradient):
            values = tensors.sample(gradient) * parts.block_of(gradient).count
        elif tensors.is_distributed(weight.tensor) and gradient.shape != weight.shape:
            block = parts.block_of(weight.tensor, self.catalog.mesh.tensor_axes(weight.tensor))
            values = tensors.sample(parts.Part(gradient, block)) * block.count
        else:
            return False
        self._of_mesh.add(weight)
        self._added.append(([weight.number], values[None]))
        return True

    def pass_ended(self, current: Pass, record: records.Pass) -> None:
        numbers, samples = _summed(self._added)
        added, weights = tensors.joined(samples), self.catalog.weights
        if len(added) != sum([weights[each].sample_size for each in numbers]):
            refuse_resized(current.reached)
        record.gradients = records.Contributions(
            weights=numbers,
            added=added,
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


def _summed(added: list[tuple[list[int], Tensor]]) -> tuple[list[int], list[Tensor]]:
    """Under reentrant checkpointing, a weight gets a gradient from each piece that uses it."""
    numbers = [number for own, _ in added for number in own]
    if len(set(numbers)) == len(numbers):
        return numbers, [rows.flatten() for _, rows in added]
    sums: dict[int, Tensor] = {}
    for number, row in zip(numbers, (row for _, rows in added for row in rows)):
        sums[number] = sums[number] + row if number in sums else row
    return list(sums), list(sums.values())
