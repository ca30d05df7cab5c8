"""One step of one optimiser."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from . import places, records, tensors
from .script import Script
from .weight import Weight

# A class of one of these names is held to that formula, whoever wrote it. The other names have many variants.
_KNOWN_BY_NAME = ("AdamW", "Adam", "SGD", "RMSprop")


class ByHand:
    """Stands in for an optimiser, where the script changes its weights without one."""

    step = None

    def __init__(self, weights: list[Weight]) -> None:
        self.param_groups = [{"params": list(dict.fromkeys(each.stored for each in weights))}]
        self.state: dict[Tensor, Any] = {}
        self._samples = [(each, tensors.sample(each.values)) for each in weights]

    def has_stepped(self, rounding: float = 0) -> bool:
        return any(
            not torch.allclose(tensors.sample(each.values), was, rounding, rounding, True)
            for each, was in self._samples
        )


class Step:
    def __init__(self, optimizer: Optimizer, script: Script, skipped: bool = False) -> None:
        self.optimizer, catalog = optimizer, script.catalog
        self.by_hand, self._place = isinstance(optimizer, ByHand), places.caller()
        members = [(i, each) for i, group in enumerate(optimizer.param_groups) for each in group["params"]]
        catalog.meet(
            [each for _, each in members if tensors.is_readable(each)], optimizer=None if self.by_hand else optimizer
        )
        # Each weight that it trains, with the number of its parameter group.
        self.groups = {
            weight: group
            for group, each in members
            for weight in catalog.within(each)
            if weight.tensor.requires_grad or each.grad is not None and weight.span is None
        }
        # A fused optimiser takes fp16's loss scale, and skips a step, by itself.
        self.scale = tensors.number(getattr(optimizer, "grad_scale", None))
        self.skipped = skipped or bool(tensors.number(getattr(optimizer, "found_inf", None)))
        self.key = next((weight.signature for weight in self.groups), "")
        self.number = script.steps[self.key] + script.skipped[self.key] + 1

    @functools.cached_property
    def family(self) -> str:
        """The class of torch.optim whose formula it should follow."""
        for base in type(self.optimizer).__mro__:
            if base.__name__ in _KNOWN_BY_NAME or base is getattr(torch.optim, base.__name__, None) is not Optimizer:
                return base.__name__
        return ""

    @functools.cached_property
    def is_stock(self) -> bool:
        stock = getattr(torch.optim, self.family, None)
        return stock is not None and inspect.unwrap(type(self.optimizer).step) is inspect.unwrap(stock.step)

    def has_gradient(self) -> bool:
        return any(tensors.norm(weight.gradient) for weight in self.groups)

    def record(self, closure_calls: int, inside_pass: bool) -> records.Update:
        return records.Update(
            at=places.describe(self._place),
            step=self.number,
            optimizer=type(self.optimizer).__name__,
            series=self.key,
            by_hand=self.by_hand,
            weights=[weight.number for weight in self.groups],
            gradient_scale=self.scale,
            skipped=self.skipped,
            closure_calls=closure_calls,
            inside_pass=inside_pass,
        )
