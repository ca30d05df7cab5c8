"""Knows the script's weights by number and by name, and the objects around them."""

from __future__ import annotations

import collections
import contextlib
import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from . import adapters, heap, recording, records, tensors
from .memory import Memory
from .sharding.flat import Span
from .sharding.mesh import Mesh
from .weight import Weight

_SOUGHT = ("Module", "Optimizer", "LRScheduler", "Scheduler", "AcceleratedScheduler", "Trainer", "DataLoader")


class Catalog:
    def __init__(self, memory: Memory | None = None) -> None:
        self._memory = memory or Memory()
        self.weights: list[Weight] = []
        self.parents: dict[int, nn.Module] = {}
        self.models: list[nn.Module] = []
        self.layout, self.mesh = records.Layout("PyTorch", False, False), Mesh()
        self.rank, self.ranks, self.is_distributed = 0, 1, False
        self.device = torch.device("cpu")
        self._by_id: dict[int, Weight] = {}
        # By the id of a flat buffer, the weights that lie in it.
        self._in_buffer: dict[int, list[Weight]] = {}
        self._spans: list[Span] = []
        self._flat_wrappers: set[int] = set()
        self._names: dict[int, str] = {}
        self._found: list[Any] = []
        self._sharded: dict[int, Tensor] = {}
        # Tensors that an earlier search could not place. Holding them keeps their ids from being used again.
        self._strays: dict[int, Tensor] = {}
        self._searches_for_strays = 0
        # Weights that one search finds under one name and shape belong to different models.
        self._alike: collections.Counter[str] = collections.Counter()
        self.held: set[int] = set()

    @property
    def is_first(self) -> bool:
        """Whether this is the first of the ranks that hold the same model, or the same stage of it."""
        return 0 in (self.rank, *self.mesh.pipeline)

    @property
    def is_sharded(self) -> bool:
        """Whether the model's own tensors are not all whole and plain."""
        return self.layout.hides_weights or any(each.is_sharded for each in self.weights)

    @property
    def has_spread_weights(self) -> bool:
        """Whether other ranks hold a part of some weight, or of the buffer in which it is trained."""
        return any(each.is_sharded or each.span for each in self.weights)

    def found(self, name: str) -> list[Any]:
        return [each for each in self._found if heap.derives_from(type(each), name)]

    def tokenizers(self) -> list[Any]:
        return [each for each in self._found if _is_tokenizer(type(each))]

    def kept(self, tensor: Tensor) -> Tensor:
        """The tensor that is trained, for one that only stands in for it while its module runs."""
        return self._sharded.get(id(tensor), tensor)

    def get(self, tensor: Tensor) -> Weight | None:
        return self._by_id.get(id(self.kept(tensor)))

    def within(self, tensor: Tensor) -> list[Weight]:
        """The weight that a tensor is, or those that lie in it."""
        return [weight] if (weight := self.get(tensor)) else self._in_buffer.get(id(tensor), [])

    @contextlib.contextmanager
    def standing_in(self, plain: dict[Weight, Tensor]) -> Iterator[None]:
        """Has plain parameters pass for some weights."""
        saved = {each: (each.tensor, each.span) for each in plain}
        try:
            for weight, tensor in plain.items():
                weight.tensor, weight.span, self._by_id[id(tensor)] = tensor, None, weight
            yield
        finally:
            for weight, tensor in plain.items():
                (weight.tensor, weight.span), _ = saved[weight], self._by_id.pop(id(tensor))

    def name_of(self, module: nn.Module) -> str:
        return self._names.get(id(module)) or adapters.class_name(module)

    def root_of(self, module: nn.Module) -> nn.Module:
        while id(module) in self.parents:
            module = self.parents[id(module)]
        return module

    def optimized(self) -> list[Tensor]:
        groups = [group for each in self.found("Optimizer") for group in vars(each).get("param_groups", [])]
        # DeepSpeed gives its optimiser each buffer only for a step.
        lent = (each.stored for each in self._spans if each.flat is None and each.parameter.requires_grad)
        return [tensor for group in groups for tensor in group["params"]] + list(dict.fromkeys(lent))

    def meet(self, met: Iterable[Tensor], called: Iterable[nn.Module] = (), optimizer: Any = None) -> None:
        """Makes sure that these tensors are known, with the models that they belong to."""
        new = [each for each in met if not self.within(each) and id(each) not in self._strays]
        is_new_optimizer = optimizer is not None and not any(optimizer is each for each in self._found)
        # A script may make new leaves at every step, and a search takes a moment.
        has_new_parameter = self._searches_for_strays < 3 and any(isinstance(each, nn.Parameter) for each in new)
        if self.weights and not is_new_optimizer and not has_new_parameter and not (new and optimizer):
            return
        self._search([*called, optimizer] if optimizer else list(called))
        before = len(self.weights)
        self._alike.clear()
        wanted = {id(self.kept(each)) for each in new + self.optimized()}
        for span in self._spans:
            if id(span.stored) in wanted or id(span.flat) in wanted:
                wanted |= {id(span.parameter), *(id(module) for module, _ in span.holders)}
        added = [record for model in self._models_holding(wanted) for record in self._add_model(model)]
        added += [self._add(each, "", None, -1) for each in self.optimized() if self._is_addable(each)]
        # A script may train plain tensors by hand.
        if not self.weights and not self.found("Optimizer"):
            added += [self._add(each, "", None, -1) for each in new if self._is_addable(each)]
        self._strays.update(
            (id(each), each) for each in new if isinstance(each, nn.Parameter) and not self.within(each)
        )
        self._searches_for_strays += len(self.weights) == before
        self.held = {weight.number for each in self.optimized() for weight in self.within(each)}
        self.layout = adapters.layout(self.found, all(each.owner is not None for each in self.weights)) or self.layout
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
        self.mesh.by_fsdp2 = {id(each.sharded_param): each for each in self.found("FSDPParam")}
        self._spans += adapters.spans(self.found, self._flat_wrappers)

    def _models_holding(self, wanted: set[int]) -> list[nn.Module]:
        modules = [each for each in self._found if isinstance(each, nn.Module) and "_modules" in vars(each)]
        children = {id(child) for module in modules for child in module._modules.values()}
        roots = [adapters.unwrap(module) for module in modules if id(module) not in children]
        sizes = {id(root): [id(self.kept(each)) for each in root.parameters()] for root in roots}
        # The largest comes first, so that a part which the script also holds elsewhere gets its whole name.
        chosen = [root for root in roots if wanted.intersection([*sizes[id(root)], *map(id, root.modules())])]
        return sorted(chosen, key=lambda root: -len(sizes[id(root)]))

    def _add_model(self, model: nn.Module) -> list[records.Weight]:
        if not any(model is known for known in self.models):
            self.models.append(model)
        number = next(i for i, known in enumerate(self.models) if known is model)
        added, spans = [], {id(each.parameter): each for each in self._spans}
        flattened: dict[int, dict[str, Tensor]] = collections.defaultdict(dict)
        for each in self._spans:
            for holder, leaf in each.holders:
                flattened[id(holder)][leaf] = each.parameter
        for path, module in model.named_modules():
            name = adapters.without_wrappers(path)
            self._names.setdefault(id(module), name)
            for child in module.children():
                self.parents.setdefault(id(child), module)
            for leaf, tensor in (dict(module.named_parameters(recurse=False)) | flattened[id(module)]).items():
                tensor = self.kept(tensor)
                span = spans.get(id(tensor))
                if (
                    self.get(tensor) is None
                    if span
                    else self._is_addable(tensor) and not adapters.is_unreadable(tensor)
                ):
                    added.append(self._add(tensor, f"{name}.{leaf}".lstrip("."), module, number, span))
        return added

    def _is_addable(self, tensor: Tensor) -> bool:
        return not self.within(tensor) and tensors.is_readable(tensor)

    def _add(
        self, tensor: Tensor, name: str, owner: nn.Module | None, model: int, span: Span | None = None
    ) -> records.Weight:
        look = f"{type(owner).__name__} {name} {list(span.shape if span else tensor.shape)}"
        self._alike[look] += 1
        dtype = span.dtype if span else getattr(self.mesh.by_fsdp2.get(id(tensor)), "param_dtype", None) or tensor.dtype
        weight = Weight(len(self.weights), tensor, name, owner, f"{look} {self._alike[look]}", span, dtype)
        self.weights.append(weight)
        self._by_id[id(tensor)] = weight
        for buffer in {id(span.stored), id(span.flat)} - {id(None)} if span else ():
            self._in_buffer.setdefault(buffer, []).append(weight)
        initial, digest = self._memory.first_sight(weight)
        return records.Weight(
            name=name,
            model=model,
            owner="" if owner is None else adapters.class_name(owner),
            address=id(tensor),
            shape=list(weight.shape),
            unpacked=math.prod(getattr(getattr(tensor, "quant_state", None), "shape", None) or [0]),
            dtype=tensors.dtype_name((span.values.elements if span else tensor).dtype),
            trainable=tensor.requires_grad,
            shard=tensors.describe_shard(weight.values),
            initial=initial,
            digest=digest,
        )

    def _setting(self) -> records.Setting:
        distributed = adapters.has_other_ranks()
        self.is_distributed |= distributed and torch.distributed.get_world_size() > 1
        self.ranks = torch.distributed.get_world_size() if distributed else self.ranks
        self.rank = torch.distributed.get_rank() if distributed else self.rank
        if self.weights:
            first = self.weights[0]
            self.device = first.span.values.elements.device if first.span else first.tensor.device
            # Shards may be kept on the host, and computed with on a GPU.
            if (first.span or first.is_sharded) and self.device.type == "cpu" and torch.cuda.is_initialized():
                self.device = torch.device("cuda", torch.cuda.current_device())
        distributed_weights = [each.tensor for each in self.weights if tensors.is_distributed(each.tensor)]
        return records.Setting(
            torch=str(torch.__version__),
            models=[label(model) for model in self.models],
            rank=self.rank if distributed else 0,
            world_size=torch.distributed.get_world_size() if distributed else 1,
            device=self.device.type if self.weights else "",
            layout=self.layout,
            mesh=self.mesh.record(distributed_weights, list({each.group for each in self._spans} - {None})),
        )


def label(model: nn.Module) -> str:
    """Its class, or for a stock container the script's own name for it."""
    names = [name for name, value in vars(sys.modules["__main__"]).items() if value is model]
    return names[0] if names and hasattr(nn, adapters.class_name(model)) else adapters.class_name(model)


def _is_tokenizer(kind: type) -> bool:
    package = str(kind.__module__).partition(".")[0]
    is_known = package in ("tokenizers", "litgpt", "torchtitan", "torchtune") and kind.__name__.endswith("Tokenizer")
    return (
        is_known
        or (package, kind.__name__) == ("tiktoken", "Encoding")
        or heap.derives_from(kind, "PreTrainedTokenizerBase", "SentencePieceProcessor")
    )
