"""Splits a model into units: its layers, and the largest modules that lie outside them, such as the head."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

from torch import Tensor, nn

from ..access import Access
from ..adapters import without_wrappers
from ..script import Script

# Code between the units may read a table of positions without calling it. No vocabulary of a large model is so small.
_MOST_ELEMENTS_KEPT_AT_HAND = 1 << 24

# It is given the unit, a function that calls it, and the arguments, and gives the output.
Visit = Callable[["Unit", Callable[..., Any], Any, Any], Any]


@dataclass(eq=False)
class Unit:
    name: str
    module: nn.Module
    is_layer: bool


def split(model: nn.Module) -> list[Unit]:
    return list(_within(model, ""))


def _within(parent: nn.Module, prefix: str) -> Iterator[Unit]:
    is_layer = isinstance(parent, nn.ModuleList) or isinstance(parent, nn.Sequential) and len(parent) > 3
    for name, module in parent.named_children():
        if next(module.parameters(), None) is None:
            continue
        holds_layers = any(isinstance(each, nn.ModuleList) for each in module.modules())
        if isinstance(module, (nn.ModuleList, nn.ModuleDict)) or holds_layers and not is_layer:
            yield from _within(module, f"{prefix}{name}.")
        else:
            yield Unit(without_wrappers(prefix + name), module, is_layer)


@contextlib.contextmanager
def numbered_as_built(model: nn.Module) -> Iterator[None]:
    """A pipeline's stage keeps only some layers, whose places in the whole model the config may treat differently."""
    with contextlib.ExitStack() as restore:
        for stack in [each for each in model.modules() if isinstance(each, nn.ModuleList)]:
            found = [{getattr(each, "layer_idx", None) for each in layer.modules()} - {None} for layer in stack]
            numbers = [str(*each) for each in found if len(each) == 1]
            if len(set(numbers)) == len(stack):
                restore.enter_context(mock.patch.dict(vars(stack), _modules=dict(zip(numbers, stack))))
        yield


def kept_at_hand(model: nn.Module, units: list[Unit]) -> dict[str, Tensor]:
    """The weights that the code between the units may use."""
    in_layers = {id(each) for unit in units if unit.is_layer for each in unit.module.parameters()}
    in_units = {id(each) for unit in units for each in unit.module.parameters()}
    return {
        name: each
        for name, each in model.named_parameters(remove_duplicate=False)
        if id(each) not in in_units or id(each) not in in_layers and each.numel() <= _MOST_ELEMENTS_KEPT_AT_HAND
    }


@contextlib.contextmanager
def visiting(model: nn.Module, units: list[Unit], visit: Visit, script: Script, access: Access) -> Iterator[None]:
    """Hands each call of a unit to visit. A sharded unit has its weights for that long."""
    by_module = {id(each.module): each for each in units}
    inside: list[Unit] = []

    def listener(original: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
        if inside or (unit := by_module.get(id(module))) is None:
            return original(module, *args, **kwargs)
        inside.append(unit)
        try:
            with access.borrowing(module.parameters()):
                return visit(unit, lambda *args, **kwargs: original(module, *args, **kwargs), args, kwargs)
        finally:
            inside.pop()

    with access.borrowing(kept_at_hand(model, units).values()), script.listen(listener):
        yield
