"""Keeps the variables of the functions that are running when a model is called, and runs statements among them."""

from __future__ import annotations

import ast
import collections
import copy
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import CodeType, FrameType, ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from .. import places, tensors
from . import source

_CONTAINERS = (dict, list, collections.UserDict)
# A longer container, or a larger tensor, is a dataset, which a step does not change.
_MOST_ITEMS, _LARGEST_COPY = 256, 1 << 24
_LARGEST_RESULT = 1 << 16


@dataclass(eq=False)
class Frame:
    identity: int
    code: CodeType
    globals: dict[str, Any]
    variables: dict[str, Any]
    forward_line: int
    backward_line: int = 0

    def route(self) -> source.Route:
        return source.Route(self.code, self.forward_line, self.backward_line)

    def runner(self, statements: list[ast.stmt]) -> Callable[[dict[str, Any]], None]:
        """The result runs them with these variables, but for those that it is given."""
        code = source.compile_alone(statements, self.code.co_filename, self.backward_line, self._is_torch)
        names = source.names_in(statements)

        def run(given: dict[str, Any]) -> None:
            with torch._C.DisableTorchFunction():  # a copy is not the script's own computation
                variables = {name: _fresh(self.variables[name]) for name in names & self.variables.keys()} | given
            if self.code.co_name != "<module>":
                return exec(code, self.globals | variables)
            # The script's functions read its global variables, so those must be the ones that change.
            before = dict(self.globals)
            try:
                self.globals.update(variables)
                exec(code, self.globals)
            finally:
                self.globals.update(before)
                for name in self.globals.keys() - before.keys():
                    del self.globals[name]

        return run

    def _is_torch(self, name: str) -> bool:
        value = self.variables.get(name, self.globals.get(name))
        return isinstance(value, ModuleType) and value.__name__.partition(".")[0] == "torch"


def _running() -> list[tuple[FrameType, int]]:
    stack = traceback.walk_stack(sys._getframe(1))
    return [(frame, line) for frame, line in stack if places.is_training_code(frame.f_code.co_filename)]


def at_forward() -> list[Frame]:
    """The innermost comes first."""
    return [Frame(id(frame), frame.f_code, frame.f_globals, _variables(frame), line) for frame, line in _running()]


def at_backward(frames: list[Frame]) -> list[Frame]:
    """Those of the frames that are still running."""
    lines = {(id(frame), frame.f_code): line for frame, line in _running()}
    running = [copy.copy(each) for each in frames if (each.identity, each.code) in lines]
    for each in running:
        each.backward_line = lines[each.identity, each.code]
    return running


def _variables(frame: FrameType) -> dict[str, Any]:
    """Leaves out the large results of earlier passes, which would otherwise stay in memory."""
    found, kept = frame.f_locals, {}
    is_global = found is frame.f_globals
    for name in [name for name in (frame.f_code.co_names if is_global else found) if name in found]:
        value = found[name]
        is_short = not issubclass(type(value), (*_CONTAINERS, tuple)) or len(value) <= _MOST_ITEMS
        held = _tensors_in(value) if is_short else []
        if all(each.grad_fn is None for each in held):
            kept[name] = _shallow_copy(value)
        elif issubclass(type(value), Tensor) and value.numel() <= _LARGEST_RESULT:
            kept[name] = value.detach().requires_grad_()
        elif type(found) is dict and not is_global:
            del found[name]  # before Python 3.13 this is only a copy, which the frame would keep
    return kept


def _tensors_in(value: Any) -> list[Tensor]:
    """Goes by the type, because isinstance would wake a lazy proxy."""
    return tensors.within(value, depth=1) if issubclass(type(value), (Tensor, *_CONTAINERS, tuple)) else []


def _shallow_copy(value: Any) -> Any:
    is_container = type(value) in (dict, list, collections.OrderedDict) or issubclass(type(value), collections.UserDict)
    return copy.copy(value) if is_container and len(value) <= _MOST_ITEMS else value


def _fresh(value: Any, depth: int = 1) -> Any:
    """A copy that statements may change in place."""
    if issubclass(type(value), Tensor):
        is_data = not isinstance(value, nn.Parameter) and not value.requires_grad and value.numel() <= _LARGEST_COPY
        return value.clone() if is_data else value
    fresh = _shallow_copy(value)
    if depth and fresh is not value:
        for key in list(fresh) if isinstance(fresh, Mapping) else range(len(fresh)):
            fresh[key] = _fresh(fresh[key], depth - 1)
    return fresh
