"""Recognises the libraries that wrap a model, or spread it over ranks."""

from __future__ import annotations

from collections.abc import Callable, ValuesView
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from . import heap, records
from .sharding import flat

Search = Callable[[str], list[Any]]

WITHIN_FSDP1 = "_fsdp_wrapped_module"
# Modules that only pass a call on to the model, and what wrappers add to the names of its parts.
_PASSING_ON = ("DistributedDataParallel", "DeepSpeedEngine")
_WRAPPERS = (*_PASSING_ON, "DataParallel", "OptimizedModule")
_WRAPPED = {"_orig_mod", "_checkpoint_wrapped_module", WITHIN_FSDP1, "_forward_module"}
# The classes that are looked for, beside modules.
SOUGHT = ("FSDPParam",)
_FLAT = {"DeepSpeedEngine": flat.of_deepspeed, "FullyShardedDataParallel": flat.of_fsdp1}
_NAMES = {"DeepSpeedEngine": "DeepSpeed", "FullyShardedDataParallel": "FSDP1"}
_NAMES |= {"FSDPParam": "FSDP2", "DistributedDataParallel": "DDP"}


def layout(found: Search, trains_only_weights: bool) -> records.Layout | None:
    """It is None without such a library. trains_only_weights is false if an optimiser holds a tensor of no module's."""
    kind = next((each for each in _NAMES if found(each)), None)
    return None if kind is None else records.Layout(_NAMES[kind], True, kind in _FLAT and not trains_only_weights)


def spans(found: Search, known: set[int]) -> list[flat.Span]:
    """Those of the wrappers whose ids are not yet known, which it adds."""
    new: list[flat.Span] = []
    for kind, read in _FLAT.items():
        for wrapper in (each for each in found(kind) if id(each) not in known):
            try:
                new += list(read(wrapper))
                known.add(id(wrapper))
            except (
                AttributeError,
                LookupError,
            ):  # it has not run yet, or keeps its weights in a way that we do not know
                continue
    return new


def sharded_twins(found: Search) -> dict[int, Tensor]:
    """FSDP2 computes with a gathered tensor, and keeps and trains its shard. This goes from the first one's id."""
    return {
        id(each._unsharded_param): each.sharded_param
        for each in found("FSDPParam")
        if hasattr(each, "_unsharded_param")
    }


def is_unreadable(weight: Tensor) -> bool:
    """FSDP1's flat parameters and ZeRO-3's hollow ones change their size as the model runs."""
    return hasattr(weight, "ds_shape") or hasattr(weight, "_is_flat_param")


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


def only_steps_others(optimizer: Any) -> bool:
    """A container's own groups may be stale copies. The optimisers within it are then watched in its place."""
    held = (each.values() if type(each) is dict else each for each in vars(optimizer).values())
    parts = (part for each in held for part in (each if isinstance(each, (list, tuple, ValuesView)) else [each]))
    inner = [group for each in parts if isinstance(each, Optimizer) for group in getattr(each, "param_groups", ())]
    if not inner or not set(map(id, inner)).isdisjoint(map(id, optimizer.param_groups)):
        return False
    stepped = {id(each) for group in inner for each in group["params"]}
    return all(id(each) in stepped for group in optimizer.param_groups for each in group["params"])


def class_name(module: nn.Module) -> str:
    return own_class(module._modules.get(WITHIN_FSDP1, module)).__name__


def own_class(module: nn.Module) -> type:
    """FSDP2 derives one from it."""
    return type(module).__bases__[-1] if hasattr(type(module), "_get_fsdp_state") else type(module)


def without_wrappers(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in _WRAPPED)


def has_other_ranks() -> bool:
    return bool(torch.distributed.is_available() and torch.distributed.is_initialized())
