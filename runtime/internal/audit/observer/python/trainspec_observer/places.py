"""Finds the line of the user's code behind something that happens."""

from __future__ import annotations

import inspect
import linecache
import os
import sys
import traceback
from collections.abc import Iterable
from types import FrameType
from typing import Any, Optional

from .records import SourceLine

Place = Optional[tuple[str, int]]

_OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_PLUMBING = tuple(f"-packages{os.sep}{name}{os.sep}" for name in ("torch", "accelerate"))


def is_installed(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) or f"-packages{os.sep}" in file


def is_library(file: str) -> bool:
    """Whether it is of an installed package that does more than carry tensors about."""
    return f"-packages{os.sep}" in file and not any(part in file for part in _PLUMBING)


def is_training_code(file: str) -> bool:
    """Whether it is the user's own, or of a library that trains for them."""
    return _is_source(file) and not is_ours(file) and (is_library(file) or not is_installed(file))


def _is_source(file: str) -> bool:
    return file.endswith(".py") or file.startswith("<ipython-input-")


def is_ours(file: str) -> bool:
    return file.startswith(_OURS)


def caller() -> Place:
    return innermost_own(traceback.walk_stack(sys._getframe(1)))


def operation() -> Place:
    """The line that asks for an operation on tensors, though it be in a library."""
    stack = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe(1)))
    return next((each for each in stack if is_training_code(each[0])), None)


def is_called_by_library() -> bool:
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return is_installed(next((each for each in files if not is_ours(each) and _PLUMBING[0] not in each), ""))


def innermost_own(frames: Iterable[tuple[FrameType, int]]) -> Place:
    """The first line of the user's own, or else of the library that trains for them."""
    in_library = None
    for frame, line in frames:
        file = frame.f_code.co_filename
        if _is_source(file) and not is_ours(file):
            if not is_installed(file):
                return file, line
            if is_library(file):
                in_library = in_library or (file, line)
    return in_library


def count_frames(file_name: str, function: str) -> int:
    codes = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return sum(code.co_name == function and os.path.basename(code.co_filename) == file_name for code in codes)


def definition(function: Any) -> Place:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or is_ours(code.co_filename):
        return None
    line = code.co_firstlineno
    while linecache.getline(code.co_filename, line).lstrip().startswith("@"):
        line += 1
    return code.co_filename, line


def describe(place: Place) -> SourceLine | None:
    if place is None:
        return None
    file, line = place
    return SourceLine(_cell(file) or os.path.abspath(file), line, linecache.getline(file, line).rstrip()[:240])


def _cell(file: str) -> str:
    """A notebook's cells have made-up file names. IPython knows in which order it ran them."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    counts = getattr(getattr(shell, "compile", None), "_filename_map", {})
    if file not in counts:
        return ""
    return f"cell {counts[file] if hasattr(shell, 'kernel') else list(counts).index(file) + 1}"
