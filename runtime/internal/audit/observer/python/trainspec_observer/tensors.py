"""Small summaries of large tensors. None of them changes a tensor or draws from the script's random state."""

from __future__ import annotations

import functools
import numbers
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from . import records, request
from .sharding import parts
from .sharding.parts import Part

_INTEGER_OF_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
PLAIN_TYPES = (Tensor, torch.nn.Parameter)
USUAL_FLOATS = (torch.float32, torch.bfloat16, torch.float16)
_COLUMNS_IN_ROW_DIGEST = 4096


def is_distributed(tensor: Tensor | Part) -> bool:
    return type(tensor).__name__ == "DTensor"


def is_integer(tensor: Tensor) -> bool:
    return tensor.dtype in (torch.int32, torch.int64)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def local(of: Tensor | Part) -> Tensor:
    """This rank's elements, dense and real."""
    tensor = (of.elements if isinstance(of, Part) else of).detach()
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


@functools.cache
def positions(size: int, device: torch.device) -> Tensor:
    """Where a sample is taken."""
    chosen = random.Random(size).sample(range(size), min(size, request.SAMPLE_SIZE))
    return torch.tensor(sorted(chosen), dtype=torch.int64, device=device)


@functools.cache
def _positions_in(part: parts.Stretch | parts.Block, device: torch.device) -> tuple[Tensor, Tensor]:
    """The places in a sample that a part holds, and their positions in it."""
    held, own = part.locate(positions(part.size, torch.device("cpu")))
    return held.nonzero()[:, 0].to(device), own.to(device)


def _where(tensor: Tensor | Part) -> parts.Stretch | parts.Block | None:
    return tensor.where if isinstance(tensor, Part) else parts.block_of(tensor) if is_distributed(tensor) else None


def _as_in_a_mean(tensor: Tensor | Part, measured: Tensor) -> Tensor:
    """A DTensor that is yet to be summed is scaled, so that the mean over its ranks is right, as it is for replicas."""
    return measured * parts.summands(tensor) if is_distributed(tensor) else measured


def is_plain(tensor: Any) -> bool:
    """Most are, and each step measures thousands, so these are spared every operation that they do not need."""
    return type(tensor) in PLAIN_TYPES and tensor.dtype in USUAL_FLOATS and tensor.layout is torch.strided


def sample(tensor: Tensor | Part) -> Tensor:
    """The elements at places that depend on the size alone. Those in another rank's part are 0."""
    if is_plain(tensor):
        plain: Any = tensor
        taken = (plain.detach() if torch.is_grad_enabled() else plain).take(positions(plain.numel(), plain.device))
        return taken if plain.dtype == torch.float32 else taken.float()
    elements, part = local(tensor), _where(tensor)
    if part is None:
        return _take(elements, positions(elements.numel(), elements.device))
    held, own = _positions_in(part, elements.device)
    values = torch.zeros(min(part.size, request.SAMPLE_SIZE), dtype=torch.float32, device=elements.device)
    return _as_in_a_mean(tensor, values.index_copy_(0, held, _take(elements, own)))


def _take(elements: Tensor, places: Tensor) -> Tensor:
    return elements.reshape(-1).index_select(0, places).float()


def describe_shard(tensor: Tensor | Part) -> records.Shard | None:
    part = _where(tensor)
    if part is None or isinstance(part, parts.Block) and not part.cuts:
        return None
    return records.Shard(part.number, _positions_in(part, torch.device("cpu"))[0])


def number(value: Any) -> float | None:
    if isinstance(value, numbers.Real) or isinstance(value, Tensor) and value.numel() == 1:
        return float(value)
    return None


def norm(tensor: Any) -> Any:
    """A tensor of one number, or None for None."""
    if tensor is None:
        return None
    if is_plain(tensor) and tensor.is_cuda:  # a GPU adds up in a tree, which keeps the digits
        return torch.linalg.vector_norm(tensor.detach(), dtype=torch.float32)
    elements = local(tensor)
    wide = torch.promote_types(elements.dtype, torch.float32)
    # Row by row, because one fp32 sum over millions of elements loses digits.
    rows = elements.flatten(1) if elements.dim() > 1 else elements.reshape(1, -1)
    return _as_in_a_mean(tensor, torch.linalg.vector_norm(torch.linalg.vector_norm(rows, dim=1, dtype=wide)))


def joined(vectors: list[Tensor], join: Callable[[list[Tensor]], Tensor] = torch.cat) -> Tensor:
    if len({each.device for each in vectors}) > 1:
        vectors = [each.cpu() for each in vectors]
    return join(vectors) if vectors else torch.zeros(0, device="cpu")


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


def digest(tensor: Any) -> Tensor:
    """The sum of the tensor's bytes as 64-bit words."""
    if (
        is_plain(tensor)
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


def largest_change(old: Tensor, new: Tensor) -> float:
    """The largest relative change of any row. Masked logits are left out."""
    old, new = (each.nan_to_num(torch.nan, 0, 0) for each in (old, new))
    return float(((new - old).norm(dim=1) / old.norm(dim=1).clamp(min=1e-30)).max())
