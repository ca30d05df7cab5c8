"""Knows how each library spreads a model over ranks. The rest of the observer asks here, and rules never need to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from . import heap, records, tensors

Search = Callable[[str], list[Any]]

# Modules that only pass a call on to the model, and what wrappers add to the names of its parts.
_PASSING_ON = ("DistributedDataParallel", "DeepSpeedEngine")
_WRAPPERS = (*_PASSING_ON, "DataParallel", "OptimizedModule")
_WRAPPED = {"_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module", "_forward_module"}
# The classes that adapters look for, beside modules.
SOUGHT = ("FSDPParam",)


@dataclass(frozen=True)
class Adapter:
    name: str
    # Whether it is in use, given a search of the script's objects by class, and the weights.
    applies: Callable[[Search, list[Tensor]], Any]
    # Whether each rank holds the whole model in plain tensors.
    whole: bool = False
    # Whether a probe can call the model on one rank, or else on all ranks together.
    runs_alone: bool = False
    runs_together: bool = False
    # These are records.Layout's.
    data_parallel: bool = False
    shares_rows: bool = False
    flat_buffers: bool = False
    hides_passes: bool = False

    def layout(self) -> records.Layout:
        hides_gradients = self.flat_buffers or self.shares_rows
        return records.Layout(
            self.name, self.data_parallel, self.shares_rows, self.flat_buffers, self.hides_passes, hides_gradients
        )


def _splits_tensors(found: Search, weights: list[Tensor]) -> bool:
    by_fsdp2 = bool(sharded_twins(found))
    return any(tensors.is_distributed(each) and not (by_fsdp2 and tensors.row_shard(each)) for each in weights)


def _is_hollow(weight: Tensor) -> bool:
    """ZeRO-3 keeps the elements elsewhere, and lends them to a parameter only while its module runs."""
    return hasattr(weight, "ds_shape")


PLAIN = Adapter("PyTorch", lambda *_: True, whole=True, runs_alone=True)
_ADAPTERS = (
    Adapter("DeepSpeed", lambda _, weights: any(map(_is_hollow, weights)), flat_buffers=True),
    Adapter("DeepSpeed", lambda found, _: found("DeepSpeedEngine"), runs_alone=True, flat_buffers=True),
    Adapter("FSDP1", lambda found, _: found("FullyShardedDataParallel"), flat_buffers=True, hides_passes=True),
    Adapter("tensor parallelism", _splits_tensors, runs_together=True, shares_rows=True),
    Adapter("FSDP2", lambda _, weights: any(map(tensors.row_shard, weights)), runs_together=True, data_parallel=True),
    Adapter("DDP", lambda found, _: found("DistributedDataParallel"), whole=True, runs_alone=True, data_parallel=True),
)


def choose(found: Search, weights: list[Tensor]) -> Adapter | None:
    return next((each for each in _ADAPTERS if each.applies(found, weights)), None)


def sharded_twins(found: Search) -> dict[int, Tensor]:
    """FSDP2 computes with a gathered tensor, and keeps and trains its shard. This goes from the first one's id."""
    return {
        id(each._unsharded_param): each.sharded_param
        for each in found("FSDPParam")
        if hasattr(each, "_unsharded_param")
    }


def shape_of(weight: Tensor) -> list[int]:
    return list(weight.ds_shape if _is_hollow(weight) else weight.shape)


def sample_of(weight: Tensor, values: Tensor) -> Tensor:
    """values are the weight's own, or a gradient."""
    return torch.empty(0) if _is_hollow(weight) else tensors.sample(values)


def unwrap(module: nn.Module) -> nn.Module:
    while heap.derives_from(type(module), *_WRAPPERS):
        module = module._modules.get("_orig_mod", module._modules.get("module"))
    return module


def only_passes_on(module: nn.Module, args: Any) -> bool:
    """Lightning and TRL also have a model call another function in the place of its forward, for DDP's sake."""
    redirected = "forward" in vars(module) and (
        hasattr(type(module), "training_step") or any(each is module for each in args)
    )
    return redirected or heap.derives_from(type(module), *_PASSING_ON)


def without_wrappers(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in _WRAPPED)


def has_other_ranks() -> bool:
    return bool(torch.distributed.is_available() and torch.distributed.is_initialized())
