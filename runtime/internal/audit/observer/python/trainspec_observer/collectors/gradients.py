"""Records what each backward pass adds to each gradient, and what clipping leaves of them."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from .. import places, recording, records, tensors
from ..backward import Pass
from ..catalog import Weight
from ..script import Collector


class Gradients(Collector):
    name = "gradients"

    def pass_begins(self, current: Pass) -> None:
        self._added: dict[Weight, records.Contribution] = {}

    def gradient_arrives(self, weight: Weight, gradient: Tensor) -> None:
        values = weight.sample(gradient)
        if weight in self._added:
            self._added[weight].added += values
        else:
            self._added[weight] = records.Contribution(weight.number, values, tensors.norm(weight.tensor.grad), None)

    def pass_ended(self, current: Pass, record: records.Pass) -> None:
        for contribution, norm in zip(self._added.values(), tensors.norms([each.tensor.grad for each in self._added])):
            contribution.norm_after = norm
        record.gradients = list(self._added.values())

    def _norms(self) -> dict[int, Tensor]:
        gradients = {each.number: each.tensor.grad for each in self.catalog.weights if each.tensor.grad is not None}
        return dict(zip(gradients, tensors.norms(list(gradients.values()))))

    def clip_begins(self) -> None:
        self._unclipped = self._norms()

    def clip_ended(self, by_value: bool, norm: Any) -> None:
        norms = [records.ClippedNorm(weight, self._unclipped[weight], after) for weight, after in self._norms().items()]
        found = tensors.number(norm) if type(norm) is Tensor else None
        recording.write(records.Clip(places.describe(places.caller()), by_value, found, norms))
