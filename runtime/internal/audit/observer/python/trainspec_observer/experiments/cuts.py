"""Finds the values that come from trained weights, and reach the loss without their gradient."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from .. import graph, places, records
from .provenance import Operation, Provenance, Source


@dataclass(eq=False)
class Cut(Source):
    """Where a value lost its gradient. It marks only tensors that have none."""

    node: graph.Node


@dataclass(eq=False)
class Stop(Source):
    """Where such a value joined the computation of the loss."""

    cut: Cut
    node: graph.Node
    # The value, if it is one number that is added or subtracted.
    term: float | None


class _CutNumber(float):
    """What item() gives, so that it is still known after it has been weighed or summed."""

    cut: Cut

    @classmethod
    def of(cls, value: Any, cut: Cut) -> Any:
        if not isinstance(value, float):
            return value
        number = cls(value)
        number.cut = cut
        return number


def _keeping_cut(name: str) -> Any:
    return lambda self, other: _CutNumber.of(getattr(float, name)(self, other), self.cut)


for _name in ("add", "radd", "mul", "rmul", "truediv"):
    setattr(_CutNumber, f"__{_name}__", _keeping_cut(f"__{_name}__"))


class Cuts:
    def __init__(self, provenance: Provenance) -> None:
        self._provenance = provenance
        provenance.told.append(self._saw)

    def _saw(self, op: Operation) -> None:
        with_gradient = next((each for each in op.inputs if each.requires_grad), None)
        cuts = {each for each in op.sources if isinstance(each, Cut)}
        numbers = [each for each in op.args if isinstance(each, _CutNumber)]
        if with_gradient is None and not cuts and not numbers:
            return
        op.sources = op.sources - cuts
        # A custom function computes without gradients, and is given one afterwards.
        held = [
            (each, cut)
            for each in op.inputs
            if cuts and not each.requires_grad
            for cut in self._provenance.of(each, Cut)
        ]
        held += [(each, each.cut) for each in numbers]
        if op.outputs and op.outputs[0].requires_grad:
            is_term = op.name in ("add", "sub") and op.outputs[0].numel() == 1
            for value, cut in held:
                op.sources.add(op.as_source(Stop, cut, op.outputs[0].grad_fn, float(value) if is_term else None))
        elif op.name == "item" or op.outputs and op.outputs[0].is_floating_point():
            first = held[0][1] if held else with_gradient is not None and op.as_source(Cut, with_gradient.grad_fn)
            if first:
                op.sources.add(first)
                op.result = _CutNumber.of(op.result, first)

    def gathered(self, own: Tensor, results: list[Tensor]) -> None:
        if own.requires_grad or self._provenance.of(own, Cut):
            for each in results:
                self._provenance.add(each, Cut("all_gather", places.operation(), None))

    def stops(self, tensor: Tensor) -> list[Stop]:
        return sorted(self._provenance.of(tensor, Stop), key=lambda each: each.cut.place or ("", 0))

    def passes_straight_through(self, loss: Tensor) -> bool:
        """Whether a value is added to its own distance from another, as in x + (q - x).detach()."""
        differences = [
            each for each in self.stops(loss) if each.name == "add" and type(each.cut.node).__name__ == "SubBackward0"
        ]
        return any(each.node and each.cut.node.next_functions[1] in each.node.next_functions for each in differences)

    def dead_terms(self, loss: Tensor) -> list[records.Operation]:
        """A term that is taken away again, as in s - s.detach() + v, only changes what the loss displays."""
        summands = graph.summands(loss)
        terms = [each for each in self.stops(loss) if each.term and each.node in summands]
        origins = [each.cut.node for each in terms if each.cut.node is not None]
        if summands.intersection([*origins, *(child for node in origins for child, _ in node.next_functions)]):
            return []
        return [each.cut.record() for each in terms]
