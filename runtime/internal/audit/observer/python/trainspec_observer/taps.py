"""Keeps the gradients that arrive at small weights, so that they can be measured together."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .weight import Weight

_MOST_ELEMENTS = 1 << 14


class _Tap(NamedTuple):
    weight: Weight
    shape: torch.Size
    kept: list[tuple[Tensor | None]]
    hook: Any


class Taps:
    """Its hooks may last for all the passes of a step, since setting one takes longer than measuring the gradient."""

    def __init__(self) -> None:
        # By the node that adds to a weight's gradient.
        self._taps: dict[Any, _Tap] = {}

    def lacking(self, leaves: list[tuple[Tensor, Any]]) -> list[tuple[Tensor, Any]]:
        """Those of a graph's leaves that have no tap. The others are known weights."""
        return [each for each in leaves if each[1] not in self._taps]

    def tap(self, node: Any, leaf: Tensor, weight: Weight) -> bool:
        """It is false for a weight whose gradient is too large to keep."""
        if is_small := leaf.numel() <= _MOST_ELEMENTS and type(leaf) is nn.Parameter:
            kept: list[tuple[Tensor | None]] = []
            self._taps[node] = _Tap(weight, leaf.shape, kept, node.register_prehook(kept.append))
        return is_small

    def take(self) -> list[tuple[Weight, Tensor]]:
        """What has arrived since it was last asked."""
        arrivals = []
        for weight, _, kept, _ in self._taps.values():
            while kept:
                if (gradient := kept.pop()[0]) is not None:
                    arrivals.append((weight, gradient))
        return arrivals

    def remove(self) -> None:
        for tap in self._taps.values():
            tap.hook.remove()
        self._taps.clear()

    def remove_if_stale(self) -> None:
        """A node that we keep alive insists on the shape that its weight had."""
        if any(node.variable.shape != tap.shape for node, tap in self._taps.items()):
            self.remove()
