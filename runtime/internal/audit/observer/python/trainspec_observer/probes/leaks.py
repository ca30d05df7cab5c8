"""Changes some tokens of a row, and measures what that moves at positions which should not see them."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .. import graph, places, recording, records, request, rerun, tensors
from ..backward import Pass
from ..catalog import Catalog
from ..forward import Call, Lookup, Output
from ..script import Script
from ..tokens import packs
from ..tokens.heads import Head
from ..tokens.reading import Tokens, read_from_loss
from . import stage_leaks
from .probe import Probe
from .traces import POSITIONS_WATCHED, Trace, movements

_MODULES_LISTED = 12
_CALLS_OF_A_STAGE = 4


@dataclass
class Question:
    row: int
    # The tokens from start to end are changed.
    start: int
    end: int
    watched: list[int]
    marked_by: str = ""


class _LeakProbe(Probe):
    # The latest micro-batch of tokens, and the latest that holds a pack.
    _latest: Tokens | None = None
    _packed: Tokens | None = None
    _asked_by_gradient = False

    def question(self, tokens: Tokens) -> Question | None:
        raise NotImplementedError

    def tokens_read(self, pass_number: int, tokens: Tokens, loss: Tensor | None) -> None:
        if self._latest is None or tokens.supervised.any():
            self._latest = tokens
        is_better = self._packed is None or tokens.layout.marked_by or not self._packed.layout.marked_by
        if is_better and about_neighbours(tokens, self.script.end_token) is not None:
            self._packed = tokens

    def before_pass(self, current: Pass) -> None:
        """Where no one call makes the logits, the script's own graph must answer, while it exists."""
        if self._latest is None or self._latest.in_one_call or self._asked_by_gradient:
            return
        if not self.script.steps and request.STOP_AFTER != 1:
            return  # a layer that starts at zero would hide a leak
        self._asked_by_gradient, problem = True, "no one module takes the ids and gives the logits"
        if self.catalog.is_sharded:
            raise rerun.CannotProbe(problem + ", and the weights are sharded")
        if (tokens := read_from_loss(current.roots[0], current.graph, self.catalog)) is None:
            raise rerun.CannotProbe(problem)
        if question := self.question(tokens):
            self._record(tokens, question, *_by_gradient(tokens, question, current.graph, self.catalog), None)

    def probe_together(self) -> None:
        """A sharded model is asked as it is, so that its size does not matter, and its parallelism is tried too."""
        if not self.catalog.mesh.pipeline:
            with rerun.without_compiler():
                self._ask(together=True)

    def examine(self) -> None:
        if self.catalog.mesh.pipeline:
            self.model.insist_on_whole()
            self.examine_stages()
        elif not self.model.was_sharded:
            self.model.insist_on_whole()
            self._ask(together=False)

    def examine_stages(self) -> None:
        raise NotImplementedError

    def _ask(self, together: bool) -> None:
        if self._latest is None or not self._latest.in_one_call:
            return
        tokens = self._packed if self._packed and about_the_future(self._packed) else self._latest
        prober = _Prober(tokens, self.script, together)
        # Where ranks split the positions, what one changes may rightly come before what another watches.
        asks = self.catalog.rank == min(self.catalog.mesh.context, default=self.catalog.rank)
        if asks and (question := self.question(tokens)):
            self._record(tokens, question, *prober.answer(question))
        elif together:
            prober.answer(Question(0, 0, 0, [0]))

    def _record(
        self, tokens: Tokens, asked: Question, distance: float, moved: list[records.Movement], direct: float | None
    ) -> None:
        ids, by_gradient = tokens.ids[asked.row], not tokens.in_one_call
        leak = records.Leak(
            self.name,
            ids,
            asked.start,
            asked.end,
            asked.marked_by,
            distance,
            moved,
            by_gradient,
            direct,
            len(tokens.lookup.call.used),
        )
        recording.write(leak)


class Future(_LeakProbe):
    name = "future"

    def question(self, tokens: Tokens) -> Question | None:
        return about_the_future(tokens)

    def examine_stages(self) -> None:
        stage_leaks.about_the_future(self.name, list(self.calls.values()), self.script)


class OwnToken(_LeakProbe):
    """A model that shifts its input inside is rightly trained on each position's own token, which it cannot see."""

    name = "own_token"

    def question(self, tokens: Tokens) -> Question | None:
        is_own = tokens.as_rows(tokens.fit.targets) == tokens.ids
        if 2 * is_own.sum() <= tokens.supervised.sum():
            return None
        row = int(is_own.sum(1).argmax())
        position = int(is_own[row].nonzero().median())
        return Question(row, position, position + 1, [position])

    def examine_stages(self) -> None:
        stage_leaks.about_own_token(self.name, list(self.calls.values()), self.script)


class Neighbours(_LeakProbe):
    name = "neighbours"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        # Not every micro-batch has a pack, or padding.
        self._of_stages: dict[nn.Module, collections.deque[Call]] = {}

    def pass_ended(self, current: Pass, record: records.Pass) -> None:
        super().pass_ended(current, record)
        for call in (each for each in current.calls if each.first_inputs):
            self._of_stages.setdefault(call.module, collections.deque(maxlen=_CALLS_OF_A_STAGE)).append(call)

    def examine_stages(self) -> None:
        """Elsewhere the experiments ask about padding, but they cannot go through all stages."""
        calls = [call for each in self._of_stages.values() for call in each]
        stage_leaks.about_neighbours(self.name, calls, self.script)
        stage_leaks.about_padding("padding", calls, self.script)

    def question(self, tokens: Tokens) -> Question | None:
        return about_neighbours(tokens, self.script.end_token)


def _spread(positions: list[int]) -> list[int]:
    """Both ends count most, since a mask that is off by one shows only there."""
    stride = math.ceil(len(positions) / POSITIONS_WATCHED)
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
    starts = packs.sample_starts(tokens.ids, tokens.layout, end_token)
    for row, start in [] if starts is None else starts.nonzero().tolist():
        later = (tokens.supervised[row, start:].nonzero()[:, 0] + start).tolist()
        is_padding = (tokens.ids[row, start:] == tokens.ids[row, -1]).all()
        if later and not is_padding:
            # An end token may belong to the sample after it.
            end = start if tokens.layout.marked_by else start - 1
            return Question(row, 0, end, _spread(later), tokens.layout.marked_by)
    return None


class _Prober:
    """Answers a question by running the call again, without gradients."""

    def __init__(self, tokens: Tokens, script: Script, together: bool) -> None:
        self.tokens, self.script, self._together = tokens, script, together
        self.whole_batch = together or tokens.time_first or tokens.lookup.ids.dim() != 2
        # The outputs that have one vector for a whole row, as a latent code has.
        self._summaries: dict[nn.Module, Tensor] = {}

    def answer(self, question: Question) -> tuple[float, list[records.Movement], float | None]:
        """The last is how far the predictions move while each summary of a whole row stays as it was."""
        # Only a leak needs more than the predictions, to say where it begins.
        if not self._together and self._traces(question, every_module=False)[0] == 0:
            return 0, [], None
        distance, before, after = self._traces(question, every_module=True)
        moved, direct = movements(before, after, self.script.catalog, _MODULES_LISTED) if distance != 0 else [], None
        if distance != 0 and self._summaries and not self._together:
            pinned = self._trace(question, every_module=True, changed=True, pinned=True)
            direct = tensors.largest_change(self._predictions(before), self._predictions(pinned))
        return distance, moved, direct

    def _traces(self, question: Question, every_module: bool) -> tuple[float, Trace, Trace]:
        """How far the predictions move, and the traces before and after the change."""
        try:
            before = self._trace(question, every_module, changed=False)
        except Exception:
            if self.whole_batch:
                raise
            self.whole_batch = True  # the model does not take one row of its arguments
            before = self._trace(question, every_module, changed=False)
        after = self._trace(question, every_module, changed=True)
        return tensors.largest_change(self._predictions(before), self._predictions(after)), before, after

    def _predictions(self, trace: Trace) -> Tensor:
        for _, _, values in reversed(trace):
            if values.shape[1] == self.tokens.width:
                return values
        raise rerun.CannotProbe("the model gave other outputs when it was run again")

    def _trace(self, question: Question, every_module: bool, changed: bool, pinned: bool = False) -> Trace:
        """Each module's output at the watched positions, or only those as wide as the predictions."""
        lookup = self.tokens.lookup
        call, ids, row = lookup.call, lookup.ids, question.row
        if not self.whole_batch:
            call, ids, row = rerun.with_rows(call, slice(row, row + 1), len(ids)), ids[row : row + 1], 0
        edited = self._edit(ids, row, question) if changed else ids
        if lookup.table is None:
            call = _with_ids(call, ids, edited)
        trace: Trace = []
        watched = torch.tensor(question.watched, device=ids.device)
        rows = ids.shape[self.tokens.time_first] if ids.dim() == 2 else 0
        looked_up = lookup.table is None

        def listener(original: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
            nonlocal looked_up
            if module is lookup.table and args and _same(args[0], ids):
                args, looked_up = (edited, *args[1:]), True
            output = original(module, *args, **kwargs)
            if not changed and isinstance(output, Tensor) and output.dim() > 1 and output.shape[:-1].numel() == rows:
                self._summaries[module] = output.clone()
            elif pinned and getattr(self._summaries.get(module), "shape", 0) == getattr(output, "shape", None):
                output = self._summaries[module].clone()
            for each in tensors.within(output, depth=1):
                if each.shape[-1:] == (self.tokens.width,):
                    each = each.full_tensor() if tensors.is_distributed(each) else each
                elif not every_module:
                    continue
                if (values := self._at(each, ids, row, watched)) is not None:
                    trace.append((module, places.caller(), values))
            return output

        with torch.no_grad(), self.script.listen(listener):
            rerun.run(call)
        if not looked_up:
            raise rerun.CannotProbe("the model took other ids when it was run again")
        return trace

    def _edit(self, ids: Tensor, row: int, question: Question) -> Tensor:
        edited = ids.clone(memory_format=torch.contiguous_format)
        rows = edited.view(-1, ids.shape[-1])
        span = (rows.T if self.tokens.time_first else rows)[row, question.start : question.end]
        span.copy_(tensors.altered(span))
        return edited

    def _at(self, output: Tensor, ids: Tensor, row: int, watched: Tensor) -> Tensor | None:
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
        return by_position.select(int(self.tokens.time_first), row).index_select(0, watched.to(output.device)).float()


def _same(a: Any, b: Tensor) -> bool:
    return isinstance(a, Tensor) and a.shape == b.shape and a.dtype == b.dtype and torch.equal(a.to(b.device), b)


def _with_ids(call: Call, ids: Tensor, edited: Tensor) -> Call:
    """Only the first tensor that equals the ids changes, since labels may be a copy."""
    pending = [edited]
    return rerun.with_arguments(call, lambda each: pending.pop() if pending and _same(each, ids) else each)


def _by_gradient(
    tokens: Tokens, question: Question, found: graph.Graph, catalog: Catalog
) -> tuple[float, list[records.Movement]]:
    """Answers where no one call can be made again: does the gradient of watched logits reach the other tokens?"""
    ids = tokens.lookup.ids
    heads = [each for each in found.marked(Head) if tokens.lookup in each[2].lookups]
    embedded = [each for each in found.marked(Lookup) if each[2] is tokens.lookup]
    if not heads or not embedded:
        raise rerun.CannotProbe("no one module takes the ids and gives the logits, and the embedding is frozen")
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
    calls = [output.call for _, _, output in between[first_clean : first_clean + 1]]
    return distance, [
        records.Movement(
            catalog.name_of(call.module), type(call.module).__name__, places.describe(call.place), distance
        )
        for call in calls
    ]
