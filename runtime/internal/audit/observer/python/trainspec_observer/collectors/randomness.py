"""Records the state of the random generators at each backward pass, and in the workers of loaders."""

from __future__ import annotations

import multiprocessing
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .. import heap, recording, records, rerun, stopping
from ..backward import Pass
from ..forward import Call
from ..script import Collector, Script

_DEEPEST, _MOST_ATTRIBUTES = 5, 64


class Randomness(Collector):
    name = "randomness"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._latest: Any = None
        self._at_call: dict[str, int] | None = None

    def batch_loaded(self, iterator: Any, batch: Any) -> None:
        self._latest = _describe(iterator._dataset) if iterator._num_workers and not iterator._dataset_kind else None

    def call_without_gradients(self, module: torch.nn.Module, args: Any, kwargs: Any) -> None:
        if not module.training and any(each.requires_grad for each in module.parameters()):
            self._latest = None  # the batch was for an evaluation

    def call_begins(self, call: Call, inputs: list[torch.Tensor]) -> None:
        call.random_states = rerun.random_states()
        self._at_call = self._at_call or call.random_states

    def before_pass(self, current: Pass) -> None:
        self._at_pass = rerun.random_states()

    def pass_ended(self, current: Pass, record: records.Pass) -> None:
        drawn = [name for name, state in self._at_pass.items() if state != (self._at_call or {}).get(name, state)]
        record.randomness, self._at_call = records.Randomness(self._at_pass, drawn, self._latest or ""), None


def _describe(dataset: Any) -> str:
    """The same in a worker and in its parent."""
    size = len(dataset) if hasattr(dataset, "__len__") else "unknown"
    return f"{type(dataset).__name__} of {size} rows"


def fetch(original: Callable[..., Any], fetcher: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Records where a worker's first batch leaves the generators that it draws from."""
    worker = torch.utils.data.get_worker_info()
    if worker is None or hasattr(fetcher, "_trainspec_seen"):
        return original(fetcher, *args, **kwargs)
    fetcher._trainspec_seen = True
    with stopping.our_own_work():
        before = _states(fetcher)
    batch = original(fetcher, *args, **kwargs)
    with stopping.our_own_work():
        moved = {name: state for name, state in _states(fetcher).items() if state != before.get(name, state)}
        parent = getattr(multiprocessing.parent_process(), "pid", 0)
        recording.write(records.Worker(parent, _describe(fetcher.dataset), worker.id, moved))
    return batch


def _states(fetcher: Any) -> dict[str, int]:
    seen: set[int] = set()
    roots = {"dataset": fetcher.dataset, "collate_fn": fetcher.collate_fn}
    for home in {"__main__", type(fetcher.dataset).__module__}:
        roots |= {name: each for name, each in getattr(sys.modules.get(home), "__dict__", {}).items() if _state(each)}
    found = [each for name, root in roots.items() for each in _generators(root, name, _DEEPEST, seen)]
    return rerun.random_states(on_device=False) | dict(found)


def _generators(value: Any, name: str, depth: int, seen: set[int]) -> Iterator[tuple[str, int]]:
    if id(value) in seen or issubclass(type(value), (type, type(sys), torch.Tensor)):
        return
    seen.add(id(value))
    if state := _state(value):
        yield name, rerun.digest_of_state(state)
    elif depth and type(value) in (list, tuple):
        for index, each in enumerate(value[:_MOST_ATTRIBUTES]):
            yield from _generators(each, f"{name}[{index}]", depth - 1, seen)
    elif depth:
        attributes = value if type(value) is dict else getattr(value, "__dict__", {})
        for key, each in list(attributes.items()) if len(attributes) <= _MOST_ATTRIBUTES else []:
            yield from _generators(each, f"{name}.{key}", depth - 1, seen)


def _state(value: Any) -> Any:
    """It is None for anything but a random generator."""
    kind = type(value)
    if kind is random.Random:
        return value.getstate()
    if kind is torch.Generator:
        return value.get_state().tolist()
    if kind.__module__.startswith("numpy.random") and heap.derives_from(kind, "Generator", "RandomState"):
        return value.bit_generator.state if kind.__name__ == "Generator" else value.get_state()
    return None
