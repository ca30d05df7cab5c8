"""Speeds up Python's imports, which wins back the time that protecting files costs."""

from __future__ import annotations

import functools
import gc
import os
import time
from typing import Any

from . import places

_SECONDS_OF_IMPORTS = 30
_NEVER = 1 << 30

_realpath = os.path.realpath


def install() -> None:
    _put_off_full_collections()
    paths: Any = os.path
    paths.realpath = _quick_realpath


def _put_off_full_collections() -> None:
    """Each goes through all that has been imported, and together they take a sixth of the time."""
    deadline = time.monotonic() + _SECONDS_OF_IMPORTS
    young, middle, old = gc.get_threshold()

    def resume(phase: str, _: Any) -> None:
        if phase == "stop" and time.monotonic() > deadline:
            gc.callbacks.remove(resume)
            if gc.get_threshold()[2] == _NEVER:  # or else the script has set its own
                gc.set_threshold(*gc.get_threshold()[:2], old)

    gc.set_threshold(young, middle, _NEVER)
    gc.callbacks.append(resume)


@functools.wraps(_realpath)
def _quick_realpath(filename: Any, **options: Any) -> Any:
    """inspect resolves the file of every module, one folder at a time. That is half of PyTorch's looks at files."""
    is_module = isinstance(filename, str) and filename.endswith(".py") and places.is_installed(filename)
    if options or not is_module or not os.path.isabs(filename) or os.path.islink(filename):
        return _realpath(filename, **options)
    folder, name = os.path.split(filename)
    return os.path.join(_real_folder(folder), name)


@functools.cache
def _real_folder(folder: str) -> str:
    parent, name = os.path.split(folder)
    if name in ("", ".", "..") or os.path.islink(folder):
        return _realpath(folder)
    return os.path.join(_real_folder(parent), name)
