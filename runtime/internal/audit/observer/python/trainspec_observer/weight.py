"""One of the model's weights, wherever its elements lie."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from . import request, tensors
from .sharding.flat import Span
from .sharding.parts import Part


class Resized(Exception):
    """Its message says which weight, for the report."""


@dataclass(eq=False)
class Weight:
    number: int
    tensor: Tensor
    name: str
    owner: nn.Module | None
    # The same for the weight that takes its place when the script builds its model again.
    signature: str
    # It is None unless the weight is trained within a flat buffer.
    span: Span | None
    compute_dtype: torch.dtype
    # Its count of elements, and its sample's, when it was first seen. Later records are read by those.
    first_size: int = field(init=False)
    sample_size: int = field(init=False)

    def __post_init__(self) -> None:
        self.first_size = self.shape.numel()
        self.sample_size = min(self.first_size, request.SAMPLE_SIZE)

    @property
    def shape(self) -> torch.Size:
        return self.span.shape if self.span else self.tensor.shape

    @property
    def is_sharded(self) -> bool:
        """ZeRO-1 and ZeRO-2 split only what the optimiser holds."""
        if self.span is None:
            return tensors.is_distributed(self.tensor)
        return self.span.flat is not None or hasattr(self.tensor, "ds_shape")

    @property
    def stored(self) -> Tensor:
        """What an optimiser holds."""
        return self.span.stored if self.span else self.tensor

    @property
    def values(self) -> Tensor | Part:
        return self.span.values if self.span else self.tensor

    @property
    def gradient(self) -> Tensor | Part | None:
        if self.span is None and type(self.tensor) is nn.Parameter:  # most are, and each pass asks for all
            return self.tensor.grad
        gradient = self.stored.grad
        if gradient is not None and tensors.is_distributed(gradient) and tensors.is_distributed(self.tensor):
            return _split_as(self.tensor, gradient)
        return self.within(gradient)

    def within(self, like_stored: Tensor | None) -> Tensor | Part | None:
        return self.span.within(like_stored) if self.span else like_stored


def refuse_resized(weights: Iterable[Weight], up_to: float = request.SAMPLE_SIZE) -> None:
    """Sizes past up_to count as equal. Within one step, it is enough that a sample keeps its length."""
    for each in weights:
        if min(each.first_size, up_to) != min(each.shape.numel(), up_to):
            raise Resized(f"{each.name or 'a weight'} changed its size during the run, to {list(each.shape)}")


def _split_as(weight: Any, gradient: Any) -> Tensor:
    """A split weight may get a replicated gradient. Taking this rank's part of that needs no other rank."""
    wanted = tuple(
        of_weight if own.is_replicate() and of_weight.is_shard() else own
        for of_weight, own in zip(weight.placements, gradient.placements)
    )
    return gradient if wanted == gradient.placements else gradient.detach().redistribute(placements=wanted)
