"""Follows each tensor of a run back to the things that it was computed from."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from .. import places, records, tensors

# These read only the values of their first argument, and those that start with new_ or end with _like read none.
_READS_FIRST = {"to", "type_as", "view_as", "expand_as", "reshape_as"}
_GIVES_PYTHON = {"item", "tolist", "numpy", "array", "bool", "int", "float", "index", "data_ptr", "equal", "allclose"}
_OPERATORS = {"add", "sub", "mul", "truediv", "pow"}

T = TypeVar("T")


@dataclass(eq=False)
class Source:
    """Something that values come from. Each kind of interest is a subclass."""

    name: str
    place: places.Place

    def record(self) -> records.Operation:
        return records.Operation(self.name, places.describe(self.place))


@dataclass(eq=False)
class Operation:
    # Without underscores around it. Operators have the name of their function.
    name: str
    args: Any
    kwargs: dict[str, Any]
    inputs: list[Tensor]
    outputs: list[Tensor]
    result: Any
    # What its outputs come from. Whoever is told of it may change that, and the result.
    sources: set[Source]

    def argument(self, index: int, name: str, default: Any = None) -> Any:
        return self.args[index] if index < len(self.args) else self.kwargs.get(name, default)

    def as_source(self, kind: Callable[..., T], *more: Any) -> T:
        return kind(self.name, places.operation(), *more)


class Provenance(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.told: list[Callable[[Operation], None]] = []
        # What has been turned into Python's values, where it cannot be followed.
        self.escaped: set[Source] = set()
        self._sources: Any = WeakIdKeyDictionary()

    def knows(self, tensor: Tensor) -> bool:
        return tensor in self._sources

    def of(self, tensor: Tensor, kind: type[T] = Source) -> list[T]:  # type: ignore[assignment]
        with self.unseen():
            return [each for each in self._all(tensor) if isinstance(each, kind)]

    def add(self, tensor: Tensor, source: Source) -> None:
        self._sources[tensor] = {source, *self._sources.get(tensor, ())}

    def _all(self, tensor: Tensor) -> set[Source]:
        own = self._sources.get(tensor, set())
        return own if tensor._base is None else own | self._sources.get(tensor._base, set())  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def unseen(self) -> Iterator[None]:
        with torch._C.DisableTorchFunction():
            yield

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        name = name_of(function)
        outputs = [args[0]] if name == "setitem" else tensors.within(result, depth=1)
        if not outputs and name not in _GIVES_PYTHON:
            return result
        inputs = tensors.within((args, kwargs))
        if name.endswith("_like") or name.startswith("new_") or name in _READS_FIRST:
            inputs = inputs[: name in _READS_FIRST]
        operation = Operation(name, args, kwargs or {}, inputs, outputs, result, set().union(*map(self._all, inputs)))
        for each in self.told:
            each(operation)
        if not outputs:
            self.escaped |= operation.sources
        for each in outputs:
            self._sources[each] = operation.sources
            if each._base is not None and (name == "setitem" or function.__name__.endswith("_")) and each is args[0]:
                self._sources[each._base] = self._all(each)
        return operation.result


def name_of(function: Any) -> str:
    name = getattr(function, "__name__", "")
    if name == "__get__":  # a property, such as T or data
        name = getattr(function.__self__, "__name__", "")
    name = name.strip("_")
    return str(name[1:] if name[:1] in ("r", "i") and name[1:] in _OPERATORS else name)
