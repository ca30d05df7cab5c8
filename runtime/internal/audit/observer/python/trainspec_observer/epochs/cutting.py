"""Cuts each lap down to its first batches and its last, and ends the training after some epochs."""

from __future__ import annotations

import contextlib
import itertools
import re
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any

from .. import places, recording, records, request, stopping
from ..script import Script
from .laps import Lap

# A loader of at most this many batches is left whole.
_SHORT = 16
_NAME_OF_WINDOW = re.compile(r"accum|^(grad_?)?acc(_steps)?$|update_freq", re.IGNORECASE)
# A script that has no loader to cut is watched for this long.
_STEPS_WITHOUT_EPOCHS, _SECONDS_WITHOUT_EPOCHS = 100, 30


class Cutter:
    def __init__(self, script: Script) -> None:
        self._script, self._laps = script, script.laps
        # The batches of one optimiser step. A library may know it before any length is asked for.
        self.window: int | None = request.WINDOW or None
        self.has_left_loop = False
        self._passes = 0
        self._first_step_at: float | None = None

    def length(self, whole: int) -> int:
        """Two whole windows, and the short one that ends the epoch."""
        if not request.CUTS_EPOCHS or whole <= _SHORT or not all(each.may_be_cut for each in self._laps.epochs):
            return whole
        self.window = self.window or _guess_window()
        return min(whole, max(3, 2 * self.window + whole % self.window))

    def _kept(self, lap: Lap, iterator: Any) -> int | None:
        if not iterator._dataset_kind:
            return None if lap.length is None else self.length(lap.length)
        rows = getattr(iterator, "_IterableDataset_len_called", None)
        batch = getattr(iterator._index_sampler, "batch_size", 1)
        if rows is not None:
            return self.length(rows // batch if iterator._drop_last else -(-rows // batch))
        self.window = self.window or _guess_window()
        return max(_SHORT // self.window, 2) * self.window

    def next_batch(self, take: Callable[[], Any], iterator: Any) -> Any:
        with stopping.our_own_work():
            lap = self._laps.of(iterator)
            self._laps.asked(lap)
            # A lap before any training may fill a cache, which must be whole. One that is resumed is for training.
            place = lap.skipped + max(lap.given, iterator._num_yielded)
            is_training = self._passes or lap.trains or place > lap.given
            kept = self._kept(lap, iterator) if request.CUTS_EPOCHS and is_training and lap.may_be_cut else None
        try:
            if kept is not None and iterator._dataset_kind and place >= kept:
                lap.is_cut = True
                raise StopIteration
            is_last = kept is not None and lap.length is not None and kept - 1 <= place < lap.length - 1
            batch = self._last_batch(take, iterator, lap) if is_last and not lap.is_cut else take()
        except StopIteration:
            self._ended(lap)
            raise
        self._laps.gave(lap)
        # Lightning counts the batches, and asks for no more.
        if lap.is_cut or place + 1 == (kept if iterator._dataset_kind and lap.length is None else lap.length):
            self._ended(lap)
        return batch

    def _last_batch(self, take: Callable[[], Any], iterator: Any, lap: Lap) -> Any:
        """The sampler is read to its end, which loads no row. What workers have begun is dropped."""
        lap.is_cut = True
        left = (lap.length or 0) - lap.skipped - len(lap.indices) - max(0, iterator._num_yielded - lap.given)
        lap.indices += itertools.islice(iterator._sampler_iter, max(0, left - 1))
        batch = take()
        with contextlib.suppress(StopIteration):
            for _ in range(iterator._num_workers * getattr(iterator, "_prefetch_factor", 0) + 1):
                batch = take()
        return batch

    def _ended(self, lap: Lap) -> None:
        was_open, lap.has_ended = not lap.has_ended, True
        if was_open and lap.trains and self.has_seen_epochs():
            with stopping.our_own_work():
                if lap.loop is not None:
                    lap.loop.leave_at_next_turn(self._left_loop)
                for trainer in self._script.catalog.found("Trainer"):
                    if getattr(loop := vars(trainer).get("fit_loop"), "max_epochs", None) is not None:
                        loop.max_epochs = trainer.current_epoch + 1  # type: ignore[union-attr]

    def _left_loop(self) -> None:
        self.has_left_loop = True
        recording.write(records.Milestone("left_epochs"))

    def has_seen_epochs(self) -> bool:
        return 0 < request.EPOCHS <= sum(each.has_ended for each in self._laps.epochs)

    def is_done(self) -> bool:
        """Whether a further epoch has begun, or else whether a script without epochs has been watched enough."""
        if not request.EPOCHS:
            return False
        epochs = self._laps.epochs
        if len(epochs) > request.EPOCHS:
            return True
        if any(each.has_ended or each.length is not None and each.may_be_cut for each in epochs):
            return False
        if request.STOP_AFTER or self._first_step_at is None:
            return False
        # Ranks must all stop at the same step.
        is_late = (
            not self._script.catalog.is_distributed and time.monotonic() - self._first_step_at > _SECONDS_WITHOUT_EPOCHS
        )
        steps = max(self._script.steps.values(), default=0)
        return steps >= _STEPS_WITHOUT_EPOCHS or is_late and steps >= 4

    def went_backward(self) -> None:
        self._passes += 1
        epochs = self._laps.epochs
        # A window that is longer than the cut never fills.
        if self._first_step_at is None and len(epochs) > 1 and epochs[0].is_cut:
            stopping.halt(records.Recut(8 * (self.window or 1)))

    def stepped(self) -> None:
        """Asks to be started again if the cut does not fit the script's window."""
        is_first, self._first_step_at = self._first_step_at is None, self._first_step_at or time.monotonic()
        lap = next(iter(self._laps.epochs), None)
        if not is_first or not request.EPOCHS or lap is None or lap.length is None or lap.skipped:
            return
        window, kept = min(self._passes, lap.given), self.length(lap.length)
        if kept < lap.length and window and window != self.window:
            if window >= kept:
                stopping.halt(records.Recut(8 * (self.window or 1)))
            if (lap.length - kept) % window or kept < 2 * window:
                stopping.halt(records.Recut(window))

    def end(self) -> None:
        if self._first_step_at is None and any(each.is_cut for each in self._laps.epochs):
            recording.write(records.Recut(8 * (self.window or 1)))


def _guess_window() -> int:
    """From accelerate, or else from a variable or an option whose name says so."""
    state = getattr(sys.modules.get("accelerate.state"), "GradientState", None)
    if (steps := getattr(state, "_shared_state", {}).get("plugin_kwargs", {}).get("num_steps", 1)) > 1:
        return int(steps)
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        if places.is_training_code(file := frame.f_code.co_filename) and not places.is_installed(file):
            variables = frame.f_globals | dict(frame.f_locals)
            options = [
                vars(each)
                for each in variables.values()
                if type(each).__name__.endswith(("Namespace", "Config", "Args"))
            ]
            for name, value in itertools.chain(variables.items(), *(each.items() for each in options)):
                if type(value) is int and value > 1 and _NAME_OF_WINDOW.search(name):
                    return value
    return 1
