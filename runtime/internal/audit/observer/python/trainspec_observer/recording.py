"""Writes this process's recording: one record of JSON on each line."""

from __future__ import annotations

import array
import base64
import json
import math
import os
import time
from typing import Any

from . import records, request

_path = ""


def write(record: Any) -> None:
    """Takes one of records.KINDS."""
    line = json.dumps({records.KINDS[type(record)]: _plain(record)}, separators=(",", ":"))
    with open(_path or begin(), "a", encoding="ascii") as file:
        file.write(line + "\n")


def begin() -> str:
    global _path
    _path = os.path.join(request.DIRECTORY, f"{time.time_ns()}-{os.getpid()}.jsonl")
    write(records.Header(request.FORMAT_VERSION, os.getpid()))
    return _path


def start_anew() -> None:
    """Gives a forked child a file of its own, if it ever writes."""
    global _path
    _path = ""


def _plain(value: Any) -> Any:
    """A float tensor becomes little-endian fp32 in base64, and a float that JSON lacks becomes a string."""
    if type(value).__module__ == records.__name__:
        return _plain(vars(value))
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(each) for each in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if not hasattr(value, "tolist"):
        return value
    if value.ndim == 0:
        return _plain(value.item())
    values = value.flatten().tolist()
    return _plain(array.array("f", values).tobytes()) if value.is_floating_point() else values
