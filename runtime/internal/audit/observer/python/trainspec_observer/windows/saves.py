"""Records the saves that follow one step, apart from any window of steps. They may come from another thread."""

from __future__ import annotations

from typing import Any

from .. import recording, records
from ..collectors import checkpoints, copies
from ..memory import Memory
from ..precision import measuring
from ..script import Script


class Saves:
    def __init__(self, after: int, memory: Memory, training_thread: int) -> None:
        self.after, self._memory, self._training_thread = after, memory, training_thread
        self.lines = recording.Lines(records.Window(after))

    def add(self, content: Any, destination: Any) -> None:
        """The catalog is made anew each time, since the script may free its model after any save."""
        script = Script(self._memory)
        script.training_thread, script.steps[""] = self._training_thread, self.after
        is_listed = self.lines.has(records.Catalog)
        with recording.aside(recording.Lines(records.Window(0)) if is_listed else self.lines), measuring():
            script.catalog.meet(self._memory.alive())
        with recording.aside(self.lines), measuring():
            for collector in (checkpoints.Checkpoints(script), averages := copies.Copies(script)):
                collector.attempt(collector.saving, content, destination)
            if averages.saw_one_saved():
                averages.attempt(averages.finish)
