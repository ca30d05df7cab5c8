"""Holds each layer's gradients against finite differences, for a model that is too large to try whole."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from unittest import mock

import torch
from torch import nn

from .. import records, rerun
from ..access import Access
from ..adapters import unwrap
from ..forward import Call
from ..probes import whole_model
from ..script import Script
from . import quantised, trial, units
from .stock import Operations, stock_operations


def check(call: Call, script: Script, access: Access) -> list[records.GradientCheck]:
    """One layer stands for those that run the same stock operations, since PyTorch differentiates them alike."""
    model, checks = unwrap(call.module), {}
    agreeing: set[Operations] = set()

    def visit(unit: units.Unit, run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        output = run(*args, **kwargs)
        given = trial.first_tensor((args, kwargs))
        if unit not in checks and given is not None and _is_worth_trying(unit, given):
            with contextlib.ExitStack() as stack:
                for layer in quantised.find(unit.module).values():  # their kernels round too much
                    dense = functools.partial(_linear, quantised.matrix(layer, given).float(), layer)
                    stack.enter_context(mock.patch.dict(vars(layer), forward=dense))
                operations = stock_operations(unit.module, run, (args, kwargs)) if unit.is_layer else None
                if operations not in agreeing:
                    own = replace(call, module=unit.module, args=args, kwargs=kwargs)
                    checks[unit] = found = whole_model.check(own, script.catalog, is_unit=True)
                    if operations and found and whole_model.agrees(found):
                        agreeing.add(operations)
        return output

    def listen_to(smaller: Call) -> None:
        with (
            units.visiting(model, units.split(model), visit, script, access),
            rerun.without_caches(model),
            torch.no_grad(),
        ):
            rerun.run(smaller)

    whole_model.on_smallest(call, listen_to)
    return [each for each in checks.values() if each]


def _is_worth_trying(unit: units.Unit, given: torch.Tensor) -> bool:
    """A plain table or head is PyTorch's own code, and may be the largest tensor by far."""
    module = unit.module
    is_plain = type(module) in (nn.Embedding, nn.Linear) and "forward" not in vars(module) and not module._forward_hooks
    return not is_plain and given.is_floating_point()


def _linear(matrix: torch.Tensor, layer: Any, given: torch.Tensor) -> torch.Tensor:
    return nn.functional.linear(given, matrix, None if layer.bias is None else layer.bias.float())
