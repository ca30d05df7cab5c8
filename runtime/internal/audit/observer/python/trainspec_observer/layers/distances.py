"""Measures how far a unit's numbers are from the reference's, relative to their size."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .trial import Trial, output_gradient, without_padding

# How far two roundings move a number. fp32 is given room for long sums, and quantised kernels round their input.
LEAST_FLOORS = {"fp32": 2e-5, "tf32": 2**-9, "fp16": 2**-9, "bf16": 2**-7, "quantised": 2**-6}
# In fewer elements, a sum that cancels by chance makes rounding look large.
_FEWEST_ROUNDED_ELEMENTS = 16


class Measure:
    """Knows the reference's exact trial of one unit."""

    def __init__(self, exact: Trial, given: Tensor | None, real: Tensor | None, precision: str, routes: bool) -> None:
        self._exact, self._given, self._real = exact, given, real
        self._least, self._is_rounded = LEAST_FLOORS[precision], precision != "fp32"
        # Rounding sends a few tokens to other experts, which changes those tokens and every weight's gradient.
        self._by_median = routes and self._is_rounded

    def least_floor(self, kind: str) -> float:
        """Rounding puts about that share of a ReLU's inputs on its other side, each with its whole gradient."""
        return float(self._least**0.5 if kind.endswith("gradient") and self._exact.has_kinks else self._least)

    def distances(self, other: Trial) -> dict[tuple[str, str], float]:
        """In the order in which they are computed."""
        exact, found = self._exact, {}
        for key in () if self._by_median else exact.inner:
            found[key] = self.between(other.inner.get(key), exact.inner[key])
        found["output", ""] = self.between(other.output, exact.output, self._given)
        position = {name: i for i, (kind, name) in enumerate(exact.inner) if kind == "inner_output"}
        for name in sorted(exact.gradients, key=lambda name: -position.get(_module_of(name), len(exact.inner))):
            if not self._by_median and name in other.gradients:
                measure = _by_element if self._is_rounded and name in exact.vectors else self.between
                found["gradient", name] = measure(other.gradients[name], exact.gradients[name])
        if exact.input_gradient is not None:
            passed_on = output_gradient(exact.output, self._real)
            found["input_gradient", ""] = self.between(other.input_gradient, exact.input_gradient, passed_on)
        return {key: each for key, each in found.items() if each is not None}

    def between(self, other: Tensor | None, exact: Tensor, passed_on: Tensor | None = None) -> float | None:
        """Each token counts alike, and by what the layer adds to what it passes on. Nothing to compare gives None."""
        if other is None or other.shape != exact.shape or self._is_rounded and exact.numel() < _FEWEST_ROUNDED_ELEMENTS:
            return None

        if exact.dim() != 3 and passed_on is None:  # as below, in the few operations that a folded tensor needs
            whole, distance = float(exact.norm()), float(exact.dist(other.to(exact)))
            return min(1e6, distance / max(whole, 1e-30)) if math.isfinite(whole + distance) else None

        def norms(tensor: Tensor) -> Tensor:
            tensor = without_padding(tensor, self._real)
            return tensor.flatten(0, 1).norm(dim=1) if tensor.dim() == 3 else tensor.norm().view(1)

        added = exact
        if passed_on is not None and passed_on.shape == exact.shape and passed_on.is_floating_point():
            added = exact - passed_on.to(exact)
        # Each wait for a GPU lasts until the script's process gives it up.
        error, size, own = torch.stack([norms(other.to(exact) - exact), norms(exact), norms(added)]).cpu()
        if not size.isfinite().all() or not error.isfinite().all():
            return None
        counts = (size > 0) | (error > 0)
        size = torch.minimum(size, torch.maximum(own, size / 100))
        if not counts.any():
            return 0.0
        shares = error[counts] / size[counts].clamp(min=size[counts].median().clamp(min=1e-30))
        return min(1e6, float(shares.median() if self._by_median else shares.square().mean().sqrt()))


def _by_element(other: Tensor, exact: Tensor) -> float | None:
    """In a trained model one element of a gain's gradient may outweigh the rest, and its rounding is mere chance."""
    share = float((other - exact).abs().median() / exact.abs().median().clamp(min=1e-30))
    return min(1e6, share) if len(exact) >= _FEWEST_ROUNDED_ELEMENTS and share >= 0 else None


def _module_of(weight: str) -> str:
    return weight.rpartition(".")[0].removesuffix(".lora_A").removesuffix(".lora_B")
