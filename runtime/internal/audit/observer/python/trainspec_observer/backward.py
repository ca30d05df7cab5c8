"""Records one backward pass: its loss, its rows, and what it adds to each gradient."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from . import graph, modes, places, stopping, tensors, tokens
from .catalog import Catalog, Weight
from .faults import Fault
from .forward import Call, Forward, Head, Lookup, Output
from .precision import without_autocast
from .recording import Record

# Logits may pass through a cap and a log-softmax, and a model may have a second head.
_HEADS_TRIED = 3


@contextlib.contextmanager
def measuring() -> Iterator[None]:
    with torch.no_grad(), without_autocast():
        yield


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


def read_from_loss(loss: Tensor, found: graph.Graph, catalog: Catalog, lookups: list[Lookup]) -> tokens.Tokens | None:
    """Reads tokens outside a backward pass, by differentiating only as far as the logits."""
    for node, slot, head in heads_to_try(found):
        (gradient,) = torch.autograd.grad(loss, [torch.autograd.graph.GradientEdge(node, slot)], retain_graph=True)
        with measuring():
            projection = None if head.is_logits else tokens.find_projection(head, catalog)
            read = tokens.read(head, projection, gradient, lookups) if head.is_logits or projection else None
            if read is not None and read.merit()[0]:
                return read
    return None


class Pass:
    def __init__(self, roots: list[Tensor], catalog: Catalog, forward: Forward, fault: Fault, retained: bool) -> None:
        self.catalog, self.fault = catalog, fault
        self.roots = roots
        self.graph = graph.walk(roots, keep_marks=retained)
        self.loss = tensors.local(roots[0]).sum() if len(roots) == 1 and roots[0].numel() == 1 else None
        outputs = sorted((output for _, _, output in self.graph.marked(Output)), key=lambda each: each.order)
        for output in outputs:
            output.call.used.add(output.index)
        self.calls: list[Call] = list(dict.fromkeys(output.call for output in outputs))
        self.tokens: list[tokens.Tokens] = []
        # The gradients of the calls' small outputs, with which a compiled call can be differentiated again.
        self.upstream: dict[Call, dict[int, Tensor]] = {}
        self.functions: set[type] = set()
        self._place = places.caller()
        self.lookups = list(forward.lookups.values())
        self._handles: list[Any] = []
        self._hooked: dict[int, graph.Node] = {}
        self._before: dict[Weight, Tensor | None] = {}
        self._added: dict[Weight, Tensor] = {}
        self._mean_weight: Tensor | None = None

        leaves = [leaf for leaf, _ in self.graph.leaves]
        catalog.meet(leaves, [call.module for call in self.calls])
        self._reaches_inputs = any(
            not isinstance(leaf, nn.Parameter) and not catalog.get(leaf) and id(leaf) not in forward.embedded_leaves
            for leaf in leaves
        )

    def attach(self) -> None:
        self.extend(self.graph)
        self._watch_heads()
        self._watch_outputs()
        if self.loss is not None and (mean := graph.mean_beneath(self.roots[0])) is not None:
            self._on_gradient(mean, 0, self._take_mean_weight)

    def extend(self, found: graph.Graph) -> None:
        """Also takes the graphs that reentrant checkpointing differentiates from within this pass."""
        self.functions |= found.functions
        for leaf, node in found.leaves:
            weight = self.catalog.get(leaf)
            if weight is not None and self._hooked.get(id(leaf)) is not node:
                self._hooked[id(leaf)] = node
                if weight not in self._before:
                    self._before[weight] = tensors.norm(weight.tensor.grad)
                self._on_gradient(node, 0, self._adder(weight))

    def _on_gradient(self, node: graph.Node, slot: int, take: Callable[[Tensor], Tensor | None]) -> None:
        def hook(gradients: tuple[Tensor | None, ...]) -> tuple[Tensor | None, ...] | None:
            with stopping.our_own_work(), torch.no_grad():
                replacement = None if gradients[slot] is None else take(gradients[slot])
            return None if replacement is None else (*gradients[:slot], replacement, *gradients[slot + 1 :])

        self._handles.append(node.register_prehook(torch._disable_dynamo(hook)))

    def _adder(self, weight: Weight) -> Callable[[Tensor], None]:
        def add(gradient: Tensor) -> None:
            values = weight.sample(gradient)
            self._added[weight] = self._added[weight] + values if weight in self._added else values

        return add

    def _take_mean_weight(self, gradient: Tensor) -> None:
        self._mean_weight = tensors.local(gradient).float().sum()

    def _watch_outputs(self) -> None:
        for node, slot, output in self.graph.marked(Output):
            if not output.call.looks_up_tokens and len(output.shape) <= 2 and output.call.rows is not None:
                self._on_gradient(node, slot, self._keeper(output))

    def _keeper(self, output: Output) -> Callable[[Tensor], None]:
        def keep(gradient: Tensor) -> None:
            if gradient.numel() <= 1 << 20:
                self.upstream.setdefault(output.call, {})[output.index] = gradient.clone()

        return keep

    def _watch_heads(self) -> None:
        for node, slot, head in heads_to_try(self.graph):
            projection = None if head.is_logits else tokens.find_projection(head, self.catalog)
            if head.is_logits or projection:
                self._on_gradient(node, slot, self._reader(head, projection))

    def _reader(self, head: Head, projection: tokens.Projection | None) -> Callable[[Tensor], Tensor | None]:
        def read(gradient: Tensor) -> Tensor | None:
            earlier = next((each for each in self.tokens if each.lookup in head.lookups), None)
            if earlier is not None and (all(earlier.merit()[:2]) or earlier.merit()[0] and projection):
                return None
            with measuring():
                found = tokens.read(head, projection, gradient, self.lookups)
            head.values = head.values.new_empty(0)  # the logits may be the largest tensor of the step
            if found is None or earlier is not None and earlier.merit() >= found.merit():
                return None
            self.tokens = [each for each in self.tokens if each is not earlier] + [found]
            return self.fault.reweigh(found, gradient)

        return read

    def close(self) -> None:
        for handle in self._handles:
            handle.remove()
        self._handles, self._hooked, self.roots, self.graph.marks, self.graph.leaves = [], {}, [], [], []

    @property
    def reached(self) -> list[Weight]:
        return list(self._added)

    def record(self) -> Record:
        rows = [call.rows.cpu() for call in self.calls if isinstance(call.rows, Tensor)]
        labelled = self.graph.has_labels or any("labels" in call.kwargs for call in self.calls)
        return {
            "at": places.describe(self._place),
            "loss": self.loss,
            "mean_weight": self._mean_weight,
            "labelled": labelled,
            "reaches_inputs": self._reaches_inputs,
            "rows": torch.cat(rows) if rows else None,
            "calls": len(self.calls),
            "called_at": places.describe(self.calls[0].place) if self.calls else None,
            "tokens": [each.record(self.loss) for each in self.tokens],
            "switched_off": modes.switched_off(self.calls, self.catalog, {each.number for each in self._added}),
            "gradients": [
                {
                    "weight": weight.number,
                    "added": added,
                    "norm_before": self._before[weight],
                    "norm_after": tensors.norm(weight.tensor.grad),
                }
                for weight, added in self._added.items()
            ],
        }
