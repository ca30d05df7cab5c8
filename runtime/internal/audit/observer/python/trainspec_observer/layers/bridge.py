"""A buffer on a GPU that two processes share. Through the host, a large model's weights would take many seconds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing import reductions

from ..raw import as_bytes

_BYTES = 128 << 20


def build(device: torch.device) -> tuple[Tensor, Any]:
    """Also gives the handle by which another process opens it."""
    bridge = torch.empty(_BYTES, dtype=torch.uint8, device=device)
    return bridge, reductions.reduce_tensor(bridge)[1]


def opened(handle: Any) -> Tensor:
    return reductions.rebuild_cuda_tensor(*handle)


def loads(bridge: Tensor, tensors: Iterable[Tensor]) -> Iterator[list[tuple[Tensor, Tensor]]]:
    """Each is as much as crosses at once: pieces of the tensors' bytes, with their places on the bridge."""
    load, used = [], 0
    for tensor in tensors:
        rest = as_bytes(tensor)
        while len(rest):
            piece, rest = rest[: len(bridge) - used], rest[len(bridge) - used :]
            load.append((piece, bridge[used : used + len(piece)]))
            if (used := used + len(piece)) == len(bridge):
                yield load
                load, used = [], 0
    if load:
        yield load
