"""Writes this process's recording: one record of JSON on each line."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

from . import encoding, records, request

# A window that grows beyond this is dropped.
_MOST_BYTES_IN_MEMORY = 256 << 20

_path = ""
_in_memory: Lines | None = None


class _OfThread(threading.local):
    def __init__(self) -> None:
        self.waiting: list[str] = []
        self.lines: Lines | None = None


_of_thread = _OfThread()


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
            self.all.append(line := encoding.line(record))
            self._bytes += len(line)
            self._kinds.add(type(record))

    def has(self, kind: type) -> bool:
        return kind in self._kinds


def write(record: Any, with_next: bool = False) -> None:
    """Takes one of records.KINDS. with_next spares the sandbox a look at the file, where another record will follow."""
    if not request.EVERY:
        path, line = _path or begin(), encoding.line(record)
        if with_next:
            return _of_thread.waiting.append(line)
        with open(path, "ab") as file:
            file.write("".join([*_of_thread.waiting, line]).encode("ascii"))
        _of_thread.waiting.clear()
    elif lines := _of_thread.lines or _in_memory:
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


def begin() -> str:
    global _path
    _path = os.path.join(request.DIRECTORY, f"{time.time_ns()}-{os.getpid()}.jsonl")
    write(records.Header(request.FORMAT_VERSION, os.getpid()))
    return _path


def start_anew() -> None:
    """Gives a forked child a file of its own, if it ever writes."""
    global _path
    _path, _of_thread.waiting = "", []
