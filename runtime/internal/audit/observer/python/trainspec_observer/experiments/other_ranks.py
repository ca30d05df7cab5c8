"""Stands in for the other ranks, which are not making the same calls and would never answer."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist
from torch import Tensor


class OtherRanks:
    """Each seems to hold this rank's rows, in another order and scaled by likeness."""

    def __init__(self, rank: int, size: int, likeness: float, gathered: Callable[[Tensor, list[Tensor]], None]) -> None:
        self._rank, self._size, self._likeness, self._gathered = rank, size, likeness, gathered

    @contextlib.contextmanager
    def standing_in(self) -> Iterator[None]:
        """The script may have left its process group by now."""
        stand_ins: dict[str, Any] = {
            "is_initialized": lambda: True,
            "get_rank": lambda *_, **__: self._rank,
            "get_world_size": lambda *_, **__: self._size,
            "all_gather": self._all_gather,
            **dict.fromkeys(("all_gather_into_tensor", "all_gather_single"), self._all_gather_into_tensor),
            **dict.fromkeys(("all_reduce", "broadcast", "barrier"), lambda *_, **__: mock.Mock()),
        }
        with mock.patch.multiple(dist, **{name: each for name, each in stand_ins.items() if hasattr(dist, name)}):
            yield

    def _all_gather(self, tensor_list: list[Tensor], tensor: Tensor, *_: Any, **__: Any) -> Any:
        with torch.no_grad():
            for rank, each in enumerate(tensor_list):
                is_own = rank == self._rank or not tensor.is_floating_point() or tensor.dim() < 2
                each.copy_((tensor if is_own else tensor.roll(1, 0) * self._likeness).view_as(each))
        self._gathered(tensor, tensor_list)
        return mock.Mock()

    def _all_gather_into_tensor(self, output_tensor: Tensor, input_tensor: Tensor, *_: Any, **__: Any) -> Any:
        self._all_gather(list(output_tensor.detach().chunk(self._size)), input_tensor)
        self._gathered(input_tensor, [output_tensor])
        return mock.Mock()
