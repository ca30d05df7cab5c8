"""Holds each custom autograd.Function's backward against finite differences of its forward."""

from __future__ import annotations

import contextlib
import functools
import inspect
from typing import Any

import torch
from torch import Tensor, nn

from .. import places, records, rerun, tensors, versions
from ..catalog import Catalog

# The first is enough unless it disagrees. Each is a share of an input's own size.
_STEPS = (1e-3, 3e-3, 1e-2)
_COARSE_STEP = 0.3
AGREEMENT = 0.005
# Not 1, so that a backward which ignores its incoming gradient shows.
_UPSTREAM = 0.6
_LARGEST_INPUTS = 1 << 28
_LARGEST_COPY = 1 << 26
_LARGEST_IN_FP64 = 1 << 20


class Functions:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._arguments: dict[Any, tuple[list[Any], list[int]] | None] = {}

    def meet(self, kinds: set[type]) -> None:
        for kind in kinds:
            if kind not in self._arguments and _is_custom(kind):
                self._arguments[kind] = None
                self._keep_next_arguments(kind)

    def _is_trained(self, value: Any) -> bool:
        """A function rightly gives no gradient to a weight that nothing trains, such as a teacher's."""
        catalog = self._catalog
        if isinstance(value, nn.Parameter) and catalog.held and not catalog.layout.hides_weights:
            return value.requires_grad and getattr(catalog.get(value), "number", None) in catalog.held
        return isinstance(value, Tensor) and value.requires_grad

    def _keep_next_arguments(self, kind: Any) -> None:
        forward = kind.forward
        takes_context = kind.setup_context is torch.autograd.Function.setup_context

        @functools.wraps(forward)
        def keeping(*args: Any, **kwargs: Any) -> Any:
            if not versions.is_compiling() and not kwargs:
                given = args[takes_context:]
                wanted = [i for i, each in enumerate(given) if self._is_trained(each)]
                if wanted:
                    self._arguments[kind] = [_kept(each) for each in given], wanted
                    kind.forward = staticmethod(forward)
            return forward(*args, **kwargs)

        kind.forward = staticmethod(keeping)

    def check(self) -> list[records.GradientCheck]:
        checks = []
        for kind, kept in sorted(self._arguments.items(), key=lambda each: each[0].__name__):
            at = places.describe(places.definition(kind.backward))
            check = records.GradientCheck(kind.__name__, at, is_model=False, unchecked="", stands_in=False, trials=[])
            try:
                if kept is None:
                    raise rerun.CannotProbe("it was called only once")
                check.stands_in, check.trials = _try(kind, *kept)
            except Exception as error:
                check.unchecked = rerun.reason(error)
            checks.append(check)
        return checks


def _is_custom(kind: type) -> bool:
    """torch.library makes a class for each custom operator that has a backward."""
    is_plumbing = kind.__module__.startswith(("torch.", "deepspeed.runtime"))
    return not is_plumbing or kind.__name__.startswith("GeneratedBackwardFor_")


def _kept(value: Any) -> Any:
    """Fused kernels write over their inputs."""
    if not isinstance(value, Tensor):
        return value
    if isinstance(value, nn.Parameter) or value.numel() > _LARGEST_COPY:
        return value.detach()
    return value.detach().clone()


def _try(kind: Any, arguments: list[Any], wanted: list[int]) -> tuple[bool, list[records.Trial]]:
    """Also says whether its backward only stands in for a gradient."""
    given = [each for each in arguments if isinstance(each, Tensor)]
    size = sum(each.numel() for each in given)
    if size > _LARGEST_INPUTS:
        raise rerun.CannotProbe("its inputs are too large to copy in fp32")
    if any(callable(each) for each in arguments):
        raise rerun.CannotProbe("it runs other code, as checkpointing does")
    if any(tensors.is_distributed(each) or each.numel() and not each.untyped_storage().nbytes() for each in given):
        raise rerun.CannotProbe("its inputs are sharded")
    narrow = _Trials(kind, arguments, torch.float32)
    if size <= _LARGEST_IN_FP64:
        with contextlib.suppress(Exception):  # the kernel knows no fp64
            if not (wide := _Trials(kind, arguments, torch.float64)).is_far_from(narrow):
                return wide.run(wanted)
    return narrow.run(wanted)


class _Trials:
    def __init__(self, kind: Any, arguments: list[Any], dtype: torch.dtype) -> None:
        self.kind = kind
        self.arguments = [each.to(dtype) if _is_float(each) else each for each in arguments]
        self.is_flat = False

    def is_far_from(self, other: _Trials) -> bool:
        """A kernel may take the bytes of fp64 for those of fp32."""
        own = self._apply({})[0].nan_to_num(0, 0, 0)
        with contextlib.suppress(Exception):  # it knows only fp64
            theirs = other._apply({})[0].nan_to_num(0, 0, 0)
            return bool((own - theirs).norm() > 0.5 * theirs.norm())
        return False

    def run(self, wanted: list[int]) -> tuple[bool, list[records.Trial]]:
        outputs = self._apply({})
        for each in self.arguments:
            if _is_float(each) and each.shape == outputs[0].shape and torch.equal(each, outputs[0]):
                return True, []
        is_scalar = sum(each.numel() for each in outputs) < 16
        trials = [self._trial(wanted, aligned) for aligned in (False, True)[: 1 + is_scalar]]
        if len(wanted) > 1 and any(len(trial.estimates) > 1 for trial in trials):
            trials = [self._trial([i], aligned) for i in wanted for aligned in (False, True)[: 1 + is_scalar]]
        return self.is_flat, trials

    def _apply(self, replaced: dict[int, Tensor]) -> list[Tensor]:
        arguments = [replaced.get(i, each) for i, each in enumerate(self.arguments)]
        arguments = [
            each.clone() if isinstance(each, Tensor) and each.numel() <= _LARGEST_COPY else each for each in arguments
        ]
        with rerun.same_random_state():
            return [each for each in tensors.within(self.kind.apply(*arguments)) if each.is_floating_point()][:1]

    def _gradients(self, inputs: list[int], directions: list[Tensor] | None) -> list[Tensor]:
        leaves = {i: self.arguments[i].detach().requires_grad_() for i in inputs}
        with torch.enable_grad():
            outputs = self._apply(leaves)
        directions = directions or [torch.ones_like(each) for each in outputs]
        found = torch.autograd.grad(outputs, list(leaves.values()), directions, allow_unused=True)
        return [torch.zeros_like(leaves[i]) if each is None else each for i, each in zip(inputs, found)]

    def _trial(self, inputs: list[int], aligned: bool) -> records.Trial:
        """An aligned direction follows the gradient's signs, so that a loss's change is not lost in rounding."""
        nudges = [_random_like(self.arguments[i], seed=i) for i in inputs]
        if aligned:
            signs = [each.sign() for each in self._gradients(inputs, None)]
            nudges = [
                torch.where(s == 0, each, each.abs() * s) / each.numel() ** 0.25 for each, s in zip(nudges, signs)
            ]

        def change_over(step: float) -> tuple[Tensor, Tensor]:
            """Also gives the output at one end."""
            sides = [
                {i: torch.add(self.arguments[i], each, alpha=sign * step) for i, each in zip(inputs, nudges)}
                for sign in (1, -1)
            ]
            upper, lower = (self._apply(each)[0] for each in sides)
            return (upper - lower).nan_to_num(0, 0, 0), upper

        direction, claimed, estimates = None, 0.0, []
        for step in _STEPS:
            change, output = change_over(step)
            if direction is None:
                # Rounding and thresholds are flat nearly everywhere, and their backward is meant to differ.
                self.is_flat |= (
                    change.numel() >= 16 and float((change == 0).float().mean()) > 0.8 and _is_coarse(output)
                )
                direction = _UPSTREAM * (change / change.norm() if change.any() else torch.ones_like(change))
                gradients = self._gradients(inputs, [direction.clone()])
                claimed = sum(float((each * nudge).sum()) for each, nudge in zip(gradients, nudges))
            estimates.append(float((change * direction).sum()) / (2 * step))
            if abs(estimates[0] - claimed) <= AGREEMENT * abs(claimed):
                break
        # A quantised kernel rounds its input. Where that noise covers the gap, a coarse step may close it.
        if max(estimates) - min(estimates) > abs(estimates[-1] - claimed) > AGREEMENT * abs(claimed):
            coarse = float((change_over(_COARSE_STEP)[0] * direction).sum()) / (2 * _COARSE_STEP)
            estimates += [coarse] if abs(coarse - claimed) <= AGREEMENT * abs(claimed) else []
        return records.Trial(" and ".join(map(self._name, inputs)), claimed, estimates, None)

    def _name(self, index: int) -> str:
        names = list(inspect.signature(self.kind.forward).parameters)
        index += self.kind.setup_context is torch.autograd.Function.setup_context
        return names[index] if index < len(names) else f"input {index}"


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.element_size() > 1


def _is_coarse(output: Tensor) -> bool:
    values = output.flatten()[:4096]
    return len(values.unique()) <= max(3, 0.8 * len(values))


def _random_like(tensor: Tensor, seed: int) -> Tensor:
    generator = torch.Generator(tensor.device).manual_seed(seed)
    size = float(tensor.nan_to_num(0, 0, 0).norm()) / max(1, tensor.numel()) ** 0.5 or 0.1
    return torch.empty_like(tensor).uniform_(-size, size, generator=generator)
