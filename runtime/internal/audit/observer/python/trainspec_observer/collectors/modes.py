"""Records the modules that are trained in eval mode, where that switches something off."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from torch import nn

from .. import places, records
from ..backward import Pass
from ..dropout import rates_in_use
from ..forward import Call
from ..script import Collector, Script

_MOST_LISTED = 100


class Modes(Collector):
    name = "modes"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        # The modules on which eval() has been called, with no step and no evaluation since.
        self._just_set: set[int] = set()

    def set_to_eval_mode(self, module: nn.Module) -> None:
        self._just_set.update(map(id, module.modules()))

    def _forget(self, *_: Any, **__: Any) -> None:
        self._just_set.clear()

    call_without_gradients = step_ended = _forget

    def pass_ended(self, current: Pass, record: records.Pass) -> None:
        record.switched_off = [off for call in current.calls for off in self._switched_off(call, current)]
        del record.switched_off[_MOST_LISTED:]

    def _switched_off(self, call: Call, current: Pass) -> Iterator[records.SwitchedOff]:
        in_eval_mode = set(map(id, call.in_eval_mode))
        for module in call.in_eval_mode:
            if (effect := _effect(module)) and (weight := self._nearest_weight(module, current)) is not None:
                parent, root = self.catalog.parents.get(id(module), module), self.catalog.root_of(module)
                yield records.SwitchedOff(
                    module=self.catalog.name_of(module),
                    effect=effect,
                    weight=weight,
                    with_parent=id(parent) in in_eval_mode or not parent.training,
                    with_model=id(root) in in_eval_mode or not root.training,
                    just_set=id(module) in self._just_set,
                    at=places.describe(call.place),
                )

    def _nearest_weight(self, module: nn.Module, current: Pass) -> int | None:
        """A weight that the pass reaches, in the smallest module around this one that has any."""
        owners = {weight.owner for weight in self.catalog.weights}
        while owners.isdisjoint(module.modules()) and id(module) in self.catalog.parents:
            module = self.catalog.parents[id(module)]
        inside = set(module.modules())
        return next(
            (weight.number for weight in self.catalog.weights if weight.owner in inside and weight in current.reached),
            None,
        )


def _effect(module: nn.Module) -> str:
    if isinstance(module, nn.modules.batchnorm._BatchNorm):
        return "batch norm" if module.track_running_stats else ""
    return "dropout" if rates_in_use(module) else ""
