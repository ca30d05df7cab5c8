"""Looks for the tensors that a script has read from checkpoints among the weights that it starts to train."""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.multiprocessing.reductions import StorageWeakRef

from .. import places, recording, records, tensors
from ..backward import Pass
from ..script import Collector, Script
from .checkpoints import named_tensors

_ELEMENTS, _MOST_CHECKPOINTS, _MOST_TENSORS = 64, 64, 20_000
# Wrappers and libraries add these to a weight's name.
_AFFIXES = {"module", "_orig_mod", "model", "base_model", "base_layer", "default", "modules_to_save", "state_dict"}
# A merged adapter, or a cast, changes a weight a little.
_ALIKE = 0.95


@dataclass
class _Checkpoint:
    place: places.Place
    file: str = ""
    # The shape and the first elements of each tensor.
    starts: dict[str, tuple[tuple[int, ...], Tensor]] = field(default_factory=dict)
    # The module that it was given to.
    into: weakref.ref[nn.Module] | None = None


class Loading(Collector):
    name = "loading"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._checkpoints: list[_Checkpoint] | None = []
        self._saved: set[StorageWeakRef] = set()

    def saving_before_training(self, content: Any) -> None:
        """A module that holds some values because they were saved from it has not loaded them."""
        self._saved.update(_storage(each) for _, each in named_tensors(content) if _is_weight(each))

    def loading(self, content: Any, into: Any) -> None:
        if self._checkpoints is None or len(self._checkpoints) >= _MOST_CHECKPOINTS or not isinstance(content, Mapping):
            return
        found = [(name, each) for name, each in named_tensors(content) if _is_weight(each)][:_MOST_TENSORS]
        if found and (into is None or isinstance(into, nn.Module)):
            starts = {name: (tuple(each.shape), _start(each)) for name, each in found}
            self._checkpoints.append(
                _Checkpoint(places.caller(), "", starts, None if into is None else weakref.ref(into))
            )

    def file_opened(self, path: str) -> None:
        if self._checkpoints is not None and all(path != each.file for each in self._checkpoints[:_MOST_CHECKPOINTS]):
            self._checkpoints.append(_Checkpoint(places.caller(), path))

    def before_pass(self, current: Pass) -> None:
        checkpoints, self._checkpoints = self._checkpoints, None
        if checkpoints is None:
            return
        for each in checkpoints:
            with contextlib.suppress(Exception):  # the script may have deleted the file
                each.starts = each.starts or dict(_read(each.file))
        checkpoints = [each for each in checkpoints if each.starts]
        if checkpoints and self.catalog.is_sharded:
            raise NotImplementedError
        recording.write(records.Checkpoints(self._compare(checkpoints) if checkpoints else []))

    def explain(self, error: Exception) -> str:
        return "the weights are sharded" if isinstance(error, NotImplementedError) else super().explain(error)

    def _compare(self, checkpoints: list[_Checkpoint]) -> list[records.Checkpoint]:
        read = _Starts([start for each in checkpoints for start in each.starts.values()])
        modules = [each for each in self.catalog.found("Module") if "_parameters" in vars(each)]
        live = {
            id(each): (tuple(each.shape), _start(each)) for each in _held(modules) if tuple(each.shape) in read.by_shape
        }
        of_models = [(each.name, each.tensor) for each in self.catalog.weights]
        found = []
        for checkpoint in checkpoints:
            into = checkpoint.into() if checkpoint.into else None
            weights = [*into.named_parameters()] if into is not None else of_models
            others = (
                [each for each in _held(modules) if _storage(each) not in self._saved]
                if into is None
                else _held(into.modules())
            )
            kept = _Starts(
                [live[id(each)] for each in (*others, *(weight for _, weight in of_models)) if id(each) in live]
            )
            # The weights that hold nothing that was read are those for which a lost tensor may have been meant.
            vacant = [
                (name, live[id(each)][0])
                for name, each in weights
                if id(each) in live and not read.has(*live[id(each)])
            ]
            telling = {name: start for name, start in checkpoint.starts.items() if start[1].std() > 0}
            missing = [name for name, start in telling.items() if not kept.has(*start)]
            lost = [
                records.LostTensor(name, meant)
                for name in missing
                if (meant := _namesake(name, telling[name][0], vacant))
            ]
            at = places.describe(checkpoint.place)
            found.append(
                records.Checkpoint(
                    at, checkpoint.file, into is not None, len(telling) - len(missing), len(missing), lost
                )
            )
        return found


def _is_weight(tensor: Tensor | None) -> bool:
    if (
        tensor is None
        or not tensors.is_readable(tensor)
        or tensors.is_distributed(tensor)
        or tensor.layout != torch.strided
    ):
        return False
    return bool(tensor.is_floating_point() and tensor.element_size() > 1 and tensor.numel() >= 8)


def _held(modules: Iterable[nn.Module]) -> list[Tensor]:
    return [
        each
        for module in modules
        for each in (*module._parameters.values(), *module._buffers.values())
        if _is_weight(each)
    ]


def _storage(tensor: Tensor) -> StorageWeakRef:
    return StorageWeakRef(tensor.untyped_storage())


def _start(tensor: Tensor) -> Tensor:
    """Only the first rows are touched, since the tensor may lie in a file."""
    rows = -(-_ELEMENTS * len(tensor) // tensor.numel())
    return tensor.detach()[:rows].flatten()[:_ELEMENTS].to("cpu", torch.float32, copy=True)


def _read(path: str) -> Iterator[tuple[str, tuple[tuple[int, ...], Tensor]]]:
    with sys.modules["safetensors._safetensors_rust"].safe_open(path, "pt") as file:
        for name in file.keys()[:_MOST_TENSORS]:
            part = file.get_slice(name)
            shape = torch.Size(part.get_shape())
            if shape.numel() >= 8 and _is_weight(
                rows := part[: min(shape[0], -(-_ELEMENTS * shape[0] // shape.numel()))]
            ):
                yield name, (tuple(shape), _start(rows))


class _Starts:
    def __init__(self, starts: list[tuple[tuple[int, ...], Tensor]]) -> None:
        lists: dict[tuple[int, ...], list[Tensor]] = {}
        for shape, values in starts:
            lists.setdefault(shape, []).append(values)
        self.by_shape = {shape: torch.stack(each) for shape, each in lists.items()}

    def has(self, shape: tuple[int, ...], values: Tensor) -> bool:
        if shape not in self.by_shape:
            return False
        distances = (self.by_shape[shape] - values).square().sum(1)
        return bool(
            distances.min() <= (1 - _ALIKE) * (values - values.mean()).square().sum() + 1e-5 * values.square().sum()
        )


def _namesake(name: str, shape: tuple[int, ...], weights: list[tuple[str, tuple[int, ...]]]) -> str:
    """The weight of that shape whose name ends as this one does."""
    own = _parts(name)
    for other, other_shape in weights:
        if other_shape == shape and all(a == b for a, b in zip(own, _parts(other))):
            return other
    return ""


def _parts(name: str) -> list[str]:
    return [each for each in reversed(name.split(".")) if each not in _AFFIXES]
