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
_MIDDLE, _OLD = 1, 2

_realpath = os.path.realpath
_usual_thresholds = gc.get_threshold()


def install() -> None:
    _put_off_collections()
    paths: Any = os.path
    paths.realpath = _quick_realpath


def _put_off_collections() -> None:
    """Looking for garbage among modules is a sixth of their import. The youngest garbage, which is most, still goes."""
    deadline = time.monotonic() + _SECONDS_OF_IMPORTS

    def resume(phase: str, _: Any) -> None:
        if phase == "stop" and time.monotonic() > deadline:
            gc.callbacks.remove(resume)
            _resume_collecting(_MIDDLE)
            _resume_collecting(_OLD)

    gc.set_threshold(_usual_thresholds[0], _NEVER, _NEVER)
    gc.callbacks.append(resume)


@functools.cache
def training_begins() -> None:
    """From here on, garbage may hold large tensors."""
    if not gc.get_freeze_count():
        # This makes all objects old, without a search through them.
        gc.freeze()
        gc.unfreeze()
    _resume_collecting(_MIDDLE)


def _resume_collecting(generation: int) -> None:
    thresholds = list(gc.get_threshold())
    if thresholds[generation] == _NEVER:  # or else the script has set its own
        thresholds[generation] = _usual_thresholds[generation]
        gc.set_threshold(*thresholds)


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
