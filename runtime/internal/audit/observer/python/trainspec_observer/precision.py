"""Switches half precision off for a while."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from .versions import current_autocast


@contextlib.contextmanager
def in_fp32(model: nn.Module) -> Iterator[None]:
    """Also overrides the autocast that a forward method switches on for itself."""
    halves = [(each, each.data) for each in (*model.parameters(), *model.buffers()) if is_half(each)]
    enter = torch.autocast.__enter__

    def enter_disabled(self: Any) -> Any:
        enabled, self._enabled = self._enabled, False
        try:
            return enter(self)
        finally:
            self._enabled = enabled  # Accelerate enters one object again and again

    try:
        torch.autocast.__enter__ = enter_disabled
        for tensor, data in halves:
            tensor.data = data.float()
        with _without_tf32():
            yield
    finally:
        torch.autocast.__enter__ = enter
        for tensor, data in halves:
            tensor.data = data


@contextlib.contextmanager
def without_autocast() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for kind in current_autocast():
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


@contextlib.contextmanager
def measuring() -> Iterator[None]:
    with torch.no_grad(), without_autocast():
        yield


@contextlib.contextmanager
def _without_tf32() -> Iterator[None]:
    """PyTorch has older and newer flags for TF32, and refuses a mix of them. So the older is set only if it reads."""
    backends = [getattr(each, "matmul", None) for each in (torch.backends.cuda, torch.backends.mkldnn)]
    newer: list[Any] = [each for each in backends if hasattr(each, "fp32_precision")]
    try:
        older = torch.get_float32_matmul_precision()
    except RuntimeError:  # the script has set a newer flag
        older = None
    with contextlib.ExitStack() as restore:
        if older != "highest":
            for flags in newer:
                restore.callback(setattr, flags, "fp32_precision", flags.fp32_precision)
                flags.fp32_precision = "ieee"
        if older not in (None, "highest"):
            restore.callback(torch.set_float32_matmul_precision, older)
            torch.set_float32_matmul_precision("highest")
        restore.callback(setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled)
        torch.backends.cudnn.enabled = False
        yield


def is_half(tensor: Tensor) -> bool:
    return tensor.dtype in (torch.bfloat16, torch.float16)
