"""Shrinks tensors to a size at which two trainers' can be compared. Go's package sketch is the other half."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator, Mapping
from typing import TypeVar

import torch
from torch import Tensor

from .raw import as_bytes, memory_of

K = TypeVar("K")

SIZE = 16381
_BYTES_FETCHED_AT_ONCE = 32 << 20
_TYPES = {torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16", torch.float64: "F64"}


def fold(tensor: Tensor) -> Tensor:
    """Adds up the elements that lie SIZE apart, so that each one counts. The result stays on their device."""
    flat = tensor.detach().reshape(-1)
    if len(flat) <= SIZE:
        return flat.to(torch.float32, copy=True)
    whole = len(flat) // SIZE * SIZE
    folded = flat[:whole].view(-1, SIZE).sum(0, dtype=torch.float32)
    folded[: len(flat) - whole] += flat[whole:]
    return folded


def fetched(folded: Mapping[K, Tensor]) -> dict[K, Tensor]:
    """Brings them to the CPU together, since each fetch waits for the device."""
    if not (parts := list(folded.values())):
        return {}
    together = torch.cat([each.to(parts[-1].device) for each in parts]).cpu()
    return dict(zip(folded, together.split([len(each) for each in parts])))


def sample(tensor: Tensor) -> Tensor:
    flat = tensor.detach().reshape(-1)
    return flat[:: -(-len(flat) // SIZE) | 1].to("cpu", torch.float32, copy=True)


def unfused(name: str, tensor: Tensor) -> Iterator[tuple[str, Tensor]]:
    """transformers 5 keeps the experts' gates and their up projections in one tensor."""
    if name.endswith("experts.gate_up_proj"):
        for part, half in zip(("gate_proj", "up_proj"), tensor.chunk(2, 1)):
            yield name.replace("gate_up_proj", part), half
    else:
        yield name, tensor


def write(path: str, named: Mapping[str, Tensor]) -> None:
    """Writes safetensors, a package that the script may not have."""
    header, end = {}, 0
    # The widest come first, so that each is aligned.
    ordered = sorted(named.items(), key=lambda each: -each[1].element_size())
    for name, tensor in ordered:
        start, end = end, end + tensor.numel() * tensor.element_size()
        header[name] = {"dtype": _TYPES[tensor.dtype], "shape": list(tensor.shape), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for piece in _on_the_cpu([tensor for _, tensor in ordered]):
            file.write(memory_of(piece))


def _on_the_cpu(all_tensors: list[Tensor]) -> Iterator[Tensor]:
    """Gives their bytes in pieces. One pinned buffer is many times quicker than fresh memory for each."""
    is_pinned = any(each.is_cuda for each in all_tensors)
    buffer = torch.empty(_BYTES_FETCHED_AT_ONCE, dtype=torch.uint8, device="cpu", pin_memory=is_pinned)
    for tensor in all_tensors:
        for piece in as_bytes(tensor).split(len(buffer)):
            yield piece if piece.is_cpu else buffer[: len(piece)].copy_(piece)
