"""Keeps a failure of ours from reaching a real run, which then goes on unwatched."""

from __future__ import annotations

import contextlib
import os
import signal
import traceback
from collections.abc import Callable
from typing import Any

from . import store

has_given_up = False


def give_up(reason: str) -> None:
    global has_given_up
    if not has_given_up:
        has_given_up = True
        with contextlib.suppress(OSError):
            store.write(f"{os.getpid()}.failure", reason)


def is_from_signal(error: BaseException) -> bool:
    """A handler of the script's may raise in the middle of our code."""
    handlers = map(signal.getsignal, signal.valid_signals())
    codes = {getattr(getattr(each, "func", each), "__code__", None) for each in handlers}
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


def call(wrapper: Callable[..., Any], original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Whatever the wrapper does, the original is called once, and the script gets its result or its exception."""
    if has_given_up:
        return original(*args, **kwargs)
    results: list[Any] = []
    errors: list[Exception] = []

    def run(*own_args: Any, **own_kwargs: Any) -> Any:
        try:
            results.append(original(*own_args, **own_kwargs))
        except Exception as error:
            errors.append(error)
            raise
        return results[0]

    try:
        result = wrapper(run, *args, **kwargs)
        if not has_given_up:
            return result
    except Exception as error:
        if any(error is each for each in errors) or is_from_signal(error):
            errors.clear()  # or its traceback would keep the script's tensors alive, in a cycle
            raise
        give_up(traceback.format_exc())
    if errors:
        raise errors.pop()
    return results[0] if results else original(*args, **kwargs)
