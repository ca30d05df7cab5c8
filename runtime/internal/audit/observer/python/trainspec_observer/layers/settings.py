"""Describes modules in words, so that the script's can be told from the reference's."""

from __future__ import annotations

import inspect
import os
import sys
from typing import Any

from torch import nn

from ..dropout import RATES
from ..probes.export import plain_name

# By a module's name, what is set on it.
Settings = dict[str, dict[str, Any]]

_WRAPPING = ("peft.", "bitsandbytes.", "torchao.", "torch.distributed.", "accelerate.", "trainspec_observer.")
_BESIDE_THE_POINT = {"training", "gradient_checkpointing", "p", *RATES}


def of_modules(unit: nn.Module) -> Settings:
    found: Settings = {}
    for name, module in unit.named_modules():
        own = {
            key: value
            for key, value in vars(module).items()
            if isinstance(value, (int, float, str, type(None))) and key[0] != "_" and key not in _BESIDE_THE_POINT
        }
        hooks = (*module._forward_pre_hooks.values(), *module._forward_hooks.values(), *module._backward_hooks.values())
        foreign = [each for each in hooks if not _library(each).startswith((*_WRAPPING, "transformers."))]
        own["hook"] = _origin(foreign[0]) if foreign else None
        if not _library(module.forward).startswith(_WRAPPING):
            own["forward"] = _origin(module.forward)
        found.setdefault(plain_name(name), {}).update(own)
    return found


def of_functions(model: type) -> dict[str, str]:
    """Those that the model's file uses, which a patch replaces by name."""
    named = vars(sys.modules[model.__module__])
    return {name: _origin(each) for name, each in named.items() if inspect.isfunction(each)}


def _library(function: Any) -> str:
    return str(getattr(getattr(function, "func", function), "__module__", None) or "")


def _origin(function: Any) -> str:
    function = getattr(function, "func", function)
    code = getattr(function, "__code__", None)
    name = getattr(function, "__qualname__", type(function).__name__)
    return name if code is None else f"{name} ({os.path.basename(code.co_filename)}:{code.co_firstlineno})"
