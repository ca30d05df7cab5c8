"""What all probes share."""

from __future__ import annotations

from .. import records, rerun
from ..access import Access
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

    def probe(self, model: Access) -> None:
        if model.is_first:
            self.model = model
            with rerun.on_this_rank():
                self.examine()

    def examine(self) -> None:
        raise NotImplementedError
