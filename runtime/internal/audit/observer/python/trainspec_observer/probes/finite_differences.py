"""Holds backward passes against finite differences: those of whole models, and of custom autograd functions."""

from __future__ import annotations

from .. import recording, records, rerun
from ..backward import Pass
from ..forward import Call
from ..layers import differences
from ..precision import measuring
from ..script import Script
from . import whole_model
from .functions import Functions
from .probe import Probe


class FiniteDifferences(Probe):
    name = "finite_differences"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._functions = Functions(self.catalog)

    def pass_ended(self, current: Pass, record: records.Pass) -> None:
        super().pass_ended(current, record)
        self._functions.meet(current.functions)

    def examine(self) -> None:
        checks = (
            [] if self.model.why_not_in_parts else [each for call in self.calls.values() for each in self._check(call)]
        )
        with measuring(), rerun.on_this_rank():
            recording.write(records.GradientChecks(checks + self._functions.check()))

    def _check(self, call: Call) -> list[records.GradientCheck]:
        if self.model.why_not_whole or not whole_model.fits(call.module):
            return differences.check(call, self.script, self.model)
        return [each for each in [whole_model.check(call, self.catalog)] if each]
