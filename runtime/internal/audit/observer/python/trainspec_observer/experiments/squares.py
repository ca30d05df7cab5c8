"""Finds a column and a row of one length that meet by broadcasting, and whose square is averaged into the loss."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from .. import records
from .provenance import Operation, Provenance, Source

REGRESSION_LOSSES = {"mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss"}
_PAIRING = {"add", "sub", "mul", "div", "truediv", "min", "max", "minimum", "maximum", *REGRESSION_LOSSES}
# A square that is meant goes on into something else, such as a product of matrices, a softmax or a mask.
_AVERAGING = {
    *_PAIRING,
    *(
        "abs",
        "neg",
        "softplus",
        "log_sigmoid",
        "sigmoid",
        "relu",
        "pow",
        "square",
        "sqrt",
        "exp",
        "log",
        "clamp",
        "clip",
        "where",
        "mean",
        "sum",
        "norm",
    ),
    *("to", "float", "detach", "clone", "contiguous", "view", "reshape", "flatten", "squeeze", "unsqueeze", "stack"),
}


@dataclass(eq=False)
class Square(Source):
    shapes: list[torch.Size]
    are_both_trained: bool


class Squares:
    def __init__(self, provenance: Provenance) -> None:
        self._provenance = provenance
        provenance.told.append(self._saw)

    def _saw(self, op: Operation) -> None:
        picks = op.name in ("min", "max") and len(op.inputs) == 1
        # Distances between all pairs add a true square, of products, to that of the lengths.
        shapes = [each.shapes[2] for each in op.sources if isinstance(each, Square)]
        meets_pairs = any(each.shape in shapes and not self._provenance.of(each, Square) for each in op.inputs)
        if picks or meets_pairs or op.name not in _AVERAGING:
            op.sources = {each for each in op.sources if not isinstance(each, Square)}
        elif op.name in _PAIRING and len(op.inputs) == 2 and op.inputs[0].dim() != op.inputs[1].dim():
            a, b = op.inputs
            shape = torch.broadcast_shapes(a.shape, b.shape)
            if _are_one_for_one(a, b) and shape.numel() > a.numel():
                op.sources = {
                    *op.sources,
                    op.as_source(Square, [a.shape, b.shape, shape], a.requires_grad and b.requires_grad),
                }

    def within(self, loss: Tensor) -> list[records.Broadcast]:
        found = sorted(self._provenance.of(loss, Square), key=lambda each: each.place or ("", 0))
        return [
            records.Broadcast(
                each.record(), list(each.shapes[0]), list(each.shapes[1]), list(each.shapes[2]), each.are_both_trained
            )
            for each in found
        ]


def _are_one_for_one(a: Tensor, b: Tensor) -> bool:
    """Pairs are meant where both sides are the same values, or are the model's and one was just given a new axis."""
    column = max(a, b, key=Tensor.dim)
    is_made_a_column = type(column.grad_fn).__name__.startswith(("Unsqueeze", "View", "Reshape"))
    if a.squeeze().shape != b.squeeze().shape or a.requires_grad and b.requires_grad and is_made_a_column:
        return False
    return (a.is_floating_point() or b.is_floating_point()) and not bool((a.squeeze() == b.squeeze()).all())
