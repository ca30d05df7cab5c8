"""Asks each stage of a pipeline what the leak probes ask of a whole model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .. import places, recording, records, rerun, tensors
from ..forward import Call
from ..script import Script
from ..tokens import packs
from .traces import POSITIONS_WATCHED, Trace, movements


@dataclass
class _Question:
    row: int
    changed: slice
    watched: slice
    marked_by: str = ""


def about_the_future(probe: str, calls: list[Call], script: Script) -> None:
    """The model sees later positions if any stage does."""

    def question(call: Call) -> _Question:
        cut = _given(call).shape[1] // 2
        return _Question(0, slice(cut, _ids(call).shape[1]), slice(max(0, cut - POSITIONS_WATCHED), cut))

    _record(max, probe, question, calls, script)


def about_own_token(probe: str, calls: list[Call], script: Script) -> None:
    """It sees a position's own token only if every stage does."""

    def question(call: Call) -> _Question:
        cut = _given(call).shape[1] // 2
        return _Question(0, slice(cut, cut + 1), slice(cut, cut + 1))

    _record(min, probe, question, calls, script)


def about_neighbours(probe: str, calls: list[Call], script: Script) -> None:
    def question(call: Call) -> _Question | None:
        layout = _layout(call)
        starts = packs.sample_starts(_ids(call), layout, script.end_token)
        for row, start in [] if starts is None else starts.nonzero().tolist():
            if (_ids(call)[row, start:] != _ids(call)[row, -1]).any():
                # An end token may belong to the sample after it.
                changed = slice(0, start if layout.marked_by else start - 1)
                return _Question(row, changed, slice(start, start + POSITIONS_WATCHED), layout.marked_by)
        return None

    _record(max, probe, question, calls, script, needs_whole_rows=True)


def about_padding(probe: str, calls: list[Call], script: Script) -> None:
    """What lies next to a real token is left alone. It may be an end token, or predict the first."""

    def question(call: Call) -> _Question | None:
        ids, real = _ids(call), _layout(call).real
        marked_by = "attention_mask"
        if real is None or real.all():
            if script.pad_token is None:
                return None
            real, marked_by = ids != script.pad_token, ""
        kept = [each.nonzero()[:, 0].tolist() for each in real]
        rows = [(row, each[0], each[-1] + 1) for row, each in enumerate(kept) if each]
        # A causal model cannot see the padding after its tokens, so that before them says more.
        found = [(row, slice(0, start - 1), slice(start, end)) for row, start, end in rows if start > 1]
        found += [(row, slice(end + 1, ids.shape[1]), slice(start, end)) for row, start, end in rows]
        return next((_Question(*each, marked_by) for each in found if each[1].start < each[1].stop), None)

    _record(max, probe, question, calls, script, needs_whole_rows=True)


def _ids(call: Call) -> Tensor:
    return call.first_inputs["input_ids"]


def _given(call: Call) -> Tensor:
    ids, given = _ids(call), tensors.within((call.args, call.kwargs))[0]
    if ids.dim() != 2 or given.dim() < 2 or len(given) != len(ids) or given.shape[1] < 2:
        raise rerun.CannotProbe("a stage's input does not have the rows and positions of the tokens")
    return given


def _layout(call: Call) -> packs.Layout:
    _given(call)
    return packs.find(_ids(call), call.first_inputs, [], lambda each: each.reshape(_ids(call).shape))


def _record(
    choose: Callable[..., records.Leak],
    probe: str,
    question: Callable[[Call], _Question | None],
    calls: list[Call],
    script: Script,
    needs_whole_rows: bool = False,
) -> None:
    """Each of this rank's stages is asked about the latest of its calls that has a question."""
    asked = {call.module: (call, found) for call in calls if call.first_inputs and (found := question(call))}
    if needs_whole_rows and any(_given(call).shape[1] != _ids(call).shape[1] for call, _ in asked.values()):
        raise rerun.CannotProbe("a pipeline's stage takes only a part of each row")
    if leaks := [_ask(probe, *each, script) for each in asked.values()]:
        recording.write(choose(leaks, key=lambda leak: leak.distance))


def _ask(probe: str, call: Call, question: _Question, script: Script) -> records.Leak:
    given, row, span = _given(call), question.row, question.changed
    edited = given.clone()
    edited[row, span] = tensors.altered(given[row, span])
    changed = rerun.with_arguments(call, lambda each: edited if each is given else each)
    before, after = (_trace(each, given.shape[:2], question, script) for each in (call, changed))
    if not before or len(before) != len(after):
        raise rerun.CannotProbe("a stage's output does not have the rows and positions of the tokens")
    moved = movements(before, after, script.catalog, most=1)
    distance, ids = tensors.largest_change(before[-1][2], after[-1][2]), _ids(call)[row]
    return records.Leak(
        probe, ids, span.start, span.stop, question.marked_by, distance, moved, False, None, len(call.used)
    )


def _trace(call: Call, shape: torch.Size, question: _Question, script: Script) -> Trace:
    trace = []

    def listener(original: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
        output = original(module, *args, **kwargs)
        for each in tensors.within(output, depth=1)[:1]:
            if each.dim() == 3 and each.shape[:2] == shape and each.is_floating_point():
                watched = each[question.row, question.watched]
                trace.append((module, places.caller(), torch.cat([watched[:POSITIONS_WATCHED], watched[-2:]]).float()))
        return output

    with torch.no_grad(), script.listen(listener):
        rerun.run(call)
    return trace
