"""Tells whether a layer's gradient is left wholly to PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .. import graph, tensors
from . import trial

# Each function that gives tensors, and whether they have gradients.
Operations = tuple[tuple[Any, bool], ...]

_TAKES_VALUES_OUT = (Tensor.item, Tensor.tolist, Tensor.numpy, Tensor.__float__, Tensor.data_ptr, Tensor.register_hook)


def stock_operations(layer: nn.Module, run: Callable[..., Any], arguments: Any) -> Operations | None:
    """It is None for a layer that cuts or edits a gradient, or that has a backward pass of its own."""
    given = trial.first_tensor(arguments)
    if given is None or any(each._backward_hooks or each._post_accumulate_grad_hooks for each in layer.parameters()):
        return None
    try:
        with torch.enable_grad():
            args, kwargs = trial.with_first_tensor(arguments, given.detach().requires_grad_().clone())
            with _Listing() as listing:
                outputs = tensors.within(run(*args, **kwargs))
    except Exception:
        return None
    kinds = set(map(type, graph.walk(outputs, keep_marks=True).nodes))
    is_stock = all(getattr(torch._C._functions, each.__name__, None) is each for each in kinds)
    return tuple(listing.operations) if is_stock and not listing.interferes else None


class _Listing(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.operations: list[tuple[Any, bool]] = []
        self.interferes = False

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        outputs = [each for each in tensors.within(result, depth=1) if each.is_floating_point()]
        has_gradient = any(each.requires_grad for each in outputs)
        if outputs:
            self.operations.append((function, has_gradient))
        is_cut = outputs and not (has_gradient and torch.is_grad_enabled()) or function in _TAKES_VALUES_OUT
        # A node of the graph takes hooks that no mode sees.
        if is_cut or function == Tensor.grad_fn.__get__:
            self.interferes |= any(each.requires_grad for each in tensors.within((args, kwargs)))
        return result
