"""Shrinks tensors to a size at which two trainers' can be compared. Go's package sketch is the other half."""

from __future__ import annotations

import ctypes
import json
import struct
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

SIZE = 16381
_TYPES = {torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16", torch.float64: "F64"}


def fold(tensor: Tensor) -> Tensor:
    """Adds up the elements that lie SIZE apart, so that each one counts."""
    flat = tensor.detach().reshape(-1)
    if len(flat) <= SIZE:
        return flat.to("cpu", torch.float32, copy=True)
    whole = len(flat) // SIZE * SIZE
    folded = flat[:whole].view(-1, SIZE).sum(0, dtype=torch.float32)
    folded[: len(flat) - whole] += flat[whole:]
    return folded.cpu()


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


def write(path: str, tensors: Mapping[str, Tensor]) -> None:
    """Writes safetensors, a package that the script may not have."""
    header, end = {}, 0
    # The widest come first, so that each is aligned.
    ordered = sorted(tensors.items(), key=lambda each: -each[1].element_size())
    for name, tensor in ordered:
        start, end = end, end + tensor.numel() * tensor.element_size()
        header[name] = {"dtype": _TYPES[tensor.dtype], "shape": list(tensor.shape), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for _, tensor in ordered:
            dense = tensor.detach().cpu().contiguous()
            file.write((ctypes.c_char * (dense.numel() * dense.element_size())).from_address(dense.data_ptr()))
