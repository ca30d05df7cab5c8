"""One backward pass: its graph, the calls that made that, and the weights that it reaches."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from . import graph, places, records, request, stopping, tensors
from .forward import Call, Output
from .script import Collector, Script
from .weight import Weight

_AS_IT_IS = contextlib.nullcontext()


class Pass:
    def __init__(
        self, number: int, roots: list[Tensor], starts: list[graph.Node], retained: bool, script: Script
    ) -> None:
        self.number, self.roots, self._script = number, roots, script
        self.graph = graph.walk_from(starts, keep_marks=retained)
        self.loss = tensors.local(roots[0]).sum() if len(roots) == 1 and roots[0].numel() == 1 else None
        self.calls: list[Call] = []
        self.retained = retained
        self.functions: set[type] = set()
        self.reached: dict[Weight, None] = {}
        self._place, self._by_library = places.caller(), places.is_called_by_library()
        self._handles: list[Any] = []
        self._hooked: dict[int, graph.Node] = {}
        self._splits: set[graph.Node] = set()
        self._mean_weight: Tensor | None = None

        self._meet(self.graph)
        catalog = script.catalog
        # A loss that caches its gradients runs the model inside the backward pass, and nowhere else.
        self.awaits_calls = not any(catalog.within(leaf) for leaf, _ in self.graph.leaves)
        self._reaches_inputs = any(
            not isinstance(leaf, nn.Parameter) and not catalog.get(leaf) and id(leaf) not in script.forward.embedded
            for leaf, _ in script.taps.lacking(self.graph.leaves)
        )

    def _meet(self, found: graph.Graph) -> None:
        outputs = sorted((output for _, _, output in found.marked(Output)), key=lambda each: each.order)
        for output in outputs:
            output.call.used.add(output.index)
        self.calls = list(dict.fromkeys([*self.calls, *(output.call for output in outputs)]))
        leaves = [leaf for leaf, _ in self._script.taps.lacking(found.leaves)]
        self._script.catalog.meet(leaves, [call.module for call in self.calls])

    def attach(self) -> None:
        self._script.taps.take()  # a pass that raised may have left some
        self._script.tell(Collector.pass_begins, self)
        self._watch(self.graph)
        if self.loss is not None and (mean := graph.mean_beneath(self.roots[0])) is not None:
            self.on_gradient(mean, 0, self._take_mean_weight)

    def extend(self, found: graph.Graph) -> None:
        """Takes a graph that is differentiated from within this pass, as by reentrant checkpointing."""
        if self.awaits_calls:
            self._meet(found)
        self._watch(found)

    def _watch(self, found: graph.Graph) -> None:
        self._script.tell(Collector.graph_found, self, found)
        self.functions |= found.functions
        for leaf, node in self._script.taps.lacking(found.leaves):
            weight = self._script.catalog.get(leaf)
            if weight and not self._script.taps.tap(node, leaf, weight) and self._hooked.get(id(leaf)) is not node:
                self._hooked[id(leaf)] = node
                self.on_gradient(node, 0, self._reach_one, weight)
        # Only where FSDP1 splits its flat parameter does it show which of the weights get a gradient.
        for split in found.splits:
            leaf = getattr(split.next_functions[0][0], "variable", None)
            for each in self._script.catalog.within(leaf) if leaf is not None and split not in self._splits else ():
                if each.span and each.span.flat is leaf and each.tensor.requires_grad:
                    self.on_gradient(split, each.span.slot, self._reach_one, each)
            self._splits.add(split)

    def on_gradient(self, node: graph.Node, slot: int, take: Callable[..., Tensor | None], *args: Any) -> None:
        """take is given args and the gradient of one of a node's outputs, and may return another in its place."""
        hook = functools.partial(_give_gradient, functools.partial(take, *args), slot)
        self._handles.append(node.register_prehook(hook))

    def _reach(self, arrivals: list[tuple[Weight, Tensor]]) -> None:
        self.reached.update(dict.fromkeys([weight for weight, _ in arrivals]))
        self._script.tell(Collector.gradients_arrive, arrivals)

    def _reach_one(self, weight: Weight, gradient: Tensor) -> None:
        self._reach([(weight, gradient)])

    def gather(self, asked: Iterable[Any], returned: Any) -> None:
        """Takes the kept gradients, and those that torch.autograd.grad has returned for the asked inputs."""
        given = [(self._script.catalog.get(tensor), each) for tensor, each in zip(asked, returned if asked else ())]
        found = [(weight, each) for weight, each in given if weight is not None and each is not None]
        self._reach(found + self._script.taps.take())

    def _take_mean_weight(self, gradient: Tensor) -> None:
        self._mean_weight = tensors.local(gradient).float().sum()

    def close(self) -> None:
        for handle in self._handles:
            handle.remove()
        # A real run may be done with its model at any time. On a GPU, a kept node would tie later passes to its stream.
        if request.EVERY or not self.calls or torch.cuda.is_initialized():
            self._script.taps.remove()
        self._handles, self._hooked, self.roots, self.graph.marks, self.graph.leaves = [], {}, [], [], []
        self.graph.nodes, self.graph.splits, self._splits = set(), [], set()

    def record(self, loss_scale: float | None, returned: bool) -> records.Pass:
        return records.Pass(
            at=places.describe(self._place),
            loss=self.loss,
            loss_scale=loss_scale,
            mean_weight=self._mean_weight,
            labelled=self.graph.has_labels or any("labels" in call.kwargs for call in self.calls),
            returned=returned,
            by_library=self._by_library,
            uncompiled=self._script.is_uncompiled,
            reaches_inputs=self._reaches_inputs,
            calls=len(self.calls),
            called_at=places.describe(self.calls[0].place) if self.calls else None,
            dtypes=sorted(map(tensors.dtype_name, self._script.forward.dtypes)),
            reached=[weight.number for weight in self.reached],
            chunk=self._script.pipeline.chunk,
            whole_batch=self._script.whole_batch,
        )


@torch._disable_dynamo
def _give_gradient(
    take: Callable[[Tensor], Tensor | None], slot: int, gradients: tuple[Tensor | None, ...]
) -> tuple[Tensor | None, ...] | None:
    replacement = None
    with stopping.our_own_work(), torch.no_grad() if torch.is_grad_enabled() else _AS_IT_IS:
        replacement = None if gradients[slot] is None else take(gradients[slot])
    return None if replacement is None else (*gradients[:slot], replacement, *gradients[slot + 1 :])
