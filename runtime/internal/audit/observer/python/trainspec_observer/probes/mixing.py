"""Changes one row of a model's input, and finds the operation that carries the change into other rows."""

from __future__ import annotations

import contextlib
from typing import Any

import torch
from torch import Tensor, nn

from .. import adapters, places, recording, records, rerun, tensors
from ..experiments import steady
from ..experiments.tape import Tape
from ..forward import Call
from ..script import Script
from ..tokens.reading import Tokens
from .probe import Probe

_ROWS, _MOST_CALLS = 3, 4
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
        if tokens.lookup.ids.dim() == 2 and all(tokens.merit[:2]) and len(tokens.fit.targets.unique()) > 4:
            self._axes[tokens.lookup.call.module] = int(tokens.time_first)

    def examine(self) -> None:
        self.model.insist_on_whole()
        calls = sorted(self.calls.values(), key=lambda call: -sum(map(torch.numel, call.module.parameters())))
        recording.write(records.Mixings([each for call in calls[:_MOST_CALLS] if (each := self._try(call))]))

    def _try(self, call: Call) -> records.Mixing | None:
        """It is None for a call without several rows."""
        main = next(iter(_content(call)), None)
        if main is None or main.dim() < 2 or next(call.module.parameters(), None) is None:
            return None
        shape = main.shape
        loaded = [axis for axis in (0, 1) if shape[axis] in self._batch_sizes]
        known = self._axes.get(call.module, loaded[0] if len(loaded) == 1 else None)
        # Without that knowledge, time may come first.
        axes = [known] if known is not None else [0, 1] if main.dim() > 2 or tensors.is_integer(main) else [0]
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


def _content(call: Call) -> list[Tensor]:
    """The arguments that hold the rows themselves. A mask, or positions, may serve all rows at once."""
    named = [each for name, each in call.named_tensors().items() if "mask" not in name and "pos" not in name]
    content = [each for each in named if each.dim() >= 2 and each.dtype != torch.bool] or tensors.within(call.args)
    return [each for each in content if each.layout == torch.strided]


class _Trial:
    def __init__(self, call: Call, script: Script, axis: int, rows: int, all_rows: int) -> None:
        self._call, self._script, self._axis, self._rows = call, script, axis, rows
        content = set(map(id, _content(call)))
        self._changed = rerun.with_arguments(call, lambda each: self._change(each) if id(each) in content else each)
        with_rows = [i for i, shape in enumerate(call.output_shapes) if self._has_rows(shape, all_rows)]
        self._gives_loss = all(len(call.output_shapes[i]) <= 1 and i not in with_rows for i in call.used)
        self._watched = [i for i in with_rows if i in call.used or self._gives_loss and i < 2]
        self._before = self._outputs(call)

    @classmethod
    def smallest(cls, call: Call, script: Script, axis: int, rows: int) -> _Trial:
        def few(each: Tensor) -> Tensor:
            return each.narrow(axis, 0, _ROWS).contiguous() if each.dim() > axis and each.shape[axis] == rows else each

        with contextlib.suppress(Exception):
            if rows > _ROWS:
                return cls(rerun.with_arguments(call, few), script, axis, _ROWS, rows)
        return cls(call, script, axis, rows, rows)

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
                first = tensors.within(output, depth=1)[:1]
                inner[:] = [
                    each for each in first if each.dim() > 1 and self._has_rows(each.shape, self._rows)
                ] or inner
                return output

            with torch.no_grad(), self._script.listen(listener):
                outputs = tensors.within(rerun.run(call))
        watched = [outputs[i] for i in self._watched] or (inner if self._gives_loss else [])
        return [each for each in watched if each.is_floating_point()]

    def _has_rows(self, shape: torch.Size, rows: int) -> bool:
        return shape[self._axis : self._axis + 1] == (rows,) or rows > 1 and shape[:1] == (rows,)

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
        with Tape() as before:
            self._outputs(self._call)
        with Tape() as after:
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
