"""Counts a run's steps, and decides which to record. It goes by counts, so that all ranks choose alike."""

from __future__ import annotations

import collections

from .. import request

FIRST_STEPS, STEPS = 4, 2
# A window at an epoch's end also holds the first step of the next.
STEPS_AT_AN_END = 3
# Reading the loss makes the script wait for the GPU.
STEPS_BETWEEN_LOSSES = 25
# After so many events of a kind, the next gets a window only once so many steps have passed.
_FREE_EVENTS, _STEPS_BETWEEN_EVENTS = 8, 100


class Timetable:
    def __init__(self) -> None:
        self.steps = 0
        self._next_sample = request.EVERY // 10 or request.EVERY
        self._have_stepped: set[int] = set()
        self._windows: collections.Counter[str] = collections.Counter()
        self._latest: dict[str, int] = {}

    def stepped(self, optimizer: int, replaces_last: bool) -> None:
        """Where several optimisers take turns, a step is one round of them."""
        if replaces_last or optimizer in self._have_stepped or not self._have_stepped:
            self.steps += 1
            self._have_stepped.clear()
        self._have_stepped.add(optimizer)

    def takes_sample(self) -> bool:
        if self.steps < self._next_sample:
            return False
        self._next_sample = (self.steps // request.EVERY + 1) * request.EVERY
        return True

    def takes(self, event: str) -> bool:
        if self._latest.get(event) == self.steps:
            return True
        if self._windows[event] >= _FREE_EVENTS and self.steps < self._latest[event] + _STEPS_BETWEEN_EVENTS:
            return False
        self._windows[event] += 1
        self._latest[event] = self.steps
        return True
