"""Small summaries of large tensors. None of them changes a tensor or draws from the script's random state."""

from __future__ import annotations

import functools
import numbers
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from . import records, request

_INTEGER_OF_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_USUAL_FLOATS = (torch.float32, torch.bfloat16, torch.float16)
_COLUMNS_IN_ROW_DIGEST = 4096


def is_distributed(tensor: Tensor) -> bool:
    return type(tensor).__name__ == "DTensor"


def is_integer(tensor: Tensor) -> bool:
    return tensor.dtype in (torch.int32, torch.int64)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def local(tensor: Tensor) -> Tensor:
    """This rank's elements, dense and real."""
    tensor = tensor.detach()
    if is_distributed(tensor):
        tensor = tensor.to_local()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def is_readable(tensor: Tensor) -> bool:
    """Quantised subclasses, lazy parameters and meta tensors have no plain elements."""
    plain = type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__ or is_distributed(tensor)
    return plain and not (torch.nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.is_quantized)


def address(tensor: Tensor) -> int:
    """Where this rank's elements lie. It is 0 for a tensor that has no plain ones."""
    return int(local(tensor).data_ptr()) if is_readable(tensor) and tensor.layout == torch.strided else 0


def row_shard(tensor: Tensor) -> tuple[int, int] | None:
    """Which of how many parts this rank holds, if the tensor is split by rows alone, as FSDP2 splits it."""
    if not is_distributed(tensor):
        return None
    split = [axis for axis, placement in enumerate(tensor.placements) if not placement.is_replicate()]
    if len(split) != 1 or type(tensor.placements[split[0]]).__name__ != "Shard" or tensor.placements[split[0]].dim:
        return None
    return tensor.device_mesh.get_local_rank(split[0]), tensor.device_mesh.size(split[0])


@functools.cache
def _positions(size: int, device: torch.device) -> Tensor:
    chosen = random.Random(size).sample(range(size), min(size, request.SAMPLE_SIZE))
    return torch.tensor(sorted(chosen), dtype=torch.int64, device=device)


def _positions_in_shard(tensor: Tensor, part: int, parts: int) -> tuple[Tensor, Tensor]:
    rows = tensor.shape[0]
    start = part * -(-rows // parts) * (tensor.numel() // max(rows, 1))
    positions = _positions(tensor.numel(), tensor.device) - start
    return positions, (positions >= 0) & (positions < local(tensor).numel())


def _is_plain(tensor: Tensor) -> bool:
    """Most are, and each step measures thousands, so these are spared every operation that they do not need."""
    return (
        type(tensor) in (Tensor, torch.nn.Parameter)
        and tensor.dtype in _USUAL_FLOATS
        and tensor.layout == torch.strided
    )


def sample(tensor: Tensor) -> Tensor:
    """The elements at places that depend on the size alone. Those in another rank's shard are 0."""
    if _is_plain(tensor):
        taken = (tensor.detach() if torch.is_grad_enabled() else tensor).take(_positions(tensor.numel(), tensor.device))
        return taken if tensor.dtype == torch.float32 else taken.float()
    elements, shard = local(tensor), row_shard(tensor)
    if shard is None:
        return _take(elements, _positions(elements.numel(), elements.device))
    positions, held = _positions_in_shard(tensor, *shard)
    values = torch.zeros(len(positions), dtype=torch.float32, device=elements.device)
    values[held] = _take(elements, positions[held])
    return values


def _take(elements: Tensor, positions: Tensor) -> Tensor:
    return elements.reshape(-1).index_select(0, positions).float()


def describe_shard(tensor: Tensor) -> records.Shard | None:
    shard = row_shard(tensor)
    if shard is None:
        return None
    positions, held = _positions_in_shard(tensor, *shard)
    start = int((positions < 0).sum())
    return records.Shard(shard[1], start, start + int(held.sum()))


def number(value: Any) -> float | None:
    if isinstance(value, numbers.Real) or isinstance(value, Tensor) and value.numel() == 1:
        return float(value)
    return None


def norm(tensor: Tensor | None) -> Any:
    """A tensor of one number, or None for None."""
    if tensor is None:
        return None
    if tensor.is_cuda and _is_plain(tensor):  # a GPU adds up in a tree, which keeps the digits
        return torch.linalg.vector_norm(tensor.detach(), dtype=torch.float32)
    elements = local(tensor)
    wide = torch.promote_types(elements.dtype, torch.float32)
    # Row by row, because one fp32 sum over millions of elements loses digits.
    rows = elements.flatten(1) if elements.dim() > 1 else elements.reshape(1, -1)
    return torch.linalg.vector_norm(torch.linalg.vector_norm(rows, dim=1, dtype=wide))


def norms(of: Sequence[Tensor | None]) -> list[Any]:
    """As norm does for each, but in one call where a GPU can."""
    present = [each for each in of if each is not None]
    if not present or not all(each.is_cuda and each.dtype == torch.float32 and _is_plain(each) for each in present):
        return list(map(norm, of))
    with torch.no_grad():
        found = iter(torch._foreach_norm(present))
    return [None if each is None else next(found) for each in of]


def numbers_of(values: Sequence[Any]) -> list[float | None]:
    """As number does for each, but with one wait for a GPU."""
    if values and all(type(each) is Tensor and each.dim() == 0 and each.device == values[0].device for each in values):
        return list(map(float, torch.stack(list(values)).tolist()))
    return list(map(number, values))


def noise_like(shaped: Iterable[Tensor]) -> Iterator[Tensor]:
    """The same normal numbers on any device, drawn without touching the script's random state."""
    generator = torch.Generator().manual_seed(0)
    return (torch.randn(each.shape, generator=generator, device="cpu").to(each) for each in shaped)


def altered(tensor: Tensor) -> Tensor:
    """Other values that a model can take. A lower id is in any table, 1 stands in for 0, and -100 stays."""
    if tensor.dtype == torch.bool:
        return ~tensor
    return (
        tensor + next(noise_like([tensor]))
        if tensor.is_floating_point()
        else (tensor - 1).abs().where(tensor >= 0, tensor)
    )


def digest(tensor: Tensor) -> Tensor:
    """The sum of the tensor's bytes as 64-bit words."""
    if (
        _is_plain(tensor)
        and tensor.is_contiguous()
        and tensor.storage_offset() == 0
        and tensor.nbytes % 8 == 0 < tensor.nbytes
    ):
        return tensor.view(-1).view(torch.int64).sum()
    raw = local(tensor).reshape(-1).contiguous().view(torch.uint8)
    if raw.storage_offset() % 8 or len(raw) % 8 or len(raw) == 0:
        raw = torch.cat([raw, raw.new_zeros(8 - len(raw) % 8)])
    return raw.view(torch.int64).sum()


def row_digests(tensor: Tensor) -> Tensor:
    """One number for each row, which does not depend on the other rows."""
    rows = local(tensor).reshape(len(tensor), -1)
    rows = rows[:, :: max(1, rows.shape[1] // _COLUMNS_IN_ROW_DIGEST) | 1].contiguous()
    words = rows.view(_INTEGER_OF_SIZE[rows.element_size()]).long()
    columns = torch.arange(1, words.shape[1] + 1, dtype=torch.int64, device=words.device)
    return (words * (columns * columns * 0x1E3779B97F4A7C15 + columns | 1)).sum(1)


def within(value: Any, depth: int = 3) -> list[Tensor]:
    """The tensors in a call's arguments or its output."""
    if isinstance(value, Tensor):
        return [] if value.is_nested else [value]
    if depth == 0:
        return []
    if isinstance(value, Mapping):
        value = list(value.values())
    elif hasattr(type(value), "__dataclass_fields__"):
        value = [getattr(value, name, None) for name in value.__dataclass_fields__]
    if not isinstance(value, (list, tuple)):
        return []
    return [tensor for each in value for tensor in within(each, depth - 1)]
