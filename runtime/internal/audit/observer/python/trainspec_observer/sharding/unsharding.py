"""Turns a sharded model into a plain one for a while, so that one rank can run it alone."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from .. import adapters, tensors
from ..catalog import Catalog
from ..weight import Weight
from .team import Team

_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_SHARDING_LIBRARIES = ("torch.distributed.", "deepspeed.", "transformers.integrations.tensor_parallel")
_MOST_BYTES_ON_CPU = 8 << 30
_SHARE_OF_FREE_GPU = 0.6


class Unsharded:
    """Each sharded weight gives way to a plain parameter, which has elements only while it is borrowed."""

    def __init__(self, catalog: Catalog, team: Team, restore: contextlib.ExitStack) -> None:
        self._catalog, self._team = catalog, team
        self._missing = {each for each in catalog.weights if each.is_sharded}
        # DeepSpeed's hooks on a parameter would reduce its gradient, so even a whole one is replaced.
        plain = {each: _placeholder(each, catalog.device) for each in catalog.weights if each.is_sharded or each.span}
        holders: dict[nn.Module, dict[str, Tensor]] = collections.defaultdict(dict)
        for weight, parameter in plain.items():
            for module, name in weight.span.holders if weight.span else ():
                holders[module][name] = parameter
        for module in {each: None for model in catalog.models for each in model.modules()}:
            own = {name: plain.get(catalog.get(each), each) for name, each in _parameters(module)}  # type: ignore[arg-type]
            _make_plain(module, own | holders[module], restore)
        restore.enter_context(catalog.standing_in(plain))

    def fits(self) -> bool:
        needed, device = sum(each.tensor.nbytes for each in self._missing), self._catalog.device
        if device.type != "cuda":
            return bool(needed <= _MOST_BYTES_ON_CPU)
        torch.cuda.empty_cache()
        return bool(needed <= _SHARE_OF_FREE_GPU * torch.cuda.mem_get_info(device)[0])

    @contextlib.contextmanager
    def borrowing(self, parameters: Iterable[Tensor]) -> Iterator[None]:
        wanted = [weight for weight in dict.fromkeys(map(self._catalog.get, parameters)) if weight in self._missing]
        empty = {each: each.tensor.data for each in wanted if each}
        for weight, whole in zip(empty, self._team.fetch(list(empty)) if empty else ()):
            weight.tensor.data = whole
        self._missing -= set(empty)
        try:
            yield
        finally:
            self._missing |= set(empty)
            for weight, data in empty.items():
                weight.tensor.data = data


def _parameters(module: nn.Module) -> list[tuple[str, Any]]:
    return [(name, each) for name, each in module._parameters.items() if name != "_flat_param"]


def _placeholder(weight: Weight, device: torch.device) -> nn.Parameter:
    """Code that computes with one that was not borrowed gives NaN, and no wrong number."""
    dtype = weight.compute_dtype
    nothing = torch.full((), torch.nan if dtype.is_floating_point else 0, dtype=dtype, device=device)
    values = nothing.expand(weight.shape) if weight.is_sharded else weight.tensor.data
    return nn.Parameter(values, weight.tensor.requires_grad)


def _make_plain(module: nn.Module, parameters: dict[str, Any], restore: contextlib.ExitStack) -> None:
    attributes, saved = vars(module), dict(vars(module))
    restore.callback(attributes.update, saved)
    restore.callback(attributes.clear)
    attributes["_parameters"] = parameters
    for name in parameters:
        attributes.pop(name, None)
    attributes.update(without_sharding_hooks(module))
    if inner := module._modules.get(adapters.WITHIN_FSDP1):
        attributes["forward"] = inner
    # FSDP's hooks also give the inputs the type of the weights.
    if inner or hasattr(module, "_get_fsdp_state"):
        attributes["_forward_pre_hooks_with_kwargs"] = saved["_forward_pre_hooks_with_kwargs"].copy()
        module.register_forward_pre_hook(_cast_inputs, with_kwargs=True)


def without_sharding_hooks(module: nn.Module) -> dict[str, Any]:
    """Gives the module's attributes that hold hooks."""
    hooks = {kind: getattr(module, kind).items() for kind in _HOOKS}
    return {kind: collections.OrderedDict(each for each in own if not _shards(each[1])) for kind, own in hooks.items()}


def _shards(hook: Any) -> bool:
    while isinstance(hook, functools.partial):
        hook = hook.func
    return str(getattr(hook, "__module__", "")).startswith(_SHARDING_LIBRARIES)


def _cast_inputs(module: nn.Module, args: Any, kwargs: Any) -> Any:
    dtype = next((each.dtype for each in module.parameters() if each.is_floating_point()), torch.float32)

    def cast(given: Tensor) -> Tensor:
        return given.to(dtype) if given.dtype == torch.float32 and not tensors.is_distributed(given) else given

    return tree_map_only(Tensor, cast, (args, kwargs))
