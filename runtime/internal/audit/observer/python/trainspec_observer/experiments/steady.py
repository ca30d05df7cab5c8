"""Takes out of a run what is meant to vary: dropout, batch norm's coupling of rows, and random draws."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from ..dropout import rates_in_use

_UNIFORM, _NORMAL = 0.4, 0.5


class Modules:
    """Switches off dropout and batch statistics in the modules that it calls, until the stack is closed."""

    def __init__(self, restore: contextlib.ExitStack) -> None:
        self._restore = restore
        self._met: set[nn.Module] = set()

    def call(self, original: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
        # Attention may read the rate of a Dropout that it never calls.
        for each in [] if module in self._met else module.modules():
            self._met.add(each)
            for name in rates_in_use(each):
                self._set(each, name, 0.0)
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            if module.running_mean is None:
                return args[0].clone()
            self._set(module, "training", False)
        return original(module, *args, **kwargs)

    def _set(self, module: nn.Module, name: str, value: Any) -> None:
        self._restore.callback(setattr, module, name, getattr(module, name))
        setattr(module, name, value)


class ConstantDraws(TorchDispatchMode):
    """Every element of a draw is the same, so that a row gets the same noise wherever it stands."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.missed_some = False

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if torch.Tag.nondeterministic_seeded not in getattr(function, "tags", ()):
            return result
        defaults = {each.name: each.default_value for each in function._schema.arguments}
        given = defaults | dict(zip(defaults, args)) | (kwargs or {})
        name = function.overloadpacket.__name__.removesuffix("_").removesuffix("_like")
        if name == "native_dropout":
            return args[0].clone(), result[1].fill_(True)
        if name not in _CONSTANTS:
            self.missed_some |= bool(given.get("dropout_p", given.get("dropout", 1)))
            return result
        return result.copy_(torch.as_tensor(_CONSTANTS[name](given)))


_CONSTANTS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "rand": lambda given: _UNIFORM,
    "uniform": lambda given: given["from"] + _UNIFORM * (given["to"] - given["from"]),
    "randn": lambda given: _NORMAL,
    "normal": lambda given: given["mean"] + _NORMAL * given["std"],
    "randint": lambda given: (given.get("low", 0) + given["high"]) // 2,
    "bernoulli": lambda given: given.get("p", given["self"]) > 0,
    "exponential": lambda given: 1.0,
    "randperm": lambda given: torch.arange(given["n"]),
    "multinomial": lambda given: given["self"].argmax(-1, keepdim=True),
}
