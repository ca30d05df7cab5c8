"""Changes one row of a model's input, and finds the operation that carries the change into other rows."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .. import adapters, places, recording, records, rerun, tensors
from ..experiments import steady
from ..experiments.provenance import name_of
from ..forward import Call
from ..script import Script
from ..tokens.reading import Tokens
from .probe import Probe

_ROWS, _MOST_CALLS = 3, 4
_MOST_ELEMENTS_KEPT = 1 << 28
_MASKED = 9000


class Mixing(Probe):
    name = "mixing"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._batch_sizes: set[int] = set()
        # The axis of rows, for the modules whose tokens show it.
        self._axes: dict[nn.Module, int] = {}

    def indices_drawn(self, iterator: Any, indices: Any) -> None:
        self._batch_sizes |= {len(indices)} if isinstance(indices, list) else set()

    def tokens_read(self, pass_number: int, tokens: Tokens, loss: Tensor | None) -> None:
        # A few targets may be the next tokens by chance.
        if tokens.lookup.ids.dim() == 2 and all(tokens.merit()[:2]) and len(tokens.fit.targets.unique()) > 4:
            self._axes[tokens.lookup.call.module] = int(tokens.time_first)

    def examine(self) -> None:
        if not self.catalog.adapter.runs_alone:
            raise rerun.CannotProbe("the sharded model cannot be run again on one rank")
        calls = sorted(self.calls.values(), key=lambda call: -sum(map(torch.numel, call.module.parameters())))
        recording.write(records.Mixings([each for call in calls[:_MOST_CALLS] if (each := self._try(call))]))

    def _try(self, call: Call) -> records.Mixing | None:
        """It is None for a call without several rows."""
        main = next(filter(_is_content, call.named_tensors().items()), None) or (
            None,
            next(iter(tensors.within(call.args)), None),
        )
        if main[1] is None or main[1].dim() < 2 or next(call.module.parameters(), None) is None:
            return None
        shape = main[1].shape
        loaded = [axis for axis in (0, 1) if shape[axis] in self._batch_sizes]
        known = self._axes.get(call.module, loaded[0] if len(loaded) == 1 else None)
        # Without that knowledge, time may come first.
        axes = [known] if known is not None else [0, 1] if main[1].dim() > 2 or tensors.is_integer(main[1]) else [0]
        name = self.catalog.name_of(adapters.unwrap(call.module))
        found: list[records.Mixing] = []
        for axis in [] if shape[axes[0]] == 1 else axes:
            record = records.Mixing(
                name, places.describe(call.place), axis, known is not None, len(axes) > 1 or known is not None, None, ""
            )
            try:
                trial = _Trial.smallest(call, self.script, axis, shape[axis])
                if not trial.has_rows():
                    continue
                if shape[axis] == 1:
                    return None
                if trial.is_confined():
                    return record
                record.culprit = trial.culprit()
            except Exception as error:
                record.unchecked = rerun.reason(error)
            found.append(record)
        return next(iter(found), None)


def _is_content(named: tuple[str, Tensor]) -> bool:
    return (
        named[1].dim() >= 2
        and named[1].layout == torch.strided
        and named[1].dtype != torch.bool
        and not any(word in named[0] for word in ("mask", "pos"))
    )


class _Trial:
    def __init__(self, call: Call, script: Script, axis: int, rows: int) -> None:
        self._script, self._axis, self._rows = script, axis, rows
        self._call = call
        named = call.named_tensors()
        content = [each for name, each in named.items() if _is_content((name, each))] or tensors.within(call.args)
        self._changed = rerun.with_arguments(
            call, lambda each: self._change(each) if any(each is other for other in content) else each
        )
        self._before, self._sizes = self._outputs(call), {rows}

    @classmethod
    def smallest(cls, call: Call, script: Script, axis: int, rows: int) -> _Trial:
        def few(each: Tensor) -> Tensor:
            return each.narrow(axis, 0, _ROWS).contiguous() if each.dim() > axis and each.shape[axis] == rows else each

        with contextlib.suppress(Exception):
            if rows > _ROWS:
                return cls(rerun.with_arguments(call, few), script, axis, _ROWS)
        return cls(call, script, axis, rows)

    def _change(self, given: Tensor) -> Tensor:
        if given.dim() <= self._axis or given.shape[self._axis] != self._rows or self._rows < 2:
            return given
        given = given.clone()
        first, second = given.select(self._axis, 0), given.select(self._axis, 1)
        first.copy_(tensors.altered(first) if torch.equal(first, second) else second)
        return given

    def _outputs(self, call: Call) -> list[Tensor]:
        """Those of the call that have rows. A call that gives only its loss has its last inner module's."""
        inner: list[Tensor] = []
        with contextlib.ExitStack() as stack:
            modules = steady.Modules(stack)

            def listener(original: Any, module: nn.Module, args: Any, kwargs: Any) -> Any:
                output = modules.call(original, module, args, kwargs)
                inner[:] = self._with_rows(tensors.within(output, depth=1)[:1]) or inner
                return output

            with torch.no_grad(), self._script.listen(listener):
                outputs = tensors.within(rerun.run(call))
        used = [outputs[i] for i in sorted(call.used) if i < len(outputs)]
        gives_loss = all(each.numel() == 1 for each in used)
        return self._with_rows(outputs[:2] if gives_loss else used) or (inner if gives_loss else [])

    def _with_rows(self, outputs: list[Tensor]) -> list[Tensor]:
        def has_rows(each: Tensor) -> bool:
            return (
                each.shape[self._axis : self._axis + 1] == (self._rows,)
                or self._rows > 1
                and each.shape[:1] == (self._rows,)
            )

        return [each for each in outputs if each.is_floating_point() and has_rows(each)]

    def has_rows(self) -> bool:
        return bool(self._before)

    def is_confined(self) -> bool:
        moved = [_moved(old, new) for old, new in zip(self._before, self._outputs(self._changed))]
        if not any(each.any() for each in moved):
            raise rerun.CannotProbe("a row's output does not change with its input")
        return all(_is_confined(each, self._rows) for each in moved)

    def culprit(self) -> records.Operation:
        """Goes back from the output, for as long as an operation's input has the change in several rows already."""
        if any(_moved(old, new).any() for old, new in zip(self._before, self._outputs(self._call))):
            raise rerun.CannotProbe("the model gives other outputs each time")
        with _Tape() as before:
            self._outputs(self._call)
        with _Tape() as after:
            outputs = self._outputs(self._changed)
        if [(each.name, each.value.shape) for each in before.entries] != [
            (each.name, each.value.shape) for each in after.entries
        ]:
            return records.Operation("routing", places.describe(self._call.place))

        def is_mixed(index: int, may_be_split: bool) -> bool:
            changes = _moved(before.entries[index].value, after.entries[index].value)
            in_order = (
                may_be_split
                and changes.numel() % self._rows == 0
                and changes.reshape(self._rows, changes.numel() // self._rows).any(1).sum() <= 1
            )
            return not in_order and not _is_confined(changes, self._rows)

        # A view may split the axis of rows and keep them whole. It is at fault only if nothing after it is.
        for may_be_split in (True, False):
            last, earlier = None, [after.producers[id(each)] for each in outputs if id(each) in after.producers]
            while mixed := [i for i in earlier if is_mixed(i, may_be_split)]:
                last, earlier = after.entries[mixed[0]], after.entries[mixed[0]].inputs
            if last is not None:
                return records.Operation(last.name, places.describe(last.place))
        raise rerun.CannotProbe("the rows are coupled by code that cannot be followed")


def _moved(old: Tensor, new: Tensor) -> Tensor:
    """Beyond rounding, which changes where experts' products change their shape. Masked logits set no scale."""
    if not old.is_floating_point():
        return old != new
    rounding = 0.05 if old.element_size() < 4 else 1e-4
    old, new = (each.float().where(each.abs() < _MASKED, 0) for each in (old, new))
    return (new - old).abs() > rounding * old.square().mean().sqrt()


def _is_confined(moved: Tensor, rows: int) -> bool:
    """Whether it lies within one row's share of some axis. An axis may hold the rows together with heads or time."""
    shares = (
        int(moved.movedim(axis, 0).reshape(size, -1).any(1).sum()) * rows <= size
        for axis, size in enumerate(moved.shape)
        if size % rows == 0
    )
    return not moved.any() or any(shares)


@dataclass
class _Entry:
    name: str
    place: places.Place
    value: Tensor
    inputs: list[int]


class _Tape(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.entries: list[_Entry] = []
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
            self.entries.append(_Entry(name, places.operation(), each.clone(), inputs))
            self._held.append(each)
        return result
