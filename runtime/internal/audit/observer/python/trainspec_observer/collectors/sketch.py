"""Sketches one step's tensors, for a comparison with another trainer's."""

from __future__ import annotations

from torch import Tensor

from .. import records, request
from ..forward import Call
from ..probes import export
from ..script import Collector, Script
from ..sketcher import Sketcher
from ..step import Step


class Sketch(Collector):
    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._sketcher = Sketcher(request.SKETCH or {})

    def call_begins(self, call: Call, inputs: list[Tensor]) -> None:
        taken = max((self.script.steps + self.script.skipped).values(), default=0)
        self._sketcher.before_forward(taken + 1, call.module.named_parameters())

    def step_begins(self, step: Step) -> None:
        if weights := self._sketched(step):
            self._sketcher.before_update(weights, step.scale or 1)

    def step_ended(self, step: Step, record: records.Update) -> None:
        if weights := self._sketched(step):
            self._sketcher.after_update(weights)

    def _sketched(self, step: Step) -> dict[str, Tensor]:
        is_wanted = step.number == self._sketcher.step and not step.skipped
        return export.as_in_a_checkpoint(step.groups, self.catalog) if is_wanted else {}
