"""Writes this process's recording: one JSON object on each line. Go's package recording reads it."""

from __future__ import annotations

import array
import base64
import json
import math
import os
import time
from typing import Any

from . import request

Record = dict[str, Any]

_path = ""


def write(kind: str, record: Record) -> None:
    global _path
    if not _path:
        _path = os.path.join(request.DIRECTORY, f"{time.time_ns()}-{os.getpid()}.jsonl")
        write("process", {"format_version": request.FORMAT_VERSION, "pid": os.getpid()})
    with open(_path, "a", encoding="ascii") as file:
        file.write(json.dumps({kind: _plain(record)}, separators=(",", ":")) + "\n")


def start_anew() -> None:
    """Gives a forked child a file of its own."""
    global _path
    _path = ""


def _plain(value: Any) -> Any:
    """A float tensor becomes little-endian fp32 in base64, and a float that JSON lacks becomes a string."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items() if each is not None}
    if isinstance(value, (list, tuple)):
        return [_plain(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if not hasattr(value, "tolist"):
        return value
    if value.ndim == 0:
        return _plain(value.item())
    values = value.flatten().tolist()
    if value.is_floating_point():
        return base64.b64encode(array.array("f", values).tobytes()).decode()
    return values
