"""One step of one optimiser."""

from __future__ import annotations

from torch.optim import Optimizer

from . import places, records, tensors
from .script import Script


class Step:
    def __init__(self, optimizer: Optimizer, script: Script, skipped: bool = False) -> None:
        self.optimizer, catalog = optimizer, script.catalog
        members = [(i, each) for i, group in enumerate(optimizer.param_groups) for each in group["params"]]
        catalog.meet([each for _, each in members if tensors.is_readable(each)], optimizer=optimizer)
        # Each weight that it trains, with the number of its parameter group.
        self.groups = {
            weight: group
            for group, each in members
            if (weight := catalog.get(each)) and (each.requires_grad or each.grad is not None)
        }
        # A fused optimiser takes fp16's loss scale, and skips a step, by itself.
        self.scale = tensors.number(getattr(optimizer, "grad_scale", None))
        self.skipped = skipped or bool(tensors.number(getattr(optimizer, "found_inf", None)))
        self.key = None
        if first := next(iter(self.groups), None):
            # Flat buffers are stepped one by one. They have no names, and may have one size.
            name = first.name or (str(first.number) if catalog.adapter.flat_buffers else "")
            self.key = type(first.owner).__name__, name, tuple(first.tensor.shape)
        self.number = script.steps[self.key] + script.skipped[self.key] + 1

    def has_gradient(self) -> bool:
        return any(tensors.norm(weight.tensor.grad) for weight in self.groups)

    def record(self, closure_calls: int, inside_pass: bool) -> records.Update:
        return records.Update(
            at=places.describe(places.caller()),
            step=self.number,
            optimizer=type(self.optimizer).__name__,
            weights=[weight.number for weight in self.groups],
            gradient_scale=self.scale,
            skipped=self.skipped,
            closure_calls=closure_calls,
            inside_pass=inside_pass,
        )
