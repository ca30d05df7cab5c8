"""Follows the networks that stand beside a trained one, such as an average of its weights or a target network."""

from __future__ import annotations

import collections
import functools
import re
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .. import adapters, places, recording, records, tensors
from ..script import Collector, Script
from ..step import Step
from .checkpoints import named_tensors

_ROLE = re.compile(
    r"(?:^|[\W_])(ema|avg|averaged?|swa|target|teacher|momentum|ref|reference)(?:[\W_\d]|$)", re.IGNORECASE
)
_WEIGHTS_SAMPLED, _MOST_COPIES = 4, 8


@dataclass(eq=False)
class _Copy:
    module: nn.Module
    # Some of its weights, each with the trained one that it stands for.
    pairs: list[tuple[Tensor, Tensor]]
    record: records.Copy


class Copies(Collector):
    name = "copies"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._copies: list[_Copy] | None = None
        self._first_step, self._steps = "", 0

    def _found(self) -> list[_Copy]:
        if self._copies is None:
            self._copies = [] if self.catalog.is_sharded else self._find()
        return self._copies

    def step_begins(self, step: Step) -> None:
        self._first_step = self._first_step or step.key
        if step.key == self._first_step and step.number > self._steps:
            self._steps = step.number
            for each in self._found():
                own, trained = (
                    torch.cat([tensors.sample(weight).cpu() for weight in side]) for side in zip(*each.pairs)
                )
                each.record.values.append(own)
                each.record.followed.append(trained)

    def call_without_gradients(self, module: nn.Module, args: Any, kwargs: Any) -> None:
        for each in self._copies or []:
            if adapters.unwrap(module) is each.module:
                each.record.called_after, each.record.at = (
                    self._steps,
                    each.record.at or places.describe(places.caller()),
                )

    def saving(self, content: Any, destination: Any) -> None:
        saved = [tensors.address(each) for _, each in named_tensors(content)] if self._found() else []
        for each in self._copies or []:
            # One that shares its weights is saved if they are there twice, and not only as a tied weight.
            own = [saved.count(tensors.address(weight)) for weight, _ in each.pairs]
            if min(own) > each.record.shares_weights:
                each.record.saved_after, each.record.at = (
                    max(self.script.steps.values()),
                    places.describe(places.caller()),
                )

    def saw_one_saved(self) -> bool:
        return any(each.record.saved_after for each in self._copies or [])

    def finish(self) -> None:
        models = [each for model in self.catalog.models for each in model.modules() if each.training]
        norms = [
            each for each in models if isinstance(each, nn.modules.batchnorm._BatchNorm) and each.track_running_stats
        ]
        momenta = {self.catalog.name_of(each): each.momentum for each in norms if each.momentum is not None}
        recording.write(records.Copies([each.record for each in self._copies or []], momenta))

    def _find(self) -> list[_Copy]:
        trained = set(map(id, self.catalog.optimized()))
        originals = collections.defaultdict(list)
        for each in (part for model in self.catalog.models for part in model.modules() if _is_trained(part, trained)):
            originals[_structure(each)].append(each)
        names: dict[nn.Module, list[str]] = collections.defaultdict(list)
        for name, module in _variables(self.catalog.found("Module")):
            names[adapters.unwrap(module)].append(name)
        found: list[_Copy] = []
        for module, own_names in names.items():
            name = min(own_names, key=lambda each: (not _ROLE.search(each), len(each)))
            role, is_trained = _ROLE.search(name), _is_trained(module, trained)
            # One network under two names is an alias only if a name says that it should be another.
            is_alias = is_trained and role and not all(map(_ROLE.search, own_names))
            is_part = not role and id(module) in self.catalog.parents
            alike = [module] if is_alias else [] if is_trained or is_part else originals.get(_structure(module), [])
            original = min(alike, key=functools.partial(_distance, module), default=None)
            if original is not None and len(found) < _MOST_COPIES:
                pairs = [each for each in zip(module.parameters(), original.parameters()) if id(each[1]) in trained]
                pairs = sorted(pairs, key=lambda each: -each[0].dim())[
                    : 8 * _WEIGHTS_SAMPLED : -(-min(len(pairs), 8 * _WEIGHTS_SAMPLED) // _WEIGHTS_SAMPLED)
                ]
                if all(tensors.is_readable(own) and own.is_floating_point() for own, _ in pairs):
                    shares = all(own.data_ptr() == other.data_ptr() for own, other in pairs)
                    record = records.Copy(
                        name,
                        role[1].lower() if role else "",
                        None,
                        shares,
                        tensors.dtype_name(pairs[0][0].dtype),
                        0,
                        0,
                        [],
                        [],
                    )
                    found.append(_Copy(module, pairs, record))
        return found


def _distance(a: nn.Module, b: nn.Module) -> float:
    pairs = [each for each in zip(a.parameters(), b.parameters()) if all(map(tensors.is_readable, each))]
    return sum(float((tensors.sample(x).cpu() - tensors.sample(y).cpu()).norm()) for x, y in pairs[:_WEIGHTS_SAMPLED])


def _is_trained(module: nn.Module, trained: set[int]) -> bool:
    return any(id(each) in trained for each in module.parameters())


def _structure(module: nn.Module) -> tuple[Any, ...]:
    return tuple(
        (adapters.without_wrappers(name), tuple(each.size()) if tensors.is_readable(each) else ())
        for name, each in module.named_parameters()
    )


def _variables(modules: list[nn.Module]) -> Iterator[tuple[str, nn.Module]]:
    """The names by which running code knows modules: its variables, their attributes, and a module's own parts."""
    scopes = [
        frame.f_locals
        for frame, _ in traceback.walk_stack(sys._getframe(1))
        if places.is_training_code(frame.f_code.co_filename)
    ]
    for scope in scopes:
        for name, value in list(scope.items()):
            kind = type(value)
            if issubclass(kind, nn.Module):
                yield name, value
                # An average is often wrapped in a module that updates it.
                if len(parts := list(value._modules.values())) == 1 and parts[0] is not None and _ROLE.search(name):
                    yield name, parts[0]
            elif kind.__dictoffset__ and not issubclass(kind, (type, type(sys))):
                held = list(object.__getattribute__(value, "__dict__").items())
                yield from ((f"{name}.{key}", each) for key, each in held if issubclass(type(each), nn.Module))
    for module in modules:
        parts_by_name = vars(module).get("_modules", {})
        if any(map(_ROLE.search, parts_by_name)):
            yield from ((name, each) for name, each in parts_by_name.items() if each is not None)
