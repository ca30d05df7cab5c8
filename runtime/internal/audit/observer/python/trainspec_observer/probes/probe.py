"""What all probes share."""

from __future__ import annotations

from .. import adapters, records, rerun
from ..backward import Pass
from ..forward import Call
from ..script import Collector, Script

MOST_CALLS = 16


class Probe(Collector):
    def __init__(self, script: Script) -> None:
        super().__init__(script)
        # The latest call of each module.
        self.calls: dict[int, Call] = {}

    def explain(self, error: Exception) -> str:
        return rerun.reason(error)

    def pass_ended(self, current: Pass, record: records.Pass) -> None:
        for call in current.calls:
            if len(self.calls) < MOST_CALLS or id(call.module) in self.calls:
                self.calls[id(call.module)] = call

    @property
    def together(self) -> bool:
        """Whether all ranks run the model again. Each must then do so equally often, whatever its rows."""
        return self.catalog.adapter.runs_together and adapters.has_other_ranks()

    def finish(self) -> None:
        if self.together or self.catalog.rank == 0:
            with rerun.without_compiler() if self.together else rerun.on_this_rank():
                self.examine()

    def examine(self) -> None:
        raise NotImplementedError
