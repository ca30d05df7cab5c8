"""Finds the arguments of a model's call that its outputs do not depend on."""

from __future__ import annotations

import contextlib
import inspect

import torch
from torch import Tensor

from .. import adapters, places, recording, records, rerun, tensors
from ..experiments.provenance import Provenance, Source
from ..forward import Call
from .probe import Probe

_ROWS = 2


class Arguments(Probe):
    name = "arguments"

    def examine(self) -> None:
        self.model.insist_on_whole()
        with torch.no_grad():
            recording.write(records.Arguments([self._check(call) for call in self.calls.values()]))

    def _check(self, call: Call) -> records.CallArguments:
        model = adapters.unwrap(call.module)
        found = records.CallArguments(self.catalog.name_of(model), places.describe(call.place), [], "")
        # A dictionary may hold anything, a constant says nothing, and a lone argument is surely used.
        passed = {
            id(each)
            for each in (*call.args, *call.kwargs.values())
            if isinstance(each, Tensor) and each.layout == torch.strided
        }
        given = {name: each for name, each in call.named_tensors().items() if id(each) in passed and each.numel() > 1}
        if len(given) < 2:
            return found
        names = [name for name, each in given.items() if bool((each != each.flatten()[0]).any())]
        try:
            declared = inspect.signature(model.forward).parameters
            for name in _unused(call, names, len(next(iter(given.values())))):
                found.unused.append(records.UnusedArgument(name, given[name].is_floating_point(), name in declared))
        except Exception as error:
            found.unchecked = rerun.reason(error)
        return found


def _unused(call: Call, names: list[str], rows: int) -> list[str]:
    """Code that cannot be followed, such as TorchScript, may still use an argument. So each is also changed."""
    with contextlib.suppress(Exception):
        if not _unread(rerun.with_rows(call, slice(_ROWS), rows), names):
            return []
    before, named = tensors.within(rerun.run(call)), call.named_tensors()

    def outputs_without(name: str) -> list[Tensor]:
        return tensors.within(
            rerun.run(rerun.with_arguments(call, lambda each: tensors.altered(each) if each is named[name] else each))
        )

    return [name for name in _unread(call, names) if all(map(torch.equal, before, outputs_without(name)))]


def _unread(call: Call, names: list[str]) -> list[str]:
    provenance, named = Provenance(), call.named_tensors()
    sources = [Source(name, None) for name in names]
    for each in sources:
        provenance.add(named[each.name], each)
    with provenance:
        outputs = tensors.within(rerun.run(call))
    used = provenance.escaped.union(*map(provenance.of, outputs))
    return [each.name for each in sources if each not in used]
