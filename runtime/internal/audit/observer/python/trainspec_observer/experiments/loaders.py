"""Remembers what DataLoaders have given, so that a batch can be recognised, and made again from other rows."""

from __future__ import annotations

import collections
import copy
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import torch
from torch import Tensor

from .. import tensors

# Loaders read ahead, and the Trainer takes all of a step's micro-batches at once.
_BATCHES_KEPT = 512
_MOST_FIELDS, _LONGEST_LIST = 16, 64


def fields(batch: Any, name: str = "", depth: int = 3) -> Iterator[tuple[str, Tensor]]:
    """Each tensor, with the way to it, as in ['labels'] or [1]."""
    if isinstance(batch, Tensor):
        if batch.layout == torch.strided and not batch.is_nested and tensors.is_readable(batch):
            yield name, batch
    elif depth and isinstance(batch, (Mapping, list, tuple)) and len(batch) <= _LONGEST_LIST:
        for key, each in batch.items() if isinstance(batch, Mapping) else enumerate(batch):
            yield from fields(each, f"{name}[{key!r}]", depth - 1)


def with_tensors(batch: Any, change: Callable[[str, Tensor], Tensor], name: str = "") -> Any:
    """Keeps the types of the containers."""
    if isinstance(batch, Tensor):
        return change(name, batch)
    if isinstance(batch, MutableMapping):
        batch = copy.copy(batch)
        for key in list(batch):
            batch[key] = with_tensors(batch[key], change, f"{name}[{key!r}]")
    elif isinstance(batch, (list, tuple)):
        items = [with_tensors(each, change, f"{name}[{i}]") for i, each in enumerate(batch)]
        return getattr(type(batch), "_make", type(batch))(items)
    return batch


def _fingerprint(tensor: Tensor) -> tuple[Any, ...]:
    """It survives a move to another device, and a change of shape."""
    return tensor.numel(), *tensors.sample(tensor).tolist()


class Loader:
    def __init__(self, iterator: Any) -> None:
        self.dataset, self.collate = iterator._dataset, iterator._collate_fn
        self.chooses_rows = iterator._auto_collation and not isinstance(self.dataset, torch.utils.data.IterableDataset)
        self.indices: collections.deque[Any] = collections.deque(maxlen=8)
        self._seen: collections.deque[set[tuple[str, int]]] = collections.deque(maxlen=_BATCHES_KEPT)

    @property
    def batch_size(self) -> int:
        return max(map(len, self.indices), default=0) if self.chooses_rows else 0

    @property
    def shuffles(self) -> bool:
        order = [each for indices in self.indices for each in indices if isinstance(each, int)]
        return 4 * sum(a > b for a, b in zip(order, order[1:])) > len(order)

    def gave(self, batch: Any) -> None:
        found = [each for each in fields(batch) if each[1].device.type == "cpu" or len(self._seen) < 64]
        self._seen.append({(name, hash(_fingerprint(each))) for name, each in found[:_MOST_FIELDS]})

    def device_of(self, value: Any) -> torch.device | None:
        """Where a value lies that is one of the recent batches. It is None for any other."""
        for name, each in fields(value):
            if any((name, hash(_fingerprint(each))) in batch for batch in self._seen):
                return each.device
        return None

    def samples(self, count: int) -> list[Any]:
        """Some come from one batch, since a sampler may only put rows together that fit."""
        indices = list(max(reversed(self.indices), key=len))[:count]
        fetcher = torch.utils.data._utils.fetch._MapDatasetFetcher(self.dataset, True, lambda rows: rows, False)
        samples = fetcher.fetch(indices)
        if not isinstance(samples, list) or len(samples) != len(indices):
            raise LookupError("the dataset gives whole batches")
        return samples

    def batch_of(self, samples: list[Any], device: torch.device) -> Any:
        batch = self.collate([copy.deepcopy(each) for each in samples])
        return with_tensors(batch, lambda _, each: each.to(device))


def size_of(sample: Any) -> int:
    """Its elements and characters."""
    if isinstance(sample, (str, bytes)):
        return len(sample)
    if isinstance(sample, (Mapping, list, tuple)):
        return sum(map(size_of, sample.values() if isinstance(sample, Mapping) else sample))
    return int(torch.Size(getattr(sample, "shape", ())).numel())
