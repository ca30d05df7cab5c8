"""Finds the tensors of a call that may be its logits, or the last hidden state before a fused loss."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .. import graph, request, tensors
from ..forward import Call, Forward, Lookup, ids_among_arguments, mark, next_order

# A head is often padded to a round number of rows.
_VOCABULARY_PADDING = 128
# Logits may pass through a cap and a log-softmax, and a model may have a second head.
_HEADS_TRIED = 3


@dataclass(eq=False)
class Head:
    values: Tensor
    is_logits: bool
    # Those that it may follow from, and all that its call may have built on, such as those of positions.
    lookups: list[Lookup]
    all_lookups: tuple[Lookup, ...]
    call: Call
    order: int
    autocast: dict[str, torch.dtype]


class HeadFinder:
    def __init__(self, call: Call, forward: Forward) -> None:
        self._call, self._forward, self._ids = call, forward, ids_among_arguments(call)
        self._takes_only_integers = not any(map(torch.is_floating_point, tensors.within((call.args, call.kwargs))))
        self._logits: list[tuple[Tensor, list[Lookup]]] = []
        self._hidden: list[tuple[Tensor, list[Lookup]]] = []
        self._normalised: Tensor | None = None
        self._gave_hidden: nn.Module = call.module
        # A model's many modules give few shapes.
        self._fits: dict[tuple[torch.Size, tuple[Lookup, ...]], tuple[list[Lookup], list[Lookup]]] = {}

    def saw(self, module: nn.Module, outputs: list[Tensor]) -> None:
        if is_norm(module):
            self._normalised = outputs[0]
            self._logits = [each for each in self._logits if each[0].shape != outputs[0].shape]
        if (lookups := self._forward.lookups) and (id(module), False) not in lookups:
            self._consider(module, outputs, self._lookups())

    def _lookups(self) -> tuple[Lookup, ...]:
        """A call that starts from ids owes nothing to an earlier one, such as a reference's."""
        lookups = self._forward.lookups.values()
        stands_alone = self._ids is not None and (self._call.looks_up_tokens or self._takes_only_integers)
        return tuple([each for each in lookups if each.call is self._call] if stands_alone else lookups)

    def _consider(self, module: nn.Module, outputs: list[Tensor], lookups: tuple[Lookup, ...]) -> None:
        for i, output in enumerate(outputs):
            if not output.requires_grad or request.EVERY and tensors.is_distributed(output):
                continue
            if (key := (output.shape, lookups)) not in self._fits:
                self._fits[key] = _fitting(*key)
            as_logits, as_hidden = self._fits[key]
            if as_logits:
                self._forward.routine.need(module)
            if as_logits and output is not self._normalised and not any(output is known for known, _ in self._logits):
                self._logits = [*self._logits[-1:], (output, as_logits)]
            if as_hidden and i == 0:
                self._hidden, self._gave_hidden = [(output, as_hidden)], module

    def mark(self, outputs: list[Tensor]) -> None:
        """Takes the call's own outputs, when it has ended."""
        call = self._call
        ids = call.first_inputs.get("input_ids") if call.chunk and call.chunk.is_last else self._ids
        if not call.looks_up_tokens and ids is not None:
            self._consider(call.module, outputs, (Lookup(ids, None, call),))
        self._forward.routine.need(self._gave_hidden)
        if self._forward.lookups and not self._logits:  # the last hidden state may then be another module's next time
            self._forward.routine.need_all()
        autocast = call.inner_autocast | call.autocast
        for is_logits, candidates in ((False, self._hidden), (True, self._logits)):
            for values, lookups in candidates if call.chunk is None or call.chunk.is_last else ():
                mark(values, Head(values.detach(), is_logits, lookups, self._lookups(), call, next_order(), autocast))
        self._logits, self._hidden, self._normalised = [], [], None


def heads_to_try(found: graph.Graph) -> list[tuple[graph.Node, int, Head]]:
    """The last few that follow from each lookup. Logits are cheaper to read than a hidden state."""
    by_lookup: dict[Lookup, list[tuple[graph.Node, int, Head]]] = {}
    for each in sorted(found.marked(Head), key=lambda each: -each[2].order):
        by_lookup.setdefault(each[2].lookups[0], []).append(each)
    chosen = []
    for heads in by_lookup.values():
        logits = [each for each in heads if each[2].is_logits]
        chosen += logits[:_HEADS_TRIED] + [each for each in heads if not each[2].is_logits][:1]
    return chosen


def _fitting(shape: torch.Size, lookups: tuple[Lookup, ...]) -> tuple[list[Lookup], list[Lookup]]:
    """The lookups whose logits may have this shape, and those whose hidden state may."""
    if len(shape) < 2:
        return [], []
    width = shape[-1]
    alike = [each for each in lookups if each.ids.numel() * width == shape.numel() > width]
    of_vocabulary = [each for each in alike if _may_be_vocabulary(width, each)]
    is_as_wide_as_embedding = any(each.table is None or each.table.embedding_dim == width for each in alike)
    return of_vocabulary, alike if is_as_wide_as_embedding or not of_vocabulary else []


def _may_be_vocabulary(width: int, lookup: Lookup) -> bool:
    if lookup.table is None:
        return width > int(lookup.ids.max())
    return is_near_vocabulary(width, lookup.table.num_embeddings)


def is_norm(module: nn.Module) -> bool:
    """Its output and what comes before are hidden states, even if they are as wide as the vocabulary."""
    return type(module).__name__.endswith("Norm")


def is_near_vocabulary(width: int, rows: int) -> bool:
    return width == rows or abs(width - rows) <= min(_VOCABULARY_PADDING, rows // 8)
