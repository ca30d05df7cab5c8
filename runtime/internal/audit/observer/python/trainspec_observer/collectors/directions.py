"""Works out the step of the optimisers whose formula needs a whole tensor, for a learning rate of 1."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .. import records, tensors


def direction(family: str, weight: Tensor, state: dict[str, Any], group: dict[str, Any]) -> records.Direction | None:
    if family not in ("Muon", "Adafactor") or weight.grad is None or tensors.is_distributed(weight):
        return None
    if family == "Adafactor":
        return records.Direction(tensors.sample(_adafactor(weight, state, group)), 0.0)
    # Muon rounds to bf16, and its iteration magnifies that where the gradient has a low rank.
    rounded, exact = (_muon(weight, state, group, dtype) for dtype in (torch.bfloat16, torch.float32))
    return records.Direction(tensors.sample(rounded), _rms(rounded - exact))


def _rms(tensor: Tensor) -> float:
    return float(tensor.float().square().mean().sqrt())


def _muon(weight: Tensor, state: dict[str, Any], group: dict[str, Any], dtype: torch.dtype) -> Tensor:
    """The momentum, made nearly orthogonal by a Newton-Schulz iteration."""
    gradient, keep, (rows, columns) = weight.grad, group["momentum"], weight.shape
    momentum = state.get("momentum_buffer", torch.zeros_like(gradient)).lerp(gradient, 1 - keep)
    x = (gradient.lerp(momentum, keep) if group["nesterov"] else momentum).to(dtype)
    x = x.T if rows > columns else x
    x = x / x.norm().clamp(min=group["eps"])
    linear, cubic, quintic = group["ns_coefficients"]
    for _ in range(group["ns_steps"]):
        square = x @ x.T
        x = x.addmm(square.addmm(square, square, beta=cubic, alpha=quintic), x, beta=linear)
    squared_scales = {"match_rms_adamw": 0.04 * max(rows, columns), "spectral_unclamped": rows / columns}
    scale = squared_scales.get(group["adjust_lr_fn"], max(1, rows / columns)) ** 0.5
    return (x.T if rows > columns else x).float() * scale


def _adafactor(weight: Tensor, state: dict[str, Any], group: dict[str, Any]) -> Tensor:
    gradient = weight.grad.float() * (-1 if group["maximize"] else 1)
    count, (tiny, least_size) = float(state.get("step", 0)) + 1, group["eps"]
    tiny, share = tiny or torch.finfo(weight.dtype).eps, count ** group["beta2_decay"]

    def average(name: str, squares: Tensor) -> Tensor:
        return (1 - share) * state.get(name, 0) + share * squares

    if weight.dim() > 1:
        rows = average("row_var", gradient.square().mean(-1, keepdim=True))
        columns = average("col_var", gradient.square().mean(-2, keepdim=True))
        variance = rows * columns / rows.mean(-2, keepdim=True).clamp(min=tiny)
    else:
        variance = average("variance", gradient.square())
    step = gradient / variance.sqrt().clamp(min=tiny)
    capped_rate = min(1, count**-0.5 / float(group["lr"] or 1))
    return step * capped_rate * max(least_size, _rms(weight)) / max(1, _rms(step) / group["d"])
