"""Finds what a loss divides the logits by, as the temperature at which a cross entropy best explains its gradient."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

_LOWEST, _HIGHEST = 0.1, 10.0
_GOLDEN = (math.sqrt(5) - 1) / 2
# A loss that is no cross entropy fits at no temperature, and each search takes a moment.
_MOST_FAILURES = 2


class Thermometer:
    def __init__(self) -> None:
        self.latest = 1.0
        # A sampler's, which is the likeliest to be the loss's too.
        self.hint: float | None = None
        self._failures = 0

    def measure(self, residual_at: Callable[[float], float], rounding: float) -> float:
        """residual_at gives the share of some positions' gradients that is left unexplained."""
        residual = functools.cache(residual_at)
        hints = [round(self.hint, 2)] if self.hint and _LOWEST < self.hint < _HIGHEST else []
        best = min([self.latest, *hints], key=residual)
        if residual(best) > rounding and self._failures < _MOST_FAILURES:
            found = round(math.exp(_lowest(lambda x: residual(math.exp(x)), math.log(_LOWEST), math.log(_HIGHEST))), 3)
            found = min(round(found, 2), found, key=lambda each: max(residual(each), rounding))
            is_found = residual(found) < min(residual(best) / 3, 0.05)
            best, self._failures = found if is_found else best, self._failures + (not is_found)
        self.latest = best if residual(best) < 0.1 else self.latest
        return self.latest


def _lowest(function: Callable[[float], float], low: float, high: float) -> float:
    """A golden-section search."""
    left, right = high - _GOLDEN * (high - low), low + _GOLDEN * (high - low)
    while high - low > 2e-3:
        if function(left) < function(right):
            high, right, left = right, left, right - _GOLDEN * (right - low)
        else:
            low, left, right = left, right, left + _GOLDEN * (high - left)
    return (low + high) / 2
