"""Takes a unit forward and backward. The script's side and the reference do that alike."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from .. import rerun, sketches
from ..dropout import rates_in_use
from ..precision import is_half, without_autocast
from ..probes.export import plain_name
from ..versions import current_autocast

_KINKS = ("Relu", "LeakyRelu", "Prelu", "Threshold", "Hard", "Clamp", "Abs", "MaxPool", "AdaptiveMaxPool")


@dataclass
class Trial:
    """What a unit made of its input, and of a random gradient of its output."""

    output: Tensor
    input_gradient: Tensor | None = None
    # These are folded. inner has what went into each of the unit's modules and what came out, in order.
    gradients: dict[str, Tensor] = field(default_factory=dict)
    inner: dict[tuple[str, str], Tensor] = field(default_factory=dict)
    # The weights that are no matrices.
    vectors: list[str] = field(default_factory=list)
    # The half precision that any of it computed in.
    half: torch.dtype | None = None
    has_kinks: bool = False


def first_tensor(value: Any) -> Tensor | None:
    if isinstance(value, Tensor):
        return value
    if type(value) is tuple and value and isinstance(value[0], Tensor):  # as most are, and a tree is slow to flatten
        return value[0]
    return next((each for each in tree_leaves(value) if isinstance(each, Tensor)), None)


def with_first_tensor(value: Any, replacement: Tensor) -> Any:
    first = first_tensor(value)
    return tree_map_only(Tensor, lambda each: replacement if each is first else each.detach(), value)


def without_padding(tensor: Tensor, real: Tensor | None) -> Tensor:
    """Kernels are free to give anything there."""
    if real is None or tensor.dim() < 3 or tensor.shape[:2] != real.shape:
        return tensor
    return tensor.masked_fill(~real.to(tensor.device).view(*real.shape, *[1] * (tensor.dim() - 2)), 0)


def take(
    module: nn.Module, run: Callable[..., Any], arguments: Any, weights: dict[str, Tensor], real: Tensor | None
) -> tuple[Any, Trial]:
    """Also gives the unit's whole output. A unit that draws random numbers without dropout is put in eval mode."""
    for each in module.modules():
        vars(each).update(dict.fromkeys(rates_in_use(each), 0.0))
    for _ in range(2):
        with rerun.noting_draws() as drawn:
            result = _take(module, run, arguments, weights, real)
        if not drawn:
            return result
        for each in module.modules():
            each.training = False
    raise rerun.CannotProbe("it draws random numbers, even in eval mode")


def _take(
    module: nn.Module, run: Callable[..., Any], arguments: Any, weights: dict[str, Tensor], real: Tensor | None
) -> tuple[Any, Trial]:
    given, trial = first_tensor(arguments), Trial(torch.empty(0))
    source = given.detach().requires_grad_() if given is not None and given.is_floating_point() else None
    with torch.enable_grad():
        args, kwargs = arguments if source is None else with_first_tensor(arguments, source.clone())
        with _watching_inside(module, trial, real):
            whole = run(*args, **kwargs)
        if (output := first_tensor(whole)) is None or not output.is_floating_point():
            raise rerun.CannotProbe("it gives no real numbers")
    trial.output, trial.has_kinks = output.detach(), _has_kinks(output)
    trained = {name: each for name, each in weights.items() if each.requires_grad}
    leaves = [*trained.values(), *([] if source is None else [source])]
    found: Any = [None] * len(leaves)
    if leaves and output.requires_grad:
        with without_autocast():
            found = torch.autograd.grad(output, leaves, output_gradient(output, real), allow_unused=True)
    gradients = [torch.zeros_like(leaf) if each is None else each for leaf, each in zip(leaves, found)]
    trial.gradients = sketches.fetched({name: sketches.fold(each.to_dense()) for name, each in zip(trained, gradients)})
    trial.inner = sketches.fetched(trial.inner)
    trial.vectors = [name for name, each in trained.items() if each.squeeze().dim() < 2]
    trial.input_gradient = None if source is None else gradients[-1]
    torch.clear_autocast_cache()
    return tree_map_only(Tensor, Tensor.detach, whole), trial


def _has_kinks(output: Tensor) -> bool:
    waiting, seen = [output.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [each for each, _ in node.next_functions]
    return any(each.name().startswith(_KINKS) for each in seen)


def output_gradient(output: Tensor, real: Tensor | None) -> Tensor:
    """It is the same in any precision."""
    generator = torch.Generator(output.device).manual_seed(0)
    noise = torch.randn(output.shape, generator=generator, device=output.device, dtype=torch.float32)
    return without_padding(noise.bfloat16().to(output.dtype), real)


@contextlib.contextmanager
def _watching_inside(unit: nn.Module, trial: Trial, real: Tensor | None) -> Iterator[None]:
    def note(key: tuple[str, str], *seen: Any) -> None:
        if (tensor := first_tensor(seen[-1])) is not None and tensor.is_floating_point():
            trial.half = tensor.dtype if is_half(tensor) else current_autocast().get(tensor.device.type, trial.half)
            if key not in trial.inner:
                trial.inner[key] = sketches.fold(without_padding(tensor.detach(), real))

    with contextlib.ExitStack() as hooks:
        for name, each in unit.named_modules():
            if not name.endswith("base_layer") and "lora_" not in name:
                name = plain_name(name)
                hooks.enter_context(each.register_forward_pre_hook(functools.partial(note, ("inner_input", name))))
                hooks.enter_context(each.register_forward_hook(functools.partial(note, ("inner_output", name))))
        yield
