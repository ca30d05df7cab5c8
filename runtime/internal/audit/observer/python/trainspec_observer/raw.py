"""Views a tensor as its bytes. The driver of the Trainer uses it too, so it asks nothing of an audit."""

from __future__ import annotations

import ctypes
from typing import Any

import torch
from torch import Tensor


def as_bytes(tensor: Tensor) -> Tensor:
    """An axis of one element may have any stride, which a view as bytes refuses."""
    dense = tensor.detach().contiguous()
    return dense.as_strided([dense.numel()], [1]).view(torch.uint8)


def memory_of(tensor: Tensor) -> Any:
    """That of a contiguous tensor on the CPU, for a file to read into or write from."""
    return (ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())
