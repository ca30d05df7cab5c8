"""Asks each stage of a pipeline what the leak probes ask of a whole model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .. import places, recording, records, rerun, tensors
from ..forward import Call
from ..script import Script


def about_the_future(probe: str, calls: list[Call], script: Script) -> None:
    """The model sees later positions if any stage does."""
    if leaks := [_ask(probe, call, script, own_token=False) for call in calls if call.first_inputs]:
        recording.write(max(leaks, key=lambda leak: leak.distance))


def about_own_token(probe: str, calls: list[Call], script: Script) -> None:
    """It sees a position's own token only if every stage does."""
    if leaks := [_ask(probe, call, script, own_token=True) for call in calls if call.first_inputs]:
        recording.write(min(leaks, key=lambda leak: leak.distance))


def _ask(probe: str, call: Call, script: Script, own_token: bool) -> records.Leak:
    ids, given = call.first_inputs["input_ids"], tensors.within((call.args, call.kwargs))[0]
    if ids.dim() != 2 or given.dim() < 2 or len(given) != len(ids) or given.shape[1] < 2:
        raise rerun.CannotProbe("a stage's input does not have the rows and positions of the tokens")
    cut, edited = given.shape[1] // 2, given.clone()
    end, watched = (cut + 1, slice(cut, cut + 1)) if own_token else (ids.shape[1], slice(max(0, cut - 16), cut))
    edited[:, cut:end] = tensors.altered(given[:, cut:end])
    changed = rerun.with_arguments(call, lambda each: edited if each is given else each)
    before, after = (_trace(each, given.shape[:2], watched, script) for each in (call, changed))
    if not before or len(before) != len(after):
        raise rerun.CannotProbe("a stage's output does not have the rows and positions of the tokens")
    moved = [
        records.Movement(script.catalog.name_of(module), type(module).__name__, places.describe(place), distance)
        for (module, place, old), (_, _, new) in zip(before, after)
        if (distance := tensors.largest_change(old, new)) != 0
    ]
    distance = tensors.largest_change(before[-1][2], after[-1][2])
    return records.Leak(probe, ids[0], cut, end, "", distance, moved[:1], False, None, len(call.used))


def _trace(
    call: Call, shape: torch.Size, watched: slice, script: Script
) -> list[tuple[nn.Module, places.Place, Tensor]]:
    trace = []

    def listener(original: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
        output = original(module, *args, **kwargs)
        for each in tensors.within(output, depth=1)[:1]:
            if each.dim() == 3 and each.shape[:2] == shape and each.is_floating_point():
                trace.append((module, places.caller(), each[0, watched].float()))
        return output

    with torch.no_grad(), script.listen(listener):
        rerun.run(call)
    return trace
