"""Speeds up Python's imports, which wins back the time that protecting files costs."""

from __future__ import annotations

import csv
import functools
import gc
import inspect
import sys
import time
from types import SimpleNamespace
from typing import Any

from .importing import after_import

_SECONDS_OF_IMPORTS = 30
_NEVER = 1 << 30
_MIDDLE, _OLD = 1, 2

_getmodule = inspect.getmodule
_usual_thresholds = gc.get_threshold()


def install() -> None:
    _put_off_collections()
    patched: Any = inspect
    patched.getmodule = _quick_getmodule
    after_import("importlib.metadata", _list_packages_quickly)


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


@functools.wraps(_getmodule)
def _quick_getmodule(object: Any, _filename: str | None = None) -> Any:
    """inspect finds a frame's module by resolving every module's file. That is half of PyTorch's looks at files."""
    if inspect.isframe(object):
        module = sys.modules.get(object.f_globals.get("__name__", ""))
        if getattr(module, "__dict__", {}).get("__file__") == object.f_code.co_filename:
            return module
    return _getmodule(object, _filename)


def _list_packages_quickly(metadata: Any) -> None:
    """transformers asks what is installed, for which Python looks at every file. One of each kind will do."""
    if (infer := getattr(metadata, "_top_level_inferred", None)) is None:
        return

    @functools.wraps(infer)
    def from_few_files(distribution: Any) -> Any:
        files: dict[tuple[str, str], Any] = {}
        for name, *_ in filter(None, csv.reader((distribution.read_text("RECORD") or "").splitlines())):
            kind = name.partition("/")[0], name.rpartition(".")[2]
            if kind not in files and distribution.locate_file(name).exists():
                files[kind] = metadata.PackagePath(name)
        return infer(SimpleNamespace(files=list(files.values())) if files else distribution)

    metadata._top_level_inferred = from_few_files
