"""Has an optimiser of an unknown formula take one step at two learning rates, on a copy of one tensor."""

from __future__ import annotations

import contextlib
import copy
import inspect
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from .. import recording, records, rerun, tensors
from ..script import Script
from ..step import Step
from ..weight import Weight
from .probe import MOST_CALLS, Probe

# An optimiser may warm up by itself, or only gather statistics in its first steps.
_STEPS_OF_OWN_WARMUP, _MOST_IDLE_STEPS = 100_000, 32


class Rates(Probe):
    name = "rates"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        # The smallest weight of each parameter group.
        self._chosen: dict[Weight, tuple[Optimizer, dict[str, Any]]] = {}

    def step_ended(self, step: Step, record: records.Update) -> None:
        for number, group in enumerate(step.optimizer.param_groups if not step.is_stock else []):
            weights = [
                weight
                for weight, own in step.groups.items()
                if own == number and not (weight.span or weight.is_sharded)
            ]
            if weights and tensors.number(group.get("lr")) is not None and len(self._chosen) < MOST_CALLS:
                self._chosen[min(weights, key=lambda each: each.tensor.numel())] = step.optimizer, group

    def examine(self) -> None:
        trials = []
        with rerun.gradients_set_aside([each.tensor for each in self.catalog.weights]):
            for weight, (optimizer, group) in self._chosen.items():
                with contextlib.suppress(Exception):  # it needs a closure, or other ranks
                    sizes = [_step_size(optimizer, group, weight.tensor, factor) for factor in (1, 1, 64)]
                    trials.append(records.RateTrial(weight.number, *sizes))
        recording.write(records.RateTrials(trials))


def _step_size(optimizer: Optimizer, group: dict[str, Any], weight: Tensor, factor: float) -> float:
    attributes, groups, data = dict(vars(optimizer)), list(optimizer.param_groups), weight.data
    trial: dict[str, Any] = copy.deepcopy(group | {"params": []}) | {"params": [weight]}
    trial["lr"] = (trial["lr"] + (0 if trial["lr"] else 1e-3)) * factor
    try:
        optimizer.state = copy.copy(optimizer.state)
        optimizer.param_groups[:], optimizer.state[weight] = [trial], copy.deepcopy(optimizer.state[weight])
        for counted in (trial, optimizer.state[weight]):
            if "step" in counted:
                counted["step"] += _STEPS_OF_OWN_WARMUP
        [noise] = tensors.noise_like([data])
        weight.data = data.clone()
        with torch.no_grad(), rerun.same_random_state():
            for _ in range(_MOST_IDLE_STEPS):
                weight.grad = noise / 100
                inspect.unwrap(type(optimizer).step)(optimizer)  # without the script's hooks
                if not torch.equal(weight.data, data):
                    break
        return float(tensors.norm(weight.data - data))
    finally:
        vars(optimizer).update(attributes)
        optimizer.param_groups[:], weight.data, weight.grad = groups, data, None
