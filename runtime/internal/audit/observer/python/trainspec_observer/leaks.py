"""Changes some tokens of a row, and measures what that moves at positions which should not see them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from . import graph, places, replay, tensors
from .catalog import Catalog
from .forward import Call, Head, Lookup, Output
from .recording import Record
from .tokens import Tokens

_POSITIONS_WATCHED = 16
_MODULES_LISTED = 12

Listener = Callable[[Callable[..., Any], nn.Module, Any, Any], Any]


@dataclass
class Question:
    row: int
    # The tokens from start to end are changed.
    start: int
    end: int
    watched: list[int]
    marked_by: str = ""

    def record(self, tokens: Tokens) -> Record:
        return {
            "ids": tokens.ids[self.row],
            "row": self.row,
            "changed": [self.start, self.end],
            "last_watched": self.watched[-1],
            "marked_by": self.marked_by,
        }


def _spread(positions: list[int]) -> list[int]:
    """Both ends count most, since a mask that is off by one shows only there."""
    stride = math.ceil(len(positions) / _POSITIONS_WATCHED)
    return sorted({*positions[:2], *positions[::stride], *positions[-2:]})


def about_the_future(tokens: Tokens) -> Question | None:
    supervised = tokens.supervised[:, :-1]
    if not supervised.any():
        return None
    row = int(supervised.sum(1).argmax())
    positions = supervised[row].nonzero()[:, 0].tolist()
    starts = tokens.layout.starts
    inside = [each for each in positions if starts is None or not starts[row, each + 1]] or positions
    cut = inside[(len(inside) - 1) // 2]
    return Question(row, cut + 1, tokens.ids.shape[1], _spread([each for each in positions if each <= cut]))


def about_neighbours(tokens: Tokens, end_token: int | None) -> Question | None:
    """Where the script marks no samples, end tokens stand in."""
    starts = tokens.layout.starts
    if starts is None and end_token is not None:
        is_end = tokens.ids == end_token
        starts = is_end.roll(1, 1) & ~is_end
        starts[:, :2] = False
        if tokens.layout.real is not None:
            starts &= tokens.layout.real & tokens.layout.real.roll(1, 1)
    for row, start in [] if starts is None else starts.nonzero().tolist():
        later = (tokens.supervised[row, start:].nonzero()[:, 0] + start).tolist()
        is_padding = (tokens.ids[row, start:] == tokens.ids[row, -1]).all()
        if later and not is_padding:
            # An end token may belong to the sample after it.
            end = start if tokens.layout.marked_by else start - 1
            return Question(row, 0, end, _spread(later), tokens.layout.marked_by)
    return None


class Prober:
    """Answers questions by running the call again, without gradients."""

    def __init__(self, tokens: Tokens, catalog: Catalog, listen: Callable[[Listener], Any], whole_batch: bool) -> None:
        self.tokens, self.catalog, self.listen = tokens, catalog, listen
        self.whole_batch = whole_batch or tokens.time_first or tokens.lookup.ids.dim() != 2
        self._baselines: dict[int, list[tuple[nn.Module, places.Place, Tensor]]] = {}

    def answer(self, question: Question, others: list[Question]) -> Record:
        """others share the unchanged run, if they are about the same row."""
        watched = sorted({each for other in (question, *others) if other.row == question.row for each in other.watched})
        if question.row not in self._baselines or self.whole_batch:
            try:
                self._baselines[question.row] = self._trace(question, watched, changed=False)
            except Exception:
                if self.whole_batch:
                    raise
                self.whole_batch = True  # the model does not take one row of its arguments
                self._baselines[question.row] = self._trace(question, watched, changed=False)
        before, after = self._baselines[question.row], self._trace(question, watched, changed=True)
        chosen = [watched.index(each) for each in question.watched]
        last = [
            [values for _, _, values in trace if values.shape[1] == self.tokens.width][-1:] for trace in (before, after)
        ]
        if not all(last):
            raise replay.CannotProbe("the model gave other outputs when it was run again")
        moved = []
        for (module, place, old), (other, _, new) in zip(before, after):
            if module is not other or old.shape != new.shape:
                break
            if (distance := _distance(old[chosen], new[chosen])) != 0:
                name, kind = self.catalog.name_of(module), type(module).__name__
                moved.append({"module": name, "kind": kind, "at": places.describe(place), "distance": distance})
        distance = _distance(last[0][0][chosen], last[1][0][chosen])
        return question.record(self.tokens) | {"distance": distance, "moved": moved[:_MODULES_LISTED]}

    def _trace(self, question: Question, watched: list[int], changed: bool) -> list[Any]:
        """Each module's output at the watched positions."""
        lookup = self.tokens.lookup
        call, ids, row = lookup.call, lookup.ids, question.row
        if not self.whole_batch:
            call, ids, row = replay.with_rows(call, slice(row, row + 1), len(ids)), ids[row : row + 1], 0
        edited = self._edit(ids, row, question) if changed else ids
        if lookup.table is None:
            call = _with_ids(call, ids, edited)
        trace: list[Any] = []
        looked_up = lookup.table is None

        def listener(original: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
            nonlocal looked_up
            if module is lookup.table and args and _same(args[0], ids):
                args, looked_up = (edited, *args[1:]), True
            output = original(module, *args, **kwargs)
            for each in tensors.within(output, depth=1):
                if (values := self._at(each, ids, row, watched)) is not None:
                    trace.append((module, places.caller(), values))
            return output

        with torch.no_grad(), self.listen(listener):
            replay.run(call)
        if not looked_up:
            raise replay.CannotProbe("the model took other ids when it was run again")
        return trace

    def _edit(self, ids: Tensor, row: int, question: Question) -> Tensor:
        edited = ids.clone(memory_format=torch.contiguous_format)
        rows = edited.view(-1, ids.shape[-1])
        span = (rows.T if self.tokens.time_first else rows)[row, question.start : question.end]
        # A lower id is in any table, and 1 stands in for 0.
        span.copy_((span - 1).abs())
        return edited

    def _at(self, output: Tensor, ids: Tensor, row: int, watched: list[int]) -> Tensor | None:
        if not output.is_floating_point() or tensors.is_distributed(output) or output.dim() < 2:
            return None
        shape = (ids.numel() // ids.shape[-1], ids.shape[-1])
        if output.shape[:-1].numel() != ids.numel():
            return None
        if output.dim() == 3 and output.shape[:2] != shape:
            if output.shape[:2] != shape[::-1]:
                return None
            output = output.transpose(0, 1)
        by_position = output.reshape(*shape, -1)
        return (by_position[watched, row] if self.tokens.time_first else by_position[row, watched]).float()


def _same(a: Any, b: Tensor) -> bool:
    return isinstance(a, Tensor) and a.shape == b.shape and a.dtype == b.dtype and torch.equal(a.to(b.device), b)


def _with_ids(call: Call, ids: Tensor, edited: Tensor) -> Call:
    """Only the first tensor that equals the ids changes, since labels may be a copy."""
    pending = [edited]
    return replay.with_arguments(call, lambda each: pending.pop() if pending and _same(each, ids) else each)


def _distance(old: Tensor, new: Tensor) -> float:
    """The largest relative change of any position. Masked logits are left out."""
    old, new = (each.nan_to_num(torch.nan, 0, 0) for each in (old, new))
    return float(((new - old).norm(dim=1) / old.norm(dim=1).clamp(min=1e-30)).max())


def by_gradient(tokens: Tokens, question: Question, found: graph.Graph, catalog: Catalog) -> Record:
    """Answers where no one call can be made again: does the gradient of watched logits reach the other tokens?"""
    ids = tokens.lookup.ids
    heads = [each for each in found.marked(Head) if tokens.lookup in each[2].lookups]
    embedded = [each for each in found.marked(Lookup) if each[2] is tokens.lookup]
    if not heads or not embedded:
        raise replay.CannotProbe("no one module takes the ids and gives the logits, and the embedding is frozen")
    node, slot, head = max(heads, key=lambda each: each[2].order)
    places_of = tokens.as_rows(torch.arange(ids.numel(), device=head.values.device))[question.row]
    direction = torch.zeros_like(head.values).flatten(0, -2)
    noise = torch.randn(direction.shape[1], generator=torch.Generator().manual_seed(0), device="cpu")
    direction[places_of[question.watched]] = noise.to(direction)
    between = [each for each in found.marked(Output) if each[2].shape[:-1] == ids.shape and each[2].order < head.order]
    between.sort(key=lambda each: each[2].order)
    edge = torch.autograd.graph.GradientEdge
    gradients = torch.autograd.grad(
        [edge(node, slot)],
        [edge(each[0], each[1]) for each in embedded[:1] + between],
        [direction.view(head.values.shape)],
        retain_graph=True,
        allow_unused=True,
    )

    def share_leaked(gradient: Tensor | None) -> float:
        if gradient is None:
            return 0
        by_position = gradient.flatten(0, -2).float()[places_of].norm(dim=1)
        return float(by_position[question.start : question.end].norm() / by_position.norm().clamp(min=1e-30))

    distance, *shares = map(share_leaked, gradients)
    # The gradient has leaked at every output before the culprit's, and at none from there on.
    first_clean = next((i + 1 for i in reversed(range(len(shares))) if shares[i] > distance / 100), 0)
    moved = [
        {
            "module": catalog.name_of(output.call.module),
            "kind": type(output.call.module).__name__,
            "at": places.describe(output.call.place),
            "distance": distance,
        }
        for _, _, output in between[first_clean : first_clean + 1]
    ]
    return question.record(tokens) | {"distance": distance, "moved": moved, "by_gradient": True}
