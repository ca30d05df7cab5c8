"""Holds the gradient of a whole step against finite differences of the loss that the script computes."""

from __future__ import annotations

import functools
from typing import Any

from torch import Tensor, nn

from .. import records, rerun, tensors
from ..probes import whole_model
from ..rerun import CannotProbe
from ..weight import Weight
from .own_step import OwnStep


class _Loss:
    """Dropout stays on, since a backward pass that computes again must draw the same masks."""

    def __init__(self, step: OwnStep, samples: list[Any] | None) -> None:
        self._step, self._samples = step, samples
        self.size = abs(self.unchanged) / 5  # a loss curves more than a projection of the outputs does

    def value(self) -> float:
        return float(self._step.run(self._samples, is_steady=False).loss.detach())

    @functools.cached_property
    def unchanged(self) -> float:
        return self.value()

    def gradients(self, weights: list[Weight]) -> dict[Weight, Tensor]:
        found: dict[Weight, Tensor] = {}

        def backward(loss: Tensor) -> None:
            self._step.differentiate(loss)
            found.update((each, tensors.local(each.tensor.grad)) for each in weights if each.tensor.grad is not None)

        if float(self._step.run(self._samples, backward=backward, is_steady=False).loss.detach()) != self.unchanged:
            raise rerun.CannotProbe("the step gives another loss each time")
        return found


def trials(step: OwnStep, samples: list[Any] | None) -> list[records.Trial]:
    catalog = step.script.catalog
    weights = [each for each in catalog.weights if each.tensor.requires_grad]
    if not whole_model.fits(models := nn.ModuleList(catalog.models)):
        raise CannotProbe("the model is quantised, or too large to copy in fp32")
    with whole_model.differentiable_in_fp32(models, weights):
        return whole_model.trials(_Loss(step, samples), weights)
