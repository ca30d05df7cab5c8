"""Keeps the result of every operation of a run, so that two runs can be compared step by step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .. import places, rerun, tensors
from .provenance import name_of

_MOST_ELEMENTS_KEPT = 1 << 28


@dataclass
class Entry:
    name: str
    place: places.Place
    value: Tensor
    inputs: list[int]


class Tape(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.entries: list[Entry] = []
        # The entry that last wrote each tensor, by its id. The tensors are held, so that no id is used again.
        self.producers: dict[int, int] = {}
        self._held: list[Tensor] = []
        self._elements = 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = function(*args, **(kwargs or {})), name_of(function)
        inputs = [self.producers[id(each)] for each in tensors.within((args, kwargs)) if id(each) in self.producers]
        for each in [args[0]] if name == "setitem" else tensors.within(result, depth=1):
            if each.layout != torch.strided:
                continue
            self._elements += each.numel()
            if self._elements > _MOST_ELEMENTS_KEPT:
                raise rerun.CannotProbe("rows are coupled, but the model is too large to find out where")
            self.producers[id(each)] = len(self.entries)
            self.entries.append(Entry(name, places.operation(), each.clone(), inputs))
            self._held.append(each)
        return result
