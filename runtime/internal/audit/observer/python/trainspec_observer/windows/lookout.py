"""A watcher for a real run. Between windows it only counts steps and looks out for events, and keeps no tensor."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from .. import adapters, places, recording, records, stopping
from ..epochs.laps import Laps
from ..memory import Memory
from ..script import Collector, Script
from ..watcher import Watcher
from . import guard, timetable
from .ending import Ending
from .saves import Saves
from .store import Store

# The modes of autograd in which a module's call is of no interest just now. The hook looks here first, to cost nothing.
ignored_calls: set[bool] = set()

_MOST_UNTRAINED_CALLS = 1 << 16
# Reading tokens keeps the logits alive for longer.
_FULLEST_GPU = 0.8


class Lookout(Watcher):
    def __init__(self) -> None:
        self._timetable, self._store, self._ending = timetable.Timetable(), Store(), Ending()
        self._memory, self._laps = Memory(), Laps(keeps_all=False)
        self._saves: Saves | None = None
        self._saving = threading.RLock()
        self._rank, self._ranks, self._training_thread = 0, 1, threading.get_ident()
        # Whether nothing has been computed for training since the last step, and whether the next should be recorded.
        self._is_between_steps, self._is_wanted = True, False
        # Whether a model has been called without gradients since the last step, and before that one.
        self._calls_untrained = self._called_untrained = False
        self._batches_at_step = self._stepped_last = 0
        self._uses_untrained_calls = True
        self._last_optimizer: Callable[[], Optimizer | None] = lambda: None
        self._tidying: set[places.Place] = set()
        self._open(timetable.FIRST_STEPS)

    def _open(self, steps: int) -> None:
        self._after, self._untrained_calls = self._timetable.steps, 0
        self._lines = recording.Lines(records.Window(self._after))
        recording.keep_in_memory(self._lines)
        super().__init__(Script(self._memory, self._laps), steps)
        self.script.is_later, self.script.uses_untrained_calls = self._after > 0, self._uses_untrained_calls
        self._is_wanted = False
        ignored_calls.clear()
        for name in ("copies", "loading") if self._after else ():
            self.script.drop(name, "it is judged only at the first steps")
        if self._after and _is_gpu_nearly_full():
            self.script.drop("tokens", "the GPU has too little memory to spare")

    def _close(self) -> None:
        # Passes that no step follows are a bug only at the start of a run that has not crashed.
        if self.script.steps or self.script.skipped or not (self.script.is_later or hasattr(sys, "last_value")):
            super().finish()
        else:
            self.script.tell(Collector.finish)
        catalog = self.script.catalog
        if self._finished:
            self._rank, self._ranks = catalog.rank, max(self._ranks, catalog.ranks)
            self._uses_untrained_calls = self.script.uses_untrained_calls
            if self._lines.is_whole:
                self._store.put("steps", self._after, self._rank, self._ranks, self._lines.all)
        self._lines.all.clear()
        self.script.collect_with([])  # they and the script refer to each other
        recording.keep_in_memory(None)
        super().__init__(Script(None, self._laps), 0, collects=False)

    def script_frees_memory(self) -> None:
        """A line that has done so before, with more training to come, only tidies up between steps."""
        place = places.operation()
        if place not in self._tidying and self.script.is_later:
            self.release()
        self._tidying.add(place)

    def release(self) -> bool:
        """A window that waits for more steps must not keep a model alive that the script is done with."""
        is_idle = self._is_between_steps and not self._stepping and self._pass is None and not self._is_in_call()
        if is_idle and not self._finished and self.script.steps and threading.get_ident() == self._training_thread:
            self._close()
            return True
        return False

    def _is_in_call(self) -> bool:
        return self.script.forward.call is not None or bool(self._threads_without_gradients)

    def _event(self, kind: str) -> None:
        if not self._timetable.steps or threading.get_ident() != self._training_thread:
            return
        is_covered = not self._finished and not self._has_seen_enough()
        if not is_covered and self._timetable.takes(kind):
            if self._finished and self._is_between_steps:
                self._open(timetable.STEPS)
            else:
                self._is_wanted = True

    def _training_goes_on(self) -> None:
        """Comes before anything that computes a gradient. Windows begin and end here, where no step is under way."""
        if self._pass is not None or torch._C._current_graph_task_id() != -1:
            return
        self._notice_step_by_hand()
        if not self._is_between_steps:
            if not self._finished and (not self._lines.is_whole or not self.script.steps and self._has_seen_enough()):
                self._close()
            return
        self._is_between_steps, self._training_thread, steps = False, threading.get_ident(), self._timetable.steps
        self._called_untrained, self._calls_untrained = self._calls_untrained, False
        self._end_saves()
        if self._store.tell_progress(steps):
            self._ending.look_for_request(steps, is_alone=self._ranks == 1 and not adapters.has_other_ranks())
        self._ending.step_begins(steps)
        is_due, ends_epoch = self._timetable.takes_sample(), self._ends_epoch()
        if not self._finished and (self._has_seen_enough() or is_due and 0 < self._after < steps):
            self._close()
        if self._finished and ends_epoch and self._timetable.takes("end"):
            self._open(timetable.STEPS_AT_AN_END)
        elif self._finished and (is_due or self._is_wanted):
            self._open(timetable.STEPS)

    def _ends_epoch(self) -> bool:
        lap = next(reversed(self._laps.epochs), None)
        if lap is None or lap.length is None:
            return False
        in_a_step, self._batches_at_step = lap.given - self._batches_at_step, lap.given
        return lap.length - lap.skipped - lap.given < in_a_step

    def is_recording(self) -> bool:
        # A window may open at the backward pass that follows.
        return not self._finished or self._is_between_steps

    def schedule_begins(self, schedule: Any) -> None:
        if torch.is_grad_enabled() and schedule._has_backward:
            self._training_goes_on()
        super().schedule_begins(schedule)

    def _stop_if_done(self) -> None:
        self._notice_step_by_hand()

    def call(self, original: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
        if not self._is_in_call() and next(module.parameters(), None) is not None:
            if with_gradients := torch.is_grad_enabled():
                self._training_goes_on()
            else:
                self._called_without_gradients()
            if self._finished:
                self._laps.model_called(with_gradients)
                ignored_calls.add(with_gradients)
        return super().call(original, module, args, kwargs)

    def _called_without_gradients(self) -> None:
        if self._is_between_steps and not self._calls_untrained:
            self._calls_untrained = True
            if not self._called_untrained:  # a teacher is called at every step
                self._event("evaluation")
        self._untrained_calls += 1
        if self._untrained_calls == _MOST_UNTRAINED_CALLS and not self._finished:
            self.script.drop("rollouts", "the script makes too many calls without gradients")

    def backward(self, run: Callable[[], Any], roots: Any, retained: bool, returns_for: Any = None) -> Any:
        self._training_goes_on()
        if self._finished and self._timetable.steps % timetable.STEPS_BETWEEN_LOSSES == 0 and _is_nan(roots):
            self._event("nan")
        return super().backward(run, roots, retained, returns_for)

    def before_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> tuple[Any, Any] | None:
        if callable(kwargs.get("closure", args[1] if len(args) > 1 else None)):
            self._training_goes_on()
        return super().before_step(optimizer, args, kwargs)

    def after_step(self, optimizer: Optimizer) -> None:
        super().after_step(optimizer)
        self.steps_seen += self._finished
        # An optimiser within another, or a second one for the same gradients, comes back to the same count.
        if not self._is_between_steps or _identity(optimizer) != self._stepped_last:
            self._count_step(optimizer)

    def skipped_step(self, optimizer: Optimizer) -> None:
        super().skipped_step(optimizer)
        self._count_step(optimizer)

    def _end_step(self) -> None:
        if self._step is not None and self._step.by_hand:
            self._count_step(self._step.optimizer)
        super()._end_step()

    def _count_step(self, optimizer: Optimizer) -> None:
        if not self._is_between_steps or self._timetable.steps:
            self._stepped_last = _identity(optimizer)
            self._timetable.stepped(self._stepped_last, replaces_last=self._last_optimizer() is None)
            self._last_optimizer = weakref.ref(optimizer)
        self._is_between_steps = True
        ignored_calls.clear()

    def tell(self, event: Callable[..., None], *args: Any) -> None:
        if event is Collector.loading and args[1] is not None:
            self._event("load")
        elif event is Collector.set_to_eval_mode and not self._called_untrained:
            self._event("evaluation")
        super().tell(event, *args)

    def next_batch(self, take: Callable[[], Any], iterator: Any) -> Any:
        if self._laps.of(iterator).given == 0:
            is_epoch = any(each.dataset is iterator._dataset for each in self._laps.epochs)
            self._event("epoch" if is_epoch else "loader")
        ignored_calls.clear()
        batch = self.cutter.next_batch(take, iterator)
        self.tell(Collector.batch_loaded, iterator, batch)
        return batch

    def saving(self, content: Any, destination: Any) -> Any:
        self._notice_step_by_hand()
        if not self._after and not self._finished:
            return super().saving(content, destination)
        with self._saving, stopping.our_own_work():
            if self._saves is not None and self._saves.after != self._timetable.steps:
                self._end_saves()
            self._saves = self._saves or Saves(self._timetable.steps, self._memory, self._training_thread)
            self._saves.add(content, destination)
            if self._saves.lines.has(records.Save):
                self._event("save")
        return content

    def _end_saves(self) -> None:
        # Training never waits for a thread that is saving.
        if self._saves is not None and self._saving.acquire(blocking=False):
            try:
                saves, self._saves = self._saves, None
                if saves.lines.has(records.Save) and saves.lines.is_whole:
                    self._store.put("saves", saves.after, self._rank, self._ranks, saves.lines.all)
            finally:
                self._saving.release()

    def finish(self) -> None:
        if guard.has_given_up:
            return
        if not self._finished:
            self._close()
        self._end_saves()
        if self._timetable.steps:
            self._store.tell_progress(self._timetable.steps, at_once=True)


def _identity(optimizer: Optimizer) -> int:
    """It is the same for an optimiser that is made anew."""
    return next((id(weight) for group in optimizer.param_groups for weight in group["params"]), 0)


def _is_nan(loss: Any) -> bool:
    return type(loss) is torch.Tensor and loss.dim() == 0 and bool(loss.detach().isnan())


def _is_gpu_nearly_full() -> bool:
    if not torch.cuda.is_initialized():
        return False
    size = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
    return bool(torch.cuda.max_memory_allocated() > _FULLEST_GPU * size)
