"""Ends a run in which the judge has found an error, in the way that gives it the best chance to save."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from .. import heap, request
from . import store


class Ending:
    def __init__(self) -> None:
        # The step after which to end, which is the same for all ranks, and whether they will all hear of it.
        self._last_step: int | None = None
        self._is_for_all = False
        self._has_asked_to_save = self._has_ended = False

    def look_for_request(self, steps: int, is_alone: bool) -> None:
        """Ranks pass over a request that comes too late. The judge then names a later step."""
        if self._last_step is None:
            with contextlib.suppress(OSError, ValueError), open(os.path.join(request.DIRECTORY, "stop")) as file:
                step, ranks = file.read().split()
                self._is_for_all = ranks == "all"
                self._last_step = steps if is_alone else int(step) if int(step) > steps else None

    def step_begins(self, steps: int) -> None:
        """Comes between two steps, so that whatever the script then saves is whole."""
        if self._last_step is None or steps < self._last_step or self._has_ended:
            return
        # A library's save waits for all ranks.
        if steps == self._last_step and self._is_for_all and not self._has_asked_to_save:
            self._has_asked_to_save = True
            if any(map(_ask_to_save, heap.instances(lambda kind: heap.derives_from(kind, "Trainer")))):
                self._last_step += 1
                return
        self._has_ended = True
        # Without a handler, SIGTERM would skip the script's except and finally blocks.
        if not callable(signal.getsignal(signal.SIGTERM)):
            raise KeyboardInterrupt("trainspec has found an error, and --stop-on-error was given")
        signal.raise_signal(signal.SIGTERM)


def _ask_to_save(trainer: Any) -> bool:
    """Has transformers or Lightning write a checkpoint at the end of the step that begins."""
    if "callback_handler" in vars(trainer) and getattr(trainer, "is_in_train", False):

        def ask(self: Any, args: Any, state: Any, control: Any, **_: Any) -> None:
            control.should_save = True

        trainer.add_callback(_callback("transformers", "TrainerCallback", "on_step_end", ask))
        return True
    if "fit_loop" in vars(trainer) and trainer.training:
        first_step = trainer.global_step

        def save(self: Any, *_: Any, **__: Any) -> None:
            if trainer.global_step > first_step and not vars(self):
                self.has_saved = True
                path = os.path.join(trainer.default_root_dir, f"stopped-at-step-{trainer.global_step}.ckpt")
                trainer.save_checkpoint(path)
                store.say(f"Lightning has saved {path}")

        package = type(trainer.fit_loop).__module__.partition(".loops")[0]
        trainer.callbacks.append(_callback(package, "Callback", "on_train_batch_end", save))
        return True
    return False


def _callback(package: str, base: str, event: str, method: Callable[..., None]) -> Any:
    return type("SaveBeforeStopping", (getattr(sys.modules[package], base),), {event: method})()
