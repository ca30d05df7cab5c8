"""Finds dropout that stays on in eval mode."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .. import adapters, places, recording, records, rerun, tensors
from ..backward import Pass
from ..forward import Call, parameter_names
from .probe import Probe


class EvalDropout(Probe):
    name = "eval_dropout"
    _draws = False

    def pass_ended(self, current: Pass, record: records.Pass) -> None:
        super().pass_ended(current, record)
        self._draws |= record.randomness is None or bool(record.randomness.drawn)

    def examine(self) -> None:
        if self._draws:
            self.model.insist_on_whole()
        found: list[records.Operation] = []
        for call in self.calls.values() if self._draws else []:
            found += _dropouts_in_eval_mode(call)
        recording.write(records.EvalDropout(self._draws, found[:1]))


def _dropouts_in_eval_mode(call: Call) -> list[records.Operation]:
    """The model's own eval() decides the modes. Some models take other arguments then, and show only their start."""
    model, first = adapters.unwrap(call.module), tensors.within((call.args, call.kwargs))[:1]
    with rerun.as_at_the_time(model, []):
        call = replace(call, in_eval_mode=[each for each in model.eval().modules() if not each.training])
    call = _not_for_training(call)
    few = [rerun.with_rows(call, slice(2), len(each)) for each in first if each.dim()]
    with torch.no_grad(), _Dropouts() as seen:
        for each in (*few, call):
            with contextlib.suppress(Exception):
                rerun.run(each)
                break
    return seen.found


def _not_for_training(call: Call) -> Call:
    """Some models are told of the mode by an argument, as Keras's are."""
    names = parameter_names(call.module)
    args = [_off(names[i] if i < len(names) else "", value) for i, value in enumerate(call.args)]
    return replace(call, args=tuple(args), kwargs={name: _off(name, value) for name, value in call.kwargs.items()})


def _off(name: str, value: Any) -> Any:
    return False if value is True and "train" in name else value


class _Dropouts(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[records.Operation] = []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        if "dropout" not in name and name != "scaled_dot_product_attention":
            return function(*args, **(kwargs or {}))
        with rerun.noting_draws() as moved:
            result = function(*args, **(kwargs or {}))
        # A fused kernel may move the generator without using it.
        if moved and ("dropout" in name or (kwargs or {}).get("dropout_p", args[4] if len(args) > 4 else 0)):
            self.found.append(records.Operation(name, places.describe(places.operation())))
        return result
