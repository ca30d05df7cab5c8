"""Finds a script's loop over its epochs, and can leave that as a break would."""

from __future__ import annotations

import ast
import collections
import contextlib
import dis
import inspect
import itertools
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

from .. import places
from ..experiments import source

_GENERATORS = inspect.CO_GENERATOR | inspect.CO_COROUTINE
_Path = list[tuple[list[ast.stmt], int]]


@dataclass
class EpochLoop:
    frame_identity: int
    line: int
    # The lines to jump to, which end with the first statement after it. It is empty if there is no safe way out.
    way_out: list[int]
    # How many times it is meant to run, if it goes over a range.
    planned: int | None

    def leave_at_next_turn(self, left: Callable[[], None]) -> None:
        """Python lets a tracer move a frame to another line. A debugger's own tracer is left alone."""
        running = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
        frame = next((each for each in running if id(each) == self.frame_identity), None)
        if frame is None or not self.way_out or sys.gettrace() is not None:
            return

        def trace(frame: Any, event: str, _: Any) -> Any:
            if event == "line" and frame.f_lineno != self.line or event == "exception":
                return trace
            sys.settrace(None)
            if event == "line":
                with contextlib.suppress(ValueError):  # the script is then stopped at its next step
                    for line in self.way_out:
                        frame.f_lineno = line
                    left()
            return None

        frame.f_trace = trace
        sys.settrace(lambda *_: None)


def _own_statements() -> Iterator[tuple[FrameType, _Path]]:
    """The user's running functions, innermost first, each with the statements that hold its line."""
    for frame, line in traceback.walk_stack(sys._getframe(1)):
        if places.is_training_code(file := frame.f_code.co_filename) and not places.is_installed(file):
            try:
                yield frame, source.path_to(frame.f_code, line)
            except (LookupError, SyntaxError):
                return


def expects_an_end() -> bool:
    """A script that takes its batches with a bare next() counts on there being enough."""
    for _, path in itertools.islice(_own_statements(), 1):
        statements = [block[index] for block, index in path]
        if statements and not any(isinstance(each, (ast.Try, ast.With)) and _catches(each) for each in statements):
            calls = [] if hasattr(statements[-1], "body") else ast.walk(statements[-1])
            return not any(
                getattr(getattr(c, "func", c), "id", "") == "next" and len(getattr(c, "args", [])) == 1 for c in calls
            )
    return True


def _catches(statement: ast.Try | ast.With) -> bool:
    return bool(statement.handlers) if isinstance(statement, ast.Try) else "suppress" in ast.dump(statement.items[0])


def around_loader() -> EpochLoop | None:
    """The loop around the user's own for statement that is taking a batch."""
    is_past_batches = False
    for frame, path in _own_statements():
        if frame.f_code.co_flags & _GENERATORS:
            continue
        if not is_past_batches:
            if not path or not isinstance(path[-1][0][path[-1][1]], ast.For):
                return None
            path, is_past_batches = path[:-1], True
        for depth in reversed(range(len(path))):
            if isinstance(loop := path[depth][0][path[depth][1]], (ast.For, ast.While)):
                way_out = _way_out(path[: depth + 1], frame.f_code)
                return EpochLoop(id(frame), loop.lineno, way_out, _planned(loop, frame))
    return None


def _way_out(path: _Path, code: CodeType) -> list[int]:
    """It may lead beyond the end of an if, but of nothing that has work left to do."""
    for depth in reversed(range(len(path))):
        block, index = path[depth]
        if depth < len(path) - 1 and not isinstance(block[index], ast.If):
            break
        if index + 1 < len(block):
            # Where a line's code lies in several places, as a with's does, Python may jump into the middle of it, and
            # take the loop's iterator for an operand. A first jump, to a line that is in one piece, drops the iterator.
            pieces = collections.Counter(line for _, line in dis.findlinestarts(code))
            simple = [each.lineno for each in block if each.lineno == each.end_lineno and pieces[each.lineno] == 1]
            return simple[:1] and [simple[0], block[index + 1].lineno]
    return []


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
