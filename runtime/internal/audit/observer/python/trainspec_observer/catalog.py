"""Knows the script's weights by number and by name, and the objects around them."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from . import heap, recording, tensors
from .recording import Record

# What wrappers add to the names of a model's parts.
_WRAPPED = {"_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module", "_forward_module"}
_WRAPPERS = ("DistributedDataParallel", "DataParallel", "OptimizedModule", "DeepSpeedEngine")
# These keep gradients and weights in buffers of their own.
_ENGINES = {"DeepSpeedEngine": "DeepSpeed", "FullyShardedDataParallel": "FSDP1"}
_SOUGHT = (
    "Module",
    "Optimizer",
    "LRScheduler",
    "AcceleratedScheduler",
    "FSDPParam",
    "Trainer",
    "PreTrainedTokenizerBase",
)


def unwrap(module: nn.Module) -> nn.Module:
    while heap.derives_from(type(module), *_WRAPPERS):
        module = module._modules.get("_orig_mod", module._modules.get("module"))
    return module


def without_wrappers(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in _WRAPPED)


@dataclass(eq=False)
class Weight:
    number: int
    tensor: Tensor
    name: str
    owner: nn.Module | None
    # ZeRO-3 keeps the elements elsewhere, and lends them to a parameter only while its module runs.
    is_hollow: bool

    def sample(self, values: Tensor) -> Tensor:
        """Takes its values, or a gradient."""
        return torch.empty(0) if self.is_hollow else tensors.sample(values)


class Catalog:
    def __init__(self) -> None:
        self.weights: list[Weight] = []
        self.parents: dict[int, nn.Module] = {}
        self.models: list[nn.Module] = []
        self.engine = ""
        self.rank = 0
        self._by_id: dict[int, Weight] = {}
        self._names: dict[int, str] = {}
        self._found: list[Any] = []
        self._sharded: dict[int, Tensor] = {}
        # Tensors that an earlier search could not place. Holding them keeps their ids from being used again.
        self._strays: dict[int, Tensor] = {}
        self._searches_for_strays = 0

    def found(self, name: str) -> list[Any]:
        return [each for each in self._found if heap.derives_from(type(each), name)]

    def get(self, tensor: Tensor) -> Weight | None:
        return self._by_id.get(id(self._sharded.get(id(tensor), tensor)))

    def name_of(self, module: nn.Module) -> str:
        return self._names.get(id(module)) or type(module).__name__

    def root_of(self, module: nn.Module) -> nn.Module:
        while id(module) in self.parents:
            module = self.parents[id(module)]
        return module

    def optimized(self) -> list[Tensor]:
        groups = [group for each in self.found("Optimizer") for group in vars(each).get("param_groups", [])]
        return [tensor for group in groups for tensor in group["params"]]

    def meet(self, met: Iterable[Tensor], called: Iterable[nn.Module] = (), optimizer: Any = None) -> None:
        """Makes sure that these tensors are known, with the models that they belong to."""
        new = [each for each in met if self.get(each) is None and id(each) not in self._strays]
        is_new_optimizer = optimizer is not None and not any(optimizer is each for each in self._found)
        # A script may make new leaves at every step, and a search takes a moment.
        has_new_parameter = self._searches_for_strays < 3 and any(isinstance(each, nn.Parameter) for each in new)
        if self.weights and not is_new_optimizer and not has_new_parameter and not (new and optimizer):
            return
        self._search([*called, optimizer] if optimizer else list(called))
        before = len(self.weights)
        wanted = {id(self._sharded.get(id(each), each)) for each in new + self.optimized()}
        records = [record for model in self._models_holding(wanted) for record in self._add_model(model)]
        records += [self._add(each, "", None, -1) for each in self.optimized() if self._is_addable(each)]
        self._strays.update((id(each), each) for each in new if isinstance(each, nn.Parameter) and not self.get(each))
        self._searches_for_strays += len(self.weights) == before
        held = {weight.number for weight in map(self.get, self.optimized()) if weight}
        recording.write("catalog", {"weights": records, "optimized": sorted(held), **self._setting()})

    def _search(self, known: list[Any]) -> None:
        found = heap.instances(lambda kind: heap.derives_from(kind, *_SOUGHT) or _is_plain_tokenizer(kind))
        self._found = list({id(each): each for each in found + known}.values())
        self._sharded = {
            id(each._unsharded_param): each.sharded_param
            for each in self.found("FSDPParam")
            if hasattr(each, "_unsharded_param")
        }
        for kind, engine in _ENGINES.items():
            self.engine = self.engine or (engine if self.found(kind) else "")

    def _models_holding(self, wanted: set[int]) -> list[nn.Module]:
        modules = [each for each in self._found if isinstance(each, nn.Module) and "_modules" in vars(each)]
        children = {id(child) for module in modules for child in module._modules.values()}
        roots = [unwrap(module) for module in modules if id(module) not in children]
        sizes = {id(root): [id(self._sharded.get(id(each), each)) for each in root.parameters()] for root in roots}
        # The largest comes first, so that a part which the script also holds elsewhere gets its whole name.
        chosen = [root for root in roots if wanted.intersection(sizes[id(root)])]
        return sorted(chosen, key=lambda root: -len(sizes[id(root)]))

    def _add_model(self, model: nn.Module) -> list[Record]:
        if not any(model is known for known in self.models):
            self.models.append(model)
        number = next(i for i, known in enumerate(self.models) if known is model)
        records = []
        for path, module in model.named_modules():
            name = without_wrappers(path)
            self._names.setdefault(id(module), name)
            for child in module.children():
                self.parents.setdefault(id(child), module)
            for leaf, tensor in module.named_parameters(recurse=False):
                tensor = self._sharded.get(id(tensor), tensor)
                if self._is_addable(tensor):
                    records.append(self._add(tensor, f"{name}.{leaf}".lstrip("."), module, number))
        return records

    def _is_addable(self, tensor: Tensor) -> bool:
        return self.get(tensor) is None and tensors.is_readable(tensor)

    def _add(self, tensor: Tensor, name: str, owner: nn.Module | None, model: int) -> Record:
        weight = Weight(len(self.weights), tensor, name, owner, hasattr(tensor, "ds_shape"))
        self.weights.append(weight)
        self._by_id[id(tensor)] = weight
        shard = tensors.row_shard(tensor)
        if tensors.is_distributed(tensor) and not (shard and self._sharded):
            self.engine = self.engine or "tensor parallelism"
        return {
            "name": name,
            "model": model,
            "owner": type(owner).__name__ if owner is not None else None,
            "shape": list(getattr(tensor, "ds_shape", tensor.shape)),
            "dtype": tensors.dtype_name(tensor.dtype),
            "trainable": tensor.requires_grad,
            "shards": shard[1] if shard else None,
            "held": tensors.held_by_this_rank(tensor),
            "initial": weight.sample(tensor),
            "digest": tensors.digest(tensor),
        }

    def _setting(self) -> Record:
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        self.rank = torch.distributed.get_rank() if distributed else self.rank
        return {
            "models": [_label(model) for model in self.models],
            "rank": torch.distributed.get_rank() if distributed else 0,
            "world_size": torch.distributed.get_world_size() if distributed else 1,
            "ddp": bool(self.found("DistributedDataParallel")),
            "engine": self.engine,
            "device": self.weights[0].tensor.device.type if self.weights else None,
        }


def _label(model: nn.Module) -> str:
    """Its class, or for a stock container the script's own name for it."""
    names = [name for name, value in vars(sys.modules["__main__"]).items() if value is model]
    return names[0] if names and type(model).__module__.startswith("torch.nn.") else type(model).__name__


def _is_plain_tokenizer(kind: type) -> bool:
    return (kind.__module__, kind.__name__) in (("tokenizers", "Tokenizer"), ("tiktoken.core", "Encoding"))
