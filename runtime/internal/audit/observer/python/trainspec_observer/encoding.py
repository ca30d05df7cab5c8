"""Turns a record into a line of JSON."""

from __future__ import annotations

import base64
import collections
import ctypes
import itertools
import json
import math
import sys
from typing import Any

from . import records


def line(record: Any) -> str:
    pending: dict[Any, list[_Pending]] = collections.defaultdict(list)
    plain = _plain(record, pending)
    for alike in pending.values():
        _fetch(alike)
    return json.dumps({records.KINDS[type(record)]: plain}, separators=(",", ":"), default=_value_of) + "\n"


class _Pending:
    """Stands for a tensor. Those of a record are fetched together, since each fetch waits for the device."""

    __slots__ = ("tensor", "value")

    def __init__(self, tensor: Any) -> None:
        self.tensor: Any = tensor
        self.value: Any = None


def _value_of(pending: Any) -> Any:
    return pending.value


def _fetch(alike: list[_Pending]) -> None:
    """A float tensor becomes little-endian fp32 in base64."""
    torch, tensors = sys.modules["torch"], [each.tensor for each in alike]
    if tensors[0].ndim == 0:
        values = [_plain(each, {}) for each in torch.stack(tensors).tolist()]
    else:
        joined = torch.cat([each if each.ndim == 1 else each.flatten() for each in tensors]).detach()
        ends = list(itertools.accumulate((each.numel() for each in tensors), initial=0))
        if joined.is_floating_point():
            joined = joined.float().cpu()
            raw = ctypes.string_at(joined.data_ptr(), 4 * ends[-1])
            values = [base64.b64encode(raw[4 * start : 4 * end]).decode() for start, end in zip(ends, ends[1:])]
        else:
            numbers = joined.tolist()
            values = [numbers[start:end] for start, end in zip(ends, ends[1:])]
    for each, value in zip(alike, values):
        each.value = value


def _plain(value: Any, pending: dict[Any, list[_Pending]]) -> Any:
    """A float that JSON lacks becomes a string."""
    if value is None or type(value) in (int, str, bool):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if type(value).__module__ == records.__name__:
        value = vars(value)
    if isinstance(value, dict):
        return {key: _plain(each, pending) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [each if type(each) is int else _plain(each, pending) for each in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if not hasattr(value, "is_floating_point"):
        return _plain(value.tolist(), pending) if hasattr(value, "tolist") else value
    pending[type(value), value.device, value.dtype, value.ndim == 0].append(standing := _Pending(value))
    return standing
