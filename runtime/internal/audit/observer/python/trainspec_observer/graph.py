"""Reads the autograd graph behind a loss."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from .forward import MARKS, marked_kinds

Node = Any
T = TypeVar("T")

_LEAF, _SPLIT = torch._C._functions.AccumulateGrad, torch._C._functions.SplitWithSizesBackward0
_MEANS = ("MeanBackward0",)
_REDUCTION_MEAN = 1
# These nodes only move values about.
_MOVES = (
    "View",
    "Reshape",
    "UnsafeView",
    "Squeeze",
    "Unsqueeze",
    "Permute",
    "Transpose",
    "TBackward",
    "Slice",
    "Select",
)
_MOVES += ("Index", "Clone", "ToCopy", "Alias", "Expand")  # type: ignore[assignment]
_ADDS = ("AddBackward", "SubBackward", "Rsub", "Neg", "SumBackward", "MeanBackward", "Stack", "CatBackward")


@dataclass
class Graph:
    # Each leaf tensor, with the node that adds to its gradient.
    leaves: list[tuple[Tensor, Node]] = field(default_factory=list)
    marks: list[tuple[Node, int, Any]] = field(default_factory=list)
    # The autograd.Function classes that it uses.
    functions: set[type] = field(default_factory=set)
    has_labels: bool = False
    nodes: set[Node] = field(default_factory=set)
    splits: list[Node] = field(default_factory=list)

    def marked(self, kind: type[T]) -> list[tuple[Node, int, T]]:
        return [each for each in self.marks if isinstance(each[2], kind)]


def starts(roots: Any) -> list[Node]:
    """A pipeline keeps only an edge of the graph in the place of an output that it has sent on."""
    if isinstance(roots, Tensor):
        return [] if roots.grad_fn is None else [roots.grad_fn]
    if hasattr(roots, "output_nr"):
        return [roots.node]
    return [node for each in roots for node in starts(each)] if isinstance(roots, (list, tuple)) else []


def walk(roots: list[Tensor], keep_marks: bool) -> Graph:
    return walk_from(starts(roots), keep_marks)


def walk_from(nodes: list[Node], keep_marks: bool) -> Graph:
    graph, pending = Graph(), list(nodes)
    graph.nodes = seen = set(pending)
    while pending:
        node = pending.pop()
        if (kind := type(node)) is _LEAF:
            graph.leaves.append((node.variable, node))
            continue
        if kind in marked_kinds and MARKS in (metadata := node.metadata):
            graph.marks += [(node, *each) for each in (metadata[MARKS] if keep_marks else metadata.pop(MARKS))]
        if kind is _SPLIT:
            graph.splits.append(node)
        for child, _ in node.next_functions:
            if child is not None and child not in seen:
                seen.add(child)
                pending.append(child)
    kinds = set(map(type, seen))
    graph.has_labels = any(each.__name__.startswith("NllLoss") for each in kinds)
    graph.functions = {each._forward_cls for each in kinds if hasattr(each, "_forward_cls")}
    return graph


def mean_beneath(loss: Tensor) -> Node | None:
    """The node that takes a mean over the batch, if the loss is only that times constants."""
    node = loss.grad_fn
    while node is not None:
        name = type(node).__name__
        if name in _MEANS or getattr(node, "_saved_reduction", None) == _REDUCTION_MEAN:
            return node
        children = [child for child, _ in node.next_functions if child is not None]
        if not name.startswith(("Div", "Mul", "ToCopy")) or len(children) != 1:
            return None
        node = children[0]
    return None


def summands(loss: Tensor) -> set[Node]:
    """The nodes whose values the loss only weighs by constants, and adds up."""
    found, pending = set(), [loss.grad_fn]
    while pending:
        node = pending.pop()
        if node is None or node in found:
            continue
        found.add(node)
        name, children = type(node).__name__, [child for child, _ in node.next_functions]
        scales = (
            name.startswith("MulBackward")
            and None in children
            or name.startswith("DivBackward")
            and not any(children[1:])
        )
        if scales or name.startswith((*_ADDS, *_MOVES)) or name == "MulBackward1":
            pending += children
    return found


def subtracts_from_itself(found: Graph) -> bool:
    differences = (node.next_functions for node in found.nodes if type(node).__name__ == "SubBackward0")
    return any(sides[0] == sides[-1] and len(sides) == 2 for sides in differences)


def producer(tensor: Tensor) -> str:
    """The operation that computed a tensor's values, as in LogSoftmax."""
    node = tensor.grad_fn
    while node is not None and type(node).__name__.startswith(_MOVES) and node.next_functions:
        node = node.next_functions[0][0]
    return type(node).__name__.partition("Backward")[0]


def reaches_weights(roots: list[Tensor]) -> bool:
    return any(isinstance(leaf, nn.Parameter) for leaf, _ in walk(roots, keep_marks=True).leaves)
