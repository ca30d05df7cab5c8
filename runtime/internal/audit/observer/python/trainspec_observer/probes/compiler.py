"""Holds the gradients that torch.compile gives against those of the same call without it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import adapters, places, recording, records, rerun, tensors
from ..access import Access
from ..forward import Call
from ..precision import in_fp32
from ..script import Script, StepReached
from .probe import Probe
from .whole_model import MOST_PARAMETERS

Samples = dict[int, Tensor]


class Compiler(Probe):
    name = "compiler"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._functions: dict[Any, Call] = {}

    def compiled_function_called(self, call: Call) -> None:
        self._functions[call.place] = call

    def probe(self, model: Access) -> None:
        if not rerun.has_compiled():
            return
        if adapters.has_other_ranks():
            raise rerun.CannotProbe("the script has several ranks")
        if not hasattr(torch.compiler, "set_stance"):
            raise rerun.CannotProbe("that needs PyTorch 2.6 or later")
        # A function may do anything, so it is run again only in a script that is being stopped.
        calls = [*(self._functions.values() if self.script.is_stopping else []), *self.calls.values()]
        if comparisons := [each for call in calls if (each := self._compare(call))]:
            recording.write(records.CompiledGradients(comparisons))

    def _compare(self, call: Call) -> records.CompiledCall | None:
        eager, draws = self._gradients(call, "force_eager")
        if not eager:
            return None
        if _distances(eager, self._gradients(call, "force_eager")[0])[0] > 0.01:
            raise rerun.CannotProbe("the call gives other gradients each time")
        compiled = self._gradients(call, "fail_on_recompile")[0]
        distance, by_weight = _distances(eager, compiled)
        noise = None
        if distance > 1e-3 and sum(each.tensor.numel() for each in self.catalog.weights) <= MOST_PARAMETERS:
            with contextlib.suppress(Exception), in_fp32(torch.nn.ModuleList(self.catalog.models)):
                noise = _distances(eager, self._gradients(call, "force_eager")[0])[0]
        return records.CompiledCall(places.describe(call.place), distance, noise, draws, by_weight)

    def _gradients(self, call: Call, stance: str) -> tuple[Samples, bool]:
        """Also says whether the call draws random numbers."""
        weights = [each for each in self.catalog.weights if each.tensor.requires_grad]
        with contextlib.ExitStack() as stack:
            stack.enter_context(rerun.gradients_set_aside([each.tensor for each in weights]))
            for model in self.catalog.models:
                stack.enter_context(rerun.as_at_the_time(model, call.in_eval_mode))
            for context in (rerun.same_random_state(), torch.enable_grad(), torch.compiler.set_stance(stance)):
                stack.enter_context(context)
            before = rerun.random_states()
            with contextlib.suppress(StepReached), self.script.refusing_steps():
                _differentiate(lambda: call.module(*call.args, **call.kwargs), call.autocast)
            found = {each.number: tensors.sample(each.tensor.grad) for each in weights if each.tensor.grad is not None}
            return found, rerun.random_states() != before


def _differentiate(run: Callable[[], Any], autocast: dict[str, torch.dtype]) -> None:
    with contextlib.ExitStack() as stack:
        for device, dtype in autocast.items():
            stack.enter_context(torch.autocast(device, dtype))
        outputs = [each for each in tensors.within(run(), depth=1) if each.requires_grad]
    with contextlib.suppress(RuntimeError):  # the function has differentiated it already
        for output, direction in zip(outputs[:1], tensors.noise_like(outputs)):
            output.backward(direction)


def _distances(first: Samples, second: Samples) -> tuple[float, dict[int, float]]:
    """The relative distance of each weight's samples, and the largest. A gradient of mere rounding counts little."""
    least = 1e-3 * max(float(each.norm()) for each in first.values())
    distances = {
        number: float((each - second.get(number, 0)).norm()) / max(float(each.norm()), least, 1e-30)
        for number, each in first.items()
    }
    return max(distances.values()), distances
