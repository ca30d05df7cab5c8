"""Finds a script's loop over its epochs, and can leave that as a break would."""

from __future__ import annotations

import ast
import contextlib
import inspect
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

from .. import places
from ..experiments import source

_GENERATORS = inspect.CO_GENERATOR | inspect.CO_COROUTINE


@dataclass
class EpochLoop:
    frame_identity: int
    line: int
    # The line of the first statement after it, if its function has one.
    exit_line: int | None
    # How many times it is meant to run, if it goes over a range.
    planned: int | None

    def leave_at_next_turn(self, left: Callable[[], None]) -> None:
        """Python lets a tracer move a frame to another line. A debugger's own tracer is left alone."""
        running = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
        frame = next((each for each in running if id(each) == self.frame_identity), None)
        if frame is None or self.exit_line is None or sys.gettrace() is not None:
            return

        def trace(frame: Any, event: str, _: Any) -> Any:
            if event == "line" and frame.f_lineno != self.line or event == "exception":
                return trace
            sys.settrace(None)
            if event == "line":
                with contextlib.suppress(ValueError):  # the script is then stopped at its next step
                    frame.f_lineno = self.exit_line
                    left()
            return None

        frame.f_trace = trace
        sys.settrace(lambda *_: None)


def around_loader() -> EpochLoop | None:
    """The loop around the user's own for statement that is taking a batch."""
    is_past_batches = False
    for frame, line in traceback.walk_stack(sys._getframe(1)):
        file = frame.f_code.co_filename
        if not places.is_training_code(file) or places.is_installed(file) or frame.f_code.co_flags & _GENERATORS:
            continue
        try:
            path = source.path_to(frame.f_code, line)
        except (LookupError, SyntaxError):
            return None
        if not is_past_batches:
            if not path or not isinstance(path[-1][0][path[-1][1]], ast.For):
                return None
            path, is_past_batches = path[:-1], True
        for depth in reversed(range(len(path))):
            if isinstance(loop := path[depth][0][path[depth][1]], (ast.For, ast.While)):
                return EpochLoop(id(frame), loop.lineno, _line_after(path[: depth + 1]), _planned(loop, frame))
    return None


def _line_after(path: list[tuple[list[ast.stmt], int]]) -> int | None:
    """It may lie beyond the end of an if, but of nothing that has work left to do."""
    for depth in reversed(range(len(path))):
        block, index = path[depth]
        if depth < len(path) - 1 and not isinstance(block[index], ast.If):
            break
        if index + 1 < len(block):
            return block[index + 1].lineno
    return None


def _planned(loop: Any, frame: FrameType) -> int | None:
    for call in ast.walk(getattr(loop, "iter", ast.Pass())):
        is_range = isinstance(call, ast.Call) and getattr(call.func, "id", "") in ("range", "trange")
        bounds = call.args[:2] if is_range else []  # type: ignore[attr-defined]
        if bounds and not any(isinstance(part, ast.Call) for each in bounds for part in ast.walk(each)):
            with contextlib.suppress(Exception):
                code = compile(ast.Expression(bounds[-1]), "", "eval")
                first = bounds[0].value if len(bounds) > 1 and isinstance(bounds[0], ast.Constant) else 0
                return int(eval(code, frame.f_globals, frame.f_locals) - first)  # type: ignore[operator]
    return None
