"""Knows the script's weights by number and by name, and the objects around them."""

from __future__ import annotations

import collections
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from . import adapters, heap, recording, records, tensors
from .memory import Memory

_SOUGHT = ("Module", "Optimizer", "LRScheduler", "Scheduler", "AcceleratedScheduler", "Trainer", "DataLoader")


@dataclass(eq=False)
class Weight:
    number: int
    tensor: Tensor
    name: str
    owner: nn.Module | None
    # The same for the weight that takes its place when the script builds its model again.
    signature: str

    def sample(self, values: Tensor) -> Tensor:
        """Takes its values, or a gradient."""
        return adapters.sample_of(self.tensor, values)


class Catalog:
    def __init__(self, memory: Memory | None = None) -> None:
        self._memory = memory or Memory()
        self.weights: list[Weight] = []
        self.parents: dict[int, nn.Module] = {}
        self.models: list[nn.Module] = []
        self.adapter = adapters.PLAIN
        self.rank, self.ranks, self.is_distributed = 0, 1, False
        self._by_id: dict[int, Weight] = {}
        self._names: dict[int, str] = {}
        self._found: list[Any] = []
        self._sharded: dict[int, Tensor] = {}
        # Tensors that an earlier search could not place. Holding them keeps their ids from being used again.
        self._strays: dict[int, Tensor] = {}
        self._searches_for_strays = 0
        # Weights that one search finds under one name and shape belong to different models.
        self._alike: collections.Counter[str] = collections.Counter()
        self.held: set[int] = set()

    def found(self, name: str) -> list[Any]:
        return [each for each in self._found if heap.derives_from(type(each), name)]

    def tokenizers(self) -> list[Any]:
        return [each for each in self._found if _is_tokenizer(type(each))]

    def kept(self, tensor: Tensor) -> Tensor:
        """The tensor that is trained, for one that only stands in for it while its module runs."""
        return self._sharded.get(id(tensor), tensor)

    def get(self, tensor: Tensor) -> Weight | None:
        return self._by_id.get(id(self.kept(tensor)))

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
        self._alike.clear()
        wanted = {id(self.kept(each)) for each in new + self.optimized()}
        added = [record for model in self._models_holding(wanted) for record in self._add_model(model)]
        added += [self._add(each, "", None, -1) for each in self.optimized() if self._is_addable(each)]
        # A script may train plain tensors by hand.
        if not self.weights and not self.found("Optimizer"):
            added += [self._add(each, "", None, -1) for each in new if self._is_addable(each)]
        self._strays.update((id(each), each) for each in new if isinstance(each, nn.Parameter) and not self.get(each))
        self._searches_for_strays += len(self.weights) == before
        self.held = {weight.number for weight in map(self.get, self.optimized()) if weight}
        self.adapter = adapters.choose(self.found, [each.tensor for each in self.weights]) or self.adapter
        recording.write(records.Catalog(self._setting(), added, sorted(self.held)))

    def _search(self, known: list[Any]) -> None:
        # A search of the heap takes as long as a step, so a window begins with what the last one found.
        found = None if self._found else self._memory.recall(known)
        if found is None:
            found = heap.instances(
                lambda kind: heap.derives_from(kind, *_SOUGHT, *adapters.SOUGHT) or _is_tokenizer(kind)
            )
        self._found = list({id(each): each for each in found + known}.values())
        self._memory.keep(self._found)
        self._sharded = adapters.sharded_twins(self.found)

    def _models_holding(self, wanted: set[int]) -> list[nn.Module]:
        modules = [each for each in self._found if isinstance(each, nn.Module) and "_modules" in vars(each)]
        children = {id(child) for module in modules for child in module._modules.values()}
        roots = [adapters.unwrap(module) for module in modules if id(module) not in children]
        sizes = {id(root): [id(self.kept(each)) for each in root.parameters()] for root in roots}
        # The largest comes first, so that a part which the script also holds elsewhere gets its whole name.
        chosen = [root for root in roots if wanted.intersection(sizes[id(root)])]
        return sorted(chosen, key=lambda root: -len(sizes[id(root)]))

    def _add_model(self, model: nn.Module) -> list[records.Weight]:
        if not any(model is known for known in self.models):
            self.models.append(model)
        number = next(i for i, known in enumerate(self.models) if known is model)
        added = []
        for path, module in model.named_modules():
            name = adapters.without_wrappers(path)
            self._names.setdefault(id(module), name)
            for child in module.children():
                self.parents.setdefault(id(child), module)
            for leaf, tensor in module.named_parameters(recurse=False):
                tensor = self.kept(tensor)
                if self._is_addable(tensor):
                    added.append(self._add(tensor, f"{name}.{leaf}".lstrip("."), module, number))
        return added

    def _is_addable(self, tensor: Tensor) -> bool:
        return self.get(tensor) is None and tensors.is_readable(tensor)

    def _add(self, tensor: Tensor, name: str, owner: nn.Module | None, model: int) -> records.Weight:
        look = f"{type(owner).__name__} {name} {list(tensor.shape)}"
        self._alike[look] += 1
        weight = Weight(len(self.weights), tensor, name, owner, f"{look} {self._alike[look]}")
        self.weights.append(weight)
        self._by_id[id(tensor)] = weight
        initial, digest = self._memory.first_sight(tensor)
        return records.Weight(
            name=name,
            model=model,
            owner="" if owner is None else type(owner).__name__,
            address=id(tensor),
            shape=adapters.shape_of(tensor),
            dtype=tensors.dtype_name(tensor.dtype),
            trainable=tensor.requires_grad,
            shard=tensors.describe_shard(tensor),
            initial=initial,
            digest=digest,
        )

    def _setting(self) -> records.Setting:
        distributed = adapters.has_other_ranks()
        self.is_distributed |= distributed and torch.distributed.get_world_size() > 1
        self.ranks = torch.distributed.get_world_size() if distributed else self.ranks
        self.rank = torch.distributed.get_rank() if distributed else self.rank
        return records.Setting(
            torch=str(torch.__version__),
            models=[label(model) for model in self.models],
            rank=self.rank if distributed else 0,
            world_size=torch.distributed.get_world_size() if distributed else 1,
            device=self.weights[0].tensor.device.type if self.weights else "",
            layout=self.adapter.layout(),
        )


def label(model: nn.Module) -> str:
    """Its class, or for a stock container the script's own name for it."""
    names = [name for name, value in vars(sys.modules["__main__"]).items() if value is model]
    return names[0] if names and type(model).__module__.startswith("torch.nn.") else type(model).__name__


def _is_tokenizer(kind: type) -> bool:
    package = str(kind.__module__).partition(".")[0]
    is_known = package in ("tokenizers", "litgpt", "torchtune") and kind.__name__.endswith("Tokenizer")
    return (
        is_known
        or (package, kind.__name__) == ("tiktoken", "Encoding")
        or heap.derives_from(kind, "PreTrainedTokenizerBase", "SentencePieceProcessor")
    )
