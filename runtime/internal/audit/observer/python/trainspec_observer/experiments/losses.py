"""Describes what goes into the functions that expect logits, or logarithms of probabilities."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from .. import graph, places, records
from .cuts import Cuts
from .own_step import Witness
from .provenance import Operation, Provenance, Source

# The axis along which each has its classes, if that is fixed.
_CLASS_AXES = {
    "cross_entropy": 1,
    "nll_loss": 1,
    "ctc_loss": -1,
    "kl_div": None,
    "log_softmax": None,
    "logsumexp": None,
    "binary_cross_entropy_with_logits": None,
    "log_sigmoid": None,
}
_MOST_CALLS, _ROWS_MEASURED = 32, 64


@dataclass(eq=False)
class Gather(Source):
    rows: int


@dataclass
class _Contrast:
    """A cross entropy whose classes are the rows of all ranks."""

    operation: Source
    logits: Tensor
    targets: Tensor
    gathered_rows: int
    cut: Source | None


class Losses(Witness):
    def __init__(self, provenance: Provenance, cuts: Cuts) -> None:
        self._provenance, self._cuts = provenance, cuts
        self._calls: list[tuple[graph.Node, records.LossInput]] = []
        self.contrasts: list[_Contrast] = []
        provenance.told.append(self._saw)

    def gathered(self, own: Tensor, results: list[Tensor]) -> None:
        self._cuts.gathered(own, results)
        if own.is_floating_point() and own.dim() > 1:
            gather = Gather("all_gather", places.operation(), len(own) * sum(map(torch.numel, results)) // own.numel())
            for each in results:
                self._provenance.add(each, gather)

    def _saw(self, op: Operation) -> None:
        if (
            op.name not in _CLASS_AXES
            or not op.outputs
            or not op.outputs[0].requires_grad
            or len(self._calls) >= _MOST_CALLS
        ):
            return
        given, axis = op.inputs[0], _CLASS_AXES[op.name]
        total = None
        if axis is not None:
            rows = given.detach()[:_ROWS_MEASURED] if given.dim() > 1 else given.detach()[None]
            total = rows.float().logsumexp(axis).abs().median()
        wants_log_target = op.name == "kl_div" and op.kwargs.get("log_target")
        target_is_positive = bool(wants_log_target and (op.inputs[1] >= 0).all() and op.inputs[1].any())
        operation = op.as_source(Source)
        found = records.LossInput(operation.record(), graph.producer(given), total, target_is_positive, False)
        self._calls.append((op.outputs[0].grad_fn, found))
        gathers = self._provenance.of(given, Gather)
        if op.name == "cross_entropy" and gathers and given.dim() == 2 and op.inputs[1].dim() == 1:
            cut = next((each.cut for each in self._cuts.stops(given) if each.cut.name == "all_gather"), None)
            rows_of_all = min(each.rows for each in gathers)
            self.contrasts.append(_Contrast(operation, given.detach().clone(), op.inputs[1].clone(), rows_of_all, cut))

    def within(self, loss: Tensor) -> list[records.LossInput]:
        nodes, summands = graph.walk([loss], keep_marks=True).nodes, graph.summands(loss)
        for node, each in self._calls:
            each.is_whole_loss = node in summands and not any("Logsumexp" in type(other).__name__ for other in summands)
        return [each for node, each in self._calls if node in nodes]


def compare_contrasts(first: list[_Contrast], second: list[_Contrast]) -> list[records.Contrast]:
    """Takes two runs that differ only in the other ranks' rows."""
    found = []
    for a, b in zip(first, second):
        moved = (a.logits != b.logits) & a.logits.isfinite()
        # The rows of this rank's own queries have logits that stay, as well as those that move.
        own = moved.any(1) & (~moved & (a.logits > a.logits.min())).any(1) & (a.targets >= 0)
        if own.any():
            foreign = moved[own].gather(1, a.targets[own, None]).float().mean()
            cut = a.cut.record() if a.cut else None
            found.append(records.Contrast(a.operation.record(), len(moved), a.gathered_rows, foreign, cut))
    return found
