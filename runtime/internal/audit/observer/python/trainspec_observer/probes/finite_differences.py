"""Holds backward passes against finite differences: those of whole models, and of custom autograd functions."""

from __future__ import annotations

from .. import recording, records, rerun
from ..backward import Pass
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
        calls = [] if self.model.why_not_whole else self.calls.values()
        checks = [check for call in calls if (check := whole_model.check(call, self.catalog))]
        with measuring(), rerun.on_this_rank():
            recording.write(records.GradientChecks(checks + self._functions.check()))
