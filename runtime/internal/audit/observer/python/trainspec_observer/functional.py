"""Shows what torch.func.grad computes. Hooks cannot look inside it, but its function is pure and can be run twice."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from . import heap, rerun, tensors
from .catalog import Catalog


def differentiate_in_view(function: Callable[..., Any], args: Any, kwargs: Any, catalog: Catalog) -> None:
    """Runs the function on the model's own weights, where it was given views of them, and differentiates that."""
    known = [each.tensor for each in catalog.weights] or heap.instances(lambda kind: kind is nn.Parameter)
    used: list[Tensor] = []

    def own(tensor: Tensor) -> Tensor:
        weight = by_address.get((tensor.data_ptr(), tensor.shape))
        used.extend([] if weight is None else [weight])
        return tensor.detach().clone() if weight is None else weight

    # If this fails, the audit says that it saw no pass.
    with contextlib.suppress(Exception), rerun.same_random_state(), torch.enable_grad():
        by_address = {(each.data_ptr(), each.shape): each for each in known if each.requires_grad}
        args, kwargs = tree_map_only(Tensor, own, (args, kwargs))
        if used:
            torch.autograd.grad(tensors.within(function(*args, **kwargs))[0], used, allow_unused=True)
