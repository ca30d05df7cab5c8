"""Makes one of the script's calls again, once it has trained, and leaves the model as it was."""

from __future__ import annotations

import contextlib
import pickle
import random
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from .adapters import has_other_ranks, unwrap
from .forward import Call
from .raw import memory_of
from .script import summarise
from .submodules import submodules

_REGISTRIES = ("_modules", "_parameters", "_buffers")


class CannotProbe(Exception):
    """Its message says why, for the report."""


def reason(error: Exception) -> str:
    if isinstance(error, CannotProbe):
        return str(error)
    if "fail_on_recompile" in str(error):
        return "the call would have to be compiled again"
    return f"running the model again raised {summarise(error)}"


def with_arguments(call: Call, change: Callable[[Tensor], Tensor]) -> Call:
    args, kwargs = tree_map_only(Tensor, change, (call.args, call.kwargs))
    return replace(call, args=args, kwargs=kwargs)


def with_rows(call: Call, rows: slice, of: int) -> Call:
    return with_arguments(call, lambda each: each[rows] if each.dim() and len(each) == of else each)


def run(call: Call) -> Any:
    """Each run draws the same dropout masks."""
    module = unwrap(call.module)
    fresh = with_arguments(call, torch.clone)
    with as_at_the_time(module, call.in_eval_mode), same_random_state(), autocast_as(call.autocast):
        return module(*fresh.args, **fresh.kwargs)


@contextlib.contextmanager
def autocast_as(dtypes: dict[str, torch.dtype]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for device in ("cpu", "cuda") if torch.cuda.is_initialized() else ("cpu",):
            dtype = dtypes.get(device)
            stack.enter_context(torch.autocast(device, dtype, enabled=dtype is not None, cache_enabled=False))
        yield


@contextlib.contextmanager
def as_at_the_time(model: nn.Module, in_eval_mode: list[nn.Module]) -> Iterator[None]:
    """Restores the modes. Afterwards it puts back the buffers and attributes that a call changes."""
    off, modules = set(map(id, in_eval_mode)), submodules(model)
    attributes = [(module, vars(module).copy(), dict(module._buffers)) for module in modules]
    # A module may keep a cache in a dictionary or a list of its own.
    caches = [
        (each, each.copy())
        for _, saved, _ in attributes
        for name, each in saved.items()
        if type(each) in (dict, list) and name not in _REGISTRIES and len(each) < 1000
    ]
    # Large buffers are tables and masks, which no call writes to.
    own_buffers = {id(each): each for _, _, saved in attributes for each in saved.values() if each is not None}
    buffers = [(each, each.clone()) for each in own_buffers.values() if each.numel() <= 1 << 20]
    for module in modules:
        if module.training != (is_training := id(module) not in off):
            module.training = is_training
    try:
        yield
    finally:
        for module, saved, saved_buffers in attributes:
            vars(module).update(saved)
            module._buffers.update(saved_buffers)
        for cache, content in caches:
            cache.clear()
            (cache.update if isinstance(cache, dict) else cache.extend)(content)
        for buffer, value in buffers:
            if not torch.equal(buffer, value):
                buffer.data.copy_(value)  # through .data, so that the graph does not count it as a change


@contextlib.contextmanager
def same_random_state() -> Iterator[None]:
    numpy = sys.modules.get("numpy.random")
    python_state, numpy_state = random.getstate(), numpy.get_state() if numpy else None
    try:
        with torch.random.fork_rng([torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
            yield
    finally:
        random.setstate(python_state)
        if numpy:
            numpy.set_state(numpy_state)


def random_states(on_device: bool = True) -> dict[str, int]:
    """A digest of the state of each global generator."""
    _, words, spare_normal = random.getstate()
    digests = {"python": hash((words, spare_normal or 0)) % (1 << 32), "torch": _digest(torch.get_rng_state())}
    if on_device and torch.cuda.is_initialized():
        digests["cuda"] = _digest(torch.cuda.get_rng_state())
    numpy = sys.modules.get("numpy.random")
    return digests | ({"numpy": digest_of_state(numpy.get_state())} if numpy else {})


def _digest(state: Tensor) -> int:
    return zlib.crc32(memory_of(state))


@contextlib.contextmanager
def noting_draws() -> Iterator[list[str]]:
    """At its end, the list names the generators that have moved."""
    before = random_states()
    moved: list[str] = []
    yield moved
    moved += [name for name, state in random_states().items() if state != before.get(name, state)]


def digest_of_state(state: Any) -> int:
    return zlib.crc32(pickle.dumps(state))


@contextlib.contextmanager
def gradients_set_aside(weights: Iterable[Tensor]) -> Iterator[None]:
    kept: list[tuple[Tensor, Tensor | None]] = [(each, each.grad) for each in weights]
    try:
        for each, _ in kept:
            each.grad = None
        yield
    finally:
        for each, gradient in kept:
            if gradient is None or gradient.dtype == each.dtype:
                each.grad = gradient


@contextlib.contextmanager
def without_gradient_hooks(model: nn.Module) -> Iterator[None]:
    """A hook on a weight edits its gradient on purpose, as a mask does."""
    kept = [(hooks, dict(hooks)) for each in model.parameters() if (hooks := each._backward_hooks)]
    try:
        for hooks, _ in kept:
            hooks.clear()
        yield
    finally:
        for hooks, saved in kept:
            hooks.update(saved)


@contextlib.contextmanager
def without_caches(model: nn.Module) -> Iterator[None]:
    """transformers' cache of keys and values would grow each time that a layer is run."""
    with contextlib.ExitStack() as stack:
        for config in (vars(each).get("config") for each in submodules(model)):
            if getattr(config, "use_cache", False):
                stack.enter_context(mock.patch.object(config, "use_cache", False))
        yield


def has_compiled() -> bool:
    utils = sys.modules.get("torch._dynamo.utils")
    return bool(utils and utils.counters["stats"]["unique_graphs"])


def without_compiler() -> contextlib.AbstractContextManager[Any]:
    stance = getattr(torch.compiler, "set_stance", None)
    return stance("force_eager") if stance else contextlib.nullcontext()


@contextlib.contextmanager
def on_this_rank() -> Iterator[None]:
    with without_compiler(), _WithoutOtherRanks() if has_other_ranks() else contextlib.nullcontext():
        yield


class _WithoutOtherRanks(TorchDispatchMode):
    """Refuses to talk to other ranks, which are not making the same call and would never answer."""

    supports_higher_order_operators = True

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if "c10d" in getattr(function, "namespace", ""):
            raise CannotProbe("the model talks to other ranks as it computes")
        return function(*args, **(kwargs or {}))
