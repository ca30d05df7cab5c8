"""Recovers what each position is trained to predict, and with what weight, whatever the loss code.

Under cross entropy, a position's gradient in the logits is weight × (softmax − onehot(target)). In the last hidden
state it is that times the head's matrix.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

NO_TARGET = -1
# A fit is good if it leaves less than this share of the gradient unexplained.
GOOD_RESIDUAL = 0.1
_ELEMENTS_AT_ONCE = 1 << 23
# A GPU would wait for the launches of more. So many take far less memory than the logits do.
_MOST_CHUNKS_OF_LOGITS = 16

Columns = tuple[Tensor, Tensor, Tensor, Tensor]


@dataclass
class Fit:
    """One entry for each position. A weight is NaN where the model is too sure for it to be measured."""

    targets: Tensor
    weights: Tensor
    residuals: Tensor
    cross_entropy: Tensor
    vocabulary: int
    temperature: float

    def typical_residual(self) -> float:
        measured = self.residuals[(self.targets != NO_TARGET) & ~self.weights.isnan()]
        return float(measured.median()) if len(measured) else 0.0

    def share_explained(self) -> float:
        good = self.residuals[self.targets != NO_TARGET] < GOOD_RESIDUAL
        return float(good.float().mean()) if len(good) else 1.0


def from_logits(logits: Tensor, gradient: Tensor, temperature: float) -> Fit:
    logits, gradient = logits.flatten(0, -2), gradient.flatten(0, -2)

    def fit(rows: Tensor, g: Tensor) -> Columns:
        p = _softmax(logits[rows], temperature)
        # The target has the lowest gradient, or the highest if the weight is negative.
        guesses = torch.stack([g.argmin(1), g.argmax(1)], 1)
        along = _dot(g, p)[:, None] - g.gather(1, guesses)
        lengths = _dot(p, p)[:, None] - 2 * p.gather(1, guesses) + 1
        best = (along.square() / lengths.clamp(min=1e-6)).argmax(1, keepdim=True)
        target, along, length = (each.gather(1, best)[:, 0] for each in (guesses, along, lengths))
        return _settle(p, target, along / length, _residual(along, length, g), is_half(logits, gradient))

    return _in_chunks(gradient, logits.shape[1], temperature, fit)


def from_hidden(
    hidden: Tensor,
    gradient: Tensor,
    head: Tensor,
    bias: Tensor | None,
    guesses: Tensor,
    dtype: torch.dtype,
    temperature: float,
) -> Fit:
    """guesses holds each position's likely target, which spares most of them a search. dtype is the logits'."""
    hidden, gradient = hidden.flatten(0, -2), gradient.flatten(0, -2)
    rounded, bias = head.to(dtype), None if bias is None else bias.to(dtype)

    def fit(rows: Tensor, g: Tensor) -> Columns:
        logits = torch.nn.functional.linear(hidden[rows].to(dtype), rounded, bias)
        p = _softmax(logits, temperature)
        mean = (p.to(head.dtype) @ head).float()
        target = guesses[rows].clamp(0, len(head) - 1)

        def measure() -> tuple[Tensor, Tensor]:
            direction = mean - head[target].float()
            along, length = _dot(g, direction), _dot(direction, direction)
            return along / length, _residual(along, length, g)

        missed = ~(measure()[1] < GOOD_RESIDUAL)
        if missed.any():
            target[missed] = _search(g[missed], mean[missed], head)
        return _settle(p, target, *measure(), is_half(logits, hidden, gradient))

    return _in_chunks(gradient, len(head), temperature, fit)


def _search(g: Tensor, mean: Tensor, head: Tensor) -> Tensor:
    """The row of the head whose distance from the mean lies most along the gradient."""
    along = _dot(g, mean)[:, None] - (g.to(head.dtype) @ head.T).float()
    squares = torch.linalg.vector_norm(head, dim=1, dtype=torch.float32).square()
    lengths = _dot(mean, mean)[:, None] - 2 * (mean.to(head.dtype) @ head.T).float() + squares
    return (along.square() / lengths.clamp(min=1e-3 * float(squares.mean()))).argmax(1)


def _settle(p: Tensor, target: Tensor, weight: Tensor, residual: Tensor, half: bool) -> Columns:
    """Where the model is nearly sure of the target, the gradient is mostly rounding."""
    highest, likeliest = p.max(1)
    sure = (highest > (0.9 if half else 0.99)) & ((target == likeliest) | ~(residual < GOOD_RESIDUAL))
    target = torch.where(sure, likeliest, target)
    cross_entropy = -p.gather(1, target[:, None])[:, 0].clamp(min=1e-30).log()
    return target, weight.masked_fill(sure, torch.nan), residual.masked_fill(sure, 0), cross_entropy


def _in_chunks(gradient: Tensor, vocabulary: int, temperature: float, fit: Callable[[Tensor, Tensor], Columns]) -> Fit:
    zeros = torch.zeros(len(gradient), dtype=torch.float32, device=gradient.device)
    whole = Fit(
        torch.full_like(zeros, NO_TARGET, dtype=torch.int64),
        zeros,
        zeros.clone(),
        zeros.clone(),
        vocabulary,
        temperature,
    )
    largest = torch.maximum(gradient.amax(1), -gradient.amin(1)).float()
    at_once = max(_ELEMENTS_AT_ONCE, gradient.numel() // _MOST_CHUNKS_OF_LOGITS)
    for rows in largest.ne(0).nonzero()[:, 0].split(max(1, at_once // vocabulary)):
        if len(rows):
            # Scaled to 1, so that no square underflows.
            target, weight, residual, cross_entropy = fit(rows, gradient[rows].float().div_(largest[rows, None]))
            whole.targets[rows], whole.weights[rows] = target, weight * largest[rows] * temperature
            whole.residuals[rows], whole.cross_entropy[rows] = residual, cross_entropy
    return whole


def _softmax(logits: Tensor, temperature: float) -> Tensor:
    return (logits.float() if temperature == 1 else logits.float() / temperature).softmax(1)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return torch.linalg.vecdot(a, b)


def _residual(along: Tensor, length: Tensor, g: Tensor) -> Tensor:
    return (1 - along.square() / (length * _dot(g, g))).clamp(min=0).sqrt().nan_to_num(1)


def is_half(*values: Tensor) -> bool:
    return any(each.element_size() < 4 for each in values)
