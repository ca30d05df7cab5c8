"""Says where a rank's part of a tensor lies within the whole."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Stretch:
    """Some neighbouring elements of a tensor, as a flat buffer holds them."""

    size: int
    start: int
    length: int
    # The rank's place among those that share the buffer.
    number: int

    def locate(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """For positions in the whole tensor: which of them this part holds, and where."""
        held = (positions >= self.start) & (positions < self.start + self.length)
        return held, positions[held] - self.start


@dataclass(frozen=True)
class Block:
    """What a DTensor's placements leave to a rank."""

    shape: tuple[int, ...]
    # For each axis of the mesh that splits the tensor: the placement, the number of ranks, and this one's place.
    cuts: tuple[tuple[Any, int, int], ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def count(self) -> int:
        return math.prod(ranks for _, ranks, _ in self.cuts)

    @property
    def number(self) -> int:
        return functools.reduce(lambda number, cut: number * cut[1] + cut[2], self.cuts, 0)

    def locate(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        held, within, stride = torch.ones_like(positions, dtype=torch.bool), torch.zeros_like(positions), 1
        for axis in reversed(range(len(self.shape))):
            own = self._indices(axis)
            place = torch.full((self.shape[axis],), -1, device="cpu")
            place[own] = torch.arange(len(own), device="cpu")
            found, positions = place[positions % self.shape[axis]], positions // self.shape[axis]
            held, within, stride = held & (found >= 0), within + found * stride, stride * len(own)
        return held, within[held]

    def _indices(self, axis: int) -> Tensor:
        """Each placement splits the axis's indices as it splits the tensor."""
        indices = torch.arange(self.shape[axis], device="cpu")
        indices = indices.view([-1 if each == axis else 1 for each in range(len(self.shape))])
        for placement, ranks, place in self.cuts:
            if placement.dim % len(self.shape) == axis:
                indices = placement._split_tensor(indices, ranks, with_padding=False)[0][place]
        return indices.flatten()


@dataclass
class Part:
    """Stands for a whole tensor, of which a rank has these elements."""

    elements: Tensor
    where: Stretch | Block


def block_of(tensor: Any, axes: list[int] | None = None) -> Block:
    """Takes a DTensor, and the axes of its mesh that count, if not all do."""
    mesh = tensor.device_mesh
    cuts = (
        (placement, mesh.size(axis), mesh.get_coordinate()[axis])
        for axis, placement in enumerate(tensor.placements)
        if hasattr(placement, "_split_tensor") and mesh.size(axis) > 1 and (axes is None or axis in axes)
    )
    return Block(tuple(tensor.shape), tuple(cuts))


def summands(tensor: Any) -> int:
    """How many ranks hold a DTensor that is yet to be summed."""
    is_sum = (each.is_partial() and "avg" not in str(each.reduce_op).lower() for each in tensor.placements)
    return math.prod(tensor.device_mesh.size(axis) for axis, each in enumerate(is_sum) if each)
