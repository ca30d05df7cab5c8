"""Keeps the gradients that arrive at small weights, so that they can be measured together."""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn

from .weight import Weight

_MOST_ELEMENTS = 1 << 14


class Taps:
    """Its hooks may last for all the passes of a step, since setting one takes longer than measuring the gradient."""

    def __init__(self) -> None:
        # By the node that adds to a weight's gradient.
        self._taps: dict[Any, tuple[Weight, list[tuple[Tensor | None]], Any]] = {}

    def tap(self, node: Any, leaf: Tensor, weight: Weight) -> bool:
        """It is false for a weight whose gradient is too large to keep."""
        if node not in self._taps and leaf.numel() <= _MOST_ELEMENTS and type(leaf) is nn.Parameter:
            kept: list[tuple[Tensor | None]] = []
            self._taps[node] = weight, kept, node.register_prehook(kept.append)
        return node in self._taps

    def take(self) -> list[tuple[Weight, Tensor]]:
        """What has arrived since it was last asked."""
        arrivals = [(weight, each) for weight, kept, _ in self._taps.values() for (each,) in kept if each is not None]
        for _, kept, _ in self._taps.values():
            kept.clear()
        return arrivals

    def remove(self) -> None:
        for _, _, handle in self._taps.values():
            handle.remove()
        self._taps.clear()
