"""Reads the targets of a call whose logits torch.compile hid, by making it again without the compiler."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from . import graph, replay, tensors, tokens
from .backward import read_from_loss
from .catalog import Catalog
from .forward import Call, Forward


def read_tokens(
    call: Call, upstream: dict[int, Tensor], catalog: Catalog, listen: Callable[[Any], Any]
) -> tuple[tokens.Tokens, Tensor, set[torch.dtype]] | None:
    """upstream holds the gradients that the call's outputs got. It also returns their loss and the call's types."""
    forward = Forward()

    def listener(original: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
        output = original(module, *args, **kwargs)
        forward.saw(module, args, output)
        return output

    with torch.enable_grad(), listen(listener):
        outputs = tensors.within(forward.follow(call, lambda: replay.run(call)))
        loss = sum((outputs[i] * gradient).sum() for i, gradient in upstream.items())
    found = read_from_loss(loss, graph.walk([loss], keep_marks=False), catalog, list(forward.lookups.values()))
    return None if found is None else (found, tensors.local(loss), forward.dtypes)
