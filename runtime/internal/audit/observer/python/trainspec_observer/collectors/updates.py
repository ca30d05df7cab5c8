"""Records one optimiser's step: its settings, and a sample of each weight, gradient and state, before and after."""

from __future__ import annotations

import inspect
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from .. import places, records, tensors
from ..script import Collector
from ..step import Step

_STATE = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq", "momentum_buffer", "square_avg", "grad_avg")
_STOCK = ("AdamW", "Adam", "SGD", "RMSprop")


class Updates(Collector):
    name = "updates"

    def step_begins(self, step: Step) -> None:
        self._settings = [_settings(group) for group in step.optimizer.param_groups]
        self._before = {
            weight: (_gradient(weight.tensor), tensors.norm(weight.tensor.grad), _state(step.optimizer, weight.tensor))
            for weight in step.groups
        }

    def step_ended(self, step: Step, record: records.Update) -> None:
        updated = [
            records.UpdatedTensor(
                weight=weight.number,
                group=step.groups[weight],
                gradient=gradient,
                gradient_norm=norm,
                before=before,
                after=_state(step.optimizer, weight.tensor),
                digest=tensors.digest(weight.tensor),
                norm=tensors.norm(weight.tensor),
            )
            for weight, (gradient, norm, before) in self._before.items()
        ]
        kind = type(step.optimizer)
        family = next((base.__name__ for base in kind.__mro__ if base.__name__ in _STOCK), "")
        is_stock = bool(family) and _step_of(kind) is _step_of(getattr(torch.optim, family))
        has_hooks = any(vars(step.optimizer).get(f"_optimizer_step_{when}_hooks") for when in ("pre", "post"))
        is_first = step.key == next(iter(self.script.steps), None)
        others = [each for each in self.catalog.weights if is_first and each not in step.groups]
        record.change = records.Change(
            # Other processes write to weights in shared memory.
            family="" if any(_is_in_shared_memory(weight.tensor) for weight in step.groups) else family,
            customised=not is_stock or has_hooks,
            defined_at=None if is_stock else places.describe(places.definition(kind.step)),
            groups=self._settings,
            tensors=updated,
            others={each.number: tensors.digest(each.tensor) for each in others},
        )


def _gradient(weight: Tensor) -> Tensor | None:
    return None if weight.grad is None else tensors.sample(weight.grad)


def _state(optimizer: Optimizer, weight: Tensor) -> records.State:
    state = optimizer.state.get(weight, {})
    moments = {name: tensors.sample(state[name]) for name in _STATE if _is_like(state.get(name), weight)}
    return records.State(tensors.sample(weight), tensors.number(state.get("step")), moments)


def _step_of(kind: type[Optimizer]) -> Any:
    return inspect.unwrap(kind.step)


def _is_in_shared_memory(tensor: Tensor) -> bool:
    return tensor.device.type == "cpu" and not tensors.is_distributed(tensor) and tensor.is_shared()


def _is_like(moment: Any, weight: Tensor) -> bool:
    return isinstance(moment, Tensor) and moment.shape == weight.shape and tensors.is_readable(moment)


def _settings(group: dict[str, Any]) -> dict[str, float]:
    settings = group | {f"beta{i}": beta for i, beta in enumerate(group.get("betas") or (), 1)}
    return {str(name): number for name, each in settings.items() if (number := tensors.number(each)) is not None}
