"""Measures many tensors in few operations, since each operation costs more than a small tensor's elements do."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from . import tensors

# Tensors up to this size are quicker to copy than to measure one by one.
_MOST_ELEMENTS_ON_CPU, _MOST_ELEMENTS_ON_GPU = 1 << 14, 1 << 18
_MOST_ELEMENTS_COPIED_AT_ONCE = 1 << 22
_KIND = operator.attrgetter("shape", "dtype", "device", "layout")


def _as_rows(of: Sequence[Any]) -> tuple[Iterator[tuple[list[int], Tensor]], list[int]]:
    """Small tensors of one shape become the rows of a matrix, which comes with their places in the list.

    It also gives the places of all others, but for None.
    """
    groups, rest = _grouped(tuple([_KIND(each) if type(each) in tensors.PLAIN_TYPES else None for each in of]))
    matrices = ((places, torch.cat([of[i] for i in places]).reshape(len(places), -1)) for places in groups)
    return matrices, [i for i in rest if of[i] is not None]


@functools.lru_cache(maxsize=64)
def _grouped(kinds: tuple[Any, ...]) -> tuple[list[list[int]], list[int]]:
    """Every pass has the same kinds."""
    alike: dict[Any, list[int]] = collections.defaultdict(list)
    for place, kind in enumerate(kinds):
        alike[kind].append(place)
    groups, rest = [], alike.pop(None, [])
    for (shape, dtype, device, layout), places in alike.items():
        most = _MOST_ELEMENTS_ON_CPU if device.type == "cpu" else _MOST_ELEMENTS_ON_GPU
        is_plain = dtype in tensors.USUAL_FLOATS and layout is torch.strided
        if len(places) > 1 and shape and 0 < shape.numel() <= most and is_plain:
            count = _MOST_ELEMENTS_COPIED_AT_ONCE // shape.numel()
            groups += [places[start : start + count] for start in range(0, len(places), count)]
        else:
            rest += places
    return groups, sorted(rest)


@torch.no_grad()
def sample_rows(of: Sequence[Any]) -> list[tuple[list[int], Tensor]]:
    """Matrices whose rows are what tensors.sample gives, each with its rows' places in the list."""
    matrices, rest = _as_rows(of)
    found = [(at, rows.index_select(1, tensors.positions(rows.shape[1], rows.device)).float()) for at, rows in matrices]
    return found + [([i], tensors.sample(of[i])[None]) for i in rest]


def samples(of: Sequence[Any]) -> list[Any]:
    """As tensors.sample does for each. None gives None."""
    found = {place: row for places, rows in sample_rows(of) for place, row in zip(places, rows.unbind())}
    return list(map(found.get, range(len(of))))


@torch.no_grad()
def norms(of: Sequence[Any]) -> Tensor:
    """A vector of what tensors.norm gives for each. None gives 0."""
    order, parts = [], []
    matrices, rest = _as_rows(of)
    for places, rows in matrices:
        order += places
        parts.append(torch.linalg.vector_norm(rows, dim=1, dtype=torch.float32))
    if fused := [i for i in rest if tensors.is_plain(of[i]) and of[i].is_cuda and of[i].dtype is torch.float32]:
        parts.append(tensors.joined(list(torch._foreach_norm([of[i] for i in fused])), torch.stack))
    if alone := sorted(set(rest).difference(fused)):
        parts.append(tensors.joined([tensors.norm(of[i]) for i in alone], torch.stack))
    measured = tensors.joined(parts)
    return measured.new_zeros(len(of)).index_copy_(0, _index((*order, *fused, *alone), measured.device), measured)


def norms_or_none(of: Sequence[Any]) -> list[Any]:
    return [None if each is None else norm for each, norm in zip(of, norms(of).unbind())]


def chosen(vector: Tensor, places: Sequence[int]) -> Tensor:
    """A place beyond its end gives 0."""
    padded = torch.nn.functional.pad(vector, (0, max(0, max(places, default=0) + 1 - len(vector))))
    return padded.index_select(0, _index(tuple(places), vector.device))


@functools.lru_cache(maxsize=16)
def _index(places: tuple[int, ...], device: torch.device) -> Tensor:
    """Every pass asks for the same, and sending it to a GPU would wait for that."""
    return torch.tensor(places, dtype=torch.int64, device=device)


def numbers(values: Sequence[Any]) -> list[float | None]:
    """As tensors.number does for each, but with one wait for a GPU."""
    if values and all(type(each) is Tensor and each.dim() == 0 and each.device == values[0].device for each in values):
        return list(map(float, torch.stack(list(values)).tolist()))
    return list(map(tensors.number, values))
