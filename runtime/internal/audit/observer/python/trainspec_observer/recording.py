"""Writes this process's recording: one record of JSON on each line."""

from __future__ import annotations

import array
import base64
import contextlib
import json
import math
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

from . import records, request

# A window that grows beyond this is dropped.
_MOST_BYTES_IN_MEMORY = 256 << 20

_path = ""
_in_memory: Lines | None = None
_of_thread = threading.local()


class Lines:
    """A recording that is kept in memory, as a real run's windows are until they end."""

    def __init__(self, window: records.Window) -> None:
        self.all: list[str] = []
        self._kinds: set[type] = set()
        self._bytes = 0
        self.add(records.Header(request.FORMAT_VERSION, os.getpid()))
        self.add(window)

    @property
    def is_whole(self) -> bool:
        return self._bytes <= _MOST_BYTES_IN_MEMORY

    def add(self, record: Any) -> None:
        if self.is_whole:
            self.all.append(line := _line(record))
            self._bytes += len(line)
            self._kinds.add(type(record))

    def has(self, kind: type) -> bool:
        return kind in self._kinds


def write(record: Any) -> None:
    """Takes one of records.KINDS."""
    if not request.EVERY:
        with open(_path or begin(), "a", encoding="ascii") as file:
            file.write(_line(record))
    elif lines := getattr(_of_thread, "lines", None) or _in_memory:
        lines.add(record)


def keep_in_memory(lines: Lines | None) -> None:
    global _in_memory
    _in_memory = lines


@contextlib.contextmanager
def aside(lines: Lines) -> Iterator[None]:
    """Takes what this thread writes meanwhile."""
    _of_thread.lines = lines
    try:
        yield
    finally:
        _of_thread.lines = None


def _line(record: Any) -> str:
    return json.dumps({records.KINDS[type(record)]: _plain(record)}, separators=(",", ":")) + "\n"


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
