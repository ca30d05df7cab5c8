"""Records one optimiser's step: its settings, and a sample of each weight, gradient and state, before and after."""

from __future__ import annotations

import inspect
import numbers
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from . import places, tensors
from .catalog import Catalog
from .recording import Record

_STATE = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq", "momentum_buffer", "square_avg", "grad_avg")
_STOCK = ("AdamW", "Adam", "SGD", "RMSprop")


class Update:
    def __init__(self, optimizer: Optimizer, catalog: Catalog) -> None:
        self.optimizer = optimizer
        self._flat = bool(catalog.engine)
        members = [(i, each) for i, group in enumerate(optimizer.param_groups) for each in group["params"]]
        catalog.meet([each for _, each in members if tensors.is_readable(each)], optimizer=optimizer)
        self.members = [
            (group, weight)
            for group, each in members
            if (weight := catalog.get(each)) and (each.requires_grad or each.grad is not None)
        ]
        self._groups = [_settings(group) for group in optimizer.param_groups]
        self._tensors: list[Record] = [
            {
                "weight": weight.number,
                "group": group,
                "gradient": None if weight.tensor.grad is None else tensors.sample(weight.tensor.grad),
                "gradient_norm": tensors.norm(weight.tensor.grad),
                "before": self._state(weight.tensor),
            }
            for group, weight in self.members
        ]
        # A fused optimiser takes fp16's loss scale, and skips a step, by itself.
        self.scale = _number(getattr(optimizer, "grad_scale", None))
        self.skipped = bool(_number(getattr(optimizer, "found_inf", None)))

    def key(self) -> tuple[str, str, tuple[int, ...]]:
        first = self.members[0][1]
        # DeepSpeed steps its flat buffers one by one. They have no names, and may have one size.
        name = first.name or (str(first.number) if self._flat else "")
        return type(first.owner).__name__, name, tuple(first.tensor.shape)

    def has_gradient(self) -> bool:
        return any(each["gradient_norm"] is not None and each["gradient_norm"] != 0 for each in self._tensors)

    def _state(self, tensor: Tensor) -> Record:
        state = self.optimizer.state.get(tensor, {})
        moments = {name: state[name] for name in _STATE if _is_like(state.get(name), tensor)}
        return {
            "values": tensors.sample(tensor),
            "count": _number(state.get("step")),
            "moments": {name: tensors.sample(moment) for name, moment in moments.items()},
        }

    def record(self) -> Record:
        for (_, weight), record in zip(self.members, self._tensors):
            record["after"] = self._state(weight.tensor)
            record["digest"], record["norm"] = tensors.digest(weight.tensor), tensors.norm(weight.tensor)
        kind = type(self.optimizer)
        names = [base.__name__ for base in kind.__mro__]
        family = next((name for name in names if name in _STOCK), None)
        is_stock = family is not None and _step_of(kind) is _step_of(getattr(torch.optim, family))
        has_hooks = any(vars(self.optimizer).get(f"_optimizer_step_{when}_hooks") for when in ("pre", "post"))
        # Other processes write to weights in shared memory.
        is_shared = any(_is_in_shared_memory(weight.tensor) for _, weight in self.members)
        return {
            "at": places.describe(places.caller()),
            "optimizer": kind.__name__,
            "family": None if is_shared else family,
            "customised": not is_stock or has_hooks,
            "defined_at": None if is_stock else places.describe(places.definition(kind.step)),
            "groups": self._groups,
            "gradient_scale": self.scale,
            "skipped": self.skipped,
            "tensors": self._tensors,
        }


def _step_of(kind: type[Optimizer]) -> Any:
    return inspect.unwrap(kind.step)


def _is_in_shared_memory(tensor: Tensor) -> bool:
    return tensor.device.type == "cpu" and not tensors.is_distributed(tensor) and tensor.is_shared()


def _is_like(moment: Any, weight: Tensor) -> bool:
    return isinstance(moment, Tensor) and moment.shape == weight.shape and tensors.is_readable(moment)


def _number(value: Any) -> float | None:
    if isinstance(value, numbers.Real) or isinstance(value, Tensor) and value.numel() == 1:
        return float(value)
    return None


def _settings(group: dict[str, Any]) -> Record:
    settings = {name: _number(value) for name, value in group.items() if isinstance(name, str)}
    for i, beta in enumerate(group.get("betas") or (), 1):
        settings[f"beta{i}"] = _number(beta)
    return settings
