"""Holds a whole model's gradients against finite differences."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Protocol, TypeVar
from unittest import mock

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .. import places, records, rerun, tensors
from ..adapters import unwrap
from ..catalog import Catalog
from ..forward import Call, ids_among_arguments
from ..layers import quantised
from ..layers import trial as unit_trial
from ..precision import in_fp32, is_half
from ..weight import Weight
from .functions import AGREEMENT

# How far a nudge moves the outputs' projection, as a share of their norm.
_STEPS = (1e-2, 2e-3, 4e-4)
MOST_PARAMETERS = 600_000_000
_MOST_GROUPS = 24
_ROWS, _TOKENS = 4, 16
_NEAR_ZERO = 0.01

T = TypeVar("T")


def by_kind(weights: list[Weight]) -> dict[str, list[Weight]]:
    """Like layers' weights go together, as in layers.*.mlp.weight."""
    groups: dict[str, list[Weight]] = {}
    for weight in weights:
        groups.setdefault(re.sub(r"(?<=\.)\d+(?=\..*\.)", "*", weight.name), []).append(weight)
    if len(groups) > _MOST_GROUPS:
        return _merged(groups)
    return {group[0].name if len(group) == 1 else name: group for name, group in groups.items()}


def _merged(groups: dict[str, list[Weight]]) -> dict[str, list[Weight]]:
    names, size = list(groups), -(-len(groups) // _MOST_GROUPS)
    runs = [names[i : i + size] for i in range(0, len(names), size)]
    return {f"{run[0]} to {run[-1]}": [each for name in run for each in groups[name]] for run in runs}


def _smaller_versions(call: Call) -> list[Call]:
    """The call on less of its batch, smallest first. Not every model takes that."""
    inputs = tensors.within((call.args, call.kwargs))
    if not inputs or inputs[0].dim() == 0:
        return [call]
    ids = ids_among_arguments(call)
    if ids is None:
        return [rerun.with_rows(call, slice(_ROWS), len(inputs[0])), call]
    one_row = rerun.with_rows(call, slice(1), len(ids))

    def crop(tensor: Tensor) -> Tensor:
        return tensor[tuple(slice(_TOKENS if size == ids.shape[1] else None) for size in tensor.shape)]

    cropped = rerun.with_arguments(one_row, crop)
    labels = cropped.kwargs.get("labels")
    # A row's first tokens are often a masked prompt.
    if isinstance(labels, Tensor) and labels.shape == crop(ids[:1]).shape:
        cropped.kwargs["labels"] = crop(ids[:1]).to(labels)
    return [cropped, one_row, call]


def on_smallest(call: Call, work: Callable[[Call], T]) -> T:
    *smaller, whole = _smaller_versions(call)
    for each in smaller:
        with contextlib.suppress(Exception):
            return work(each)
    return work(whole)


class _StopGradients(TorchFunctionMode):
    """Repeats what a library's detach() gave in the first run. It means that as a constant, as DoRA does."""

    def __init__(self, constants: dict[int, Tensor]) -> None:
        super().__init__()
        self._constants, self._calls = constants, 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        file = sys._getframe(1).f_code.co_filename if function is Tensor.detach else ""
        if places.is_library(file):
            self._calls += 1
            if torch.is_grad_enabled() and args[0].requires_grad:
                self._constants[self._calls] = result.clone()
            elif getattr(self._constants.get(self._calls), "shape", None) == result.shape:
                return self._constants[self._calls].clone()
        return result


class Scalar(Protocol):
    """One number that depends on the weights. size is how far it may be moved."""

    size: float

    @property
    def unchanged(self) -> float: ...

    def value(self) -> float: ...

    def gradients(self, weights: list[Weight]) -> dict[Weight, Tensor]: ...


class _Projection:
    """A call's outputs along a fixed random direction: one number that depends on all of them."""

    def __init__(self, call: Call, model: nn.Module) -> None:
        self.call, self.model = call, model
        self._chosen: list[int] = []
        self._constants: dict[int, Tensor] = {}
        with torch.enable_grad():
            self._outputs = self._run()
        self._directions: list[Tensor] = list(tensors.noise_like(self._outputs))
        self.size: float = sum(float(each.detach().square().sum()) for each in self._outputs) ** 0.5
        if not self.size > 0:
            raise rerun.CannotProbe("its outputs are zero or not finite")

    def _run(self) -> list[Tensor]:
        with _StopGradients(self._constants):
            outputs = tensors.within(rerun.run(self.call), depth=1)
        if not self._chosen:
            differentiable = [i for i, each in enumerate(outputs) if each.requires_grad]
            # A loss over a few cropped tokens may have no target.
            self._chosen = [i for i in differentiable if outputs[i].numel() > 1] or differentiable
        if not self._chosen:
            raise rerun.CannotProbe("the model gave nothing to differentiate when it was run again")
        return [outputs[i].nan_to_num(torch.nan, 0, 0) for i in self._chosen]

    def value(self) -> float:
        with torch.no_grad():
            return sum(float((each * d).sum(dtype=torch.float64)) for each, d in zip(self._run(), self._directions))

    @functools.cached_property
    def unchanged(self) -> float:
        return self.value()

    def gradients(self, weights: list[Weight]) -> dict[Weight, Tensor]:
        """Through backward, because reentrant checkpointing refuses autograd.grad."""
        with rerun.gradients_set_aside(self.model.parameters()):
            outputs, self._outputs = self._outputs, []
            torch.autograd.backward(outputs, self._directions)
            return {each: tensors.local(each.tensor.grad) for each in weights if each.tensor.grad is not None}


def fits(model: nn.Module) -> bool:
    """Whether a copy in fp32 can be afforded, and differentiated."""
    return sum(each.numel() for each in model.parameters()) <= MOST_PARAMETERS and not quantised.find(model)


def check(call: Call, catalog: Catalog, is_unit: bool = False) -> records.GradientCheck | None:
    """It is None for a call that has nothing to train. A unit of a model is tried in its input too."""
    model = unwrap(call.module)
    weights = [weight for each in model.parameters() if each.requires_grad and (weight := catalog.get(each))]
    if not weights and not is_unit:
        return None
    name, at = catalog.name_of(model), places.describe(call.place)
    record = records.GradientCheck(name, at, is_model=True, unchecked="", stands_in=False, trials=[])
    try:
        call = rerun.with_arguments(replace(call, autocast={}), lambda each: each.float() if is_half(each) else each)
        with differentiable_in_fp32(model, weights):
            if is_unit and (given := unit_trial.first_tensor((call.args, call.kwargs))) is not None:
                source = Weight(
                    -1, given.detach().clone().requires_grad_(), f"the input of {name}", None, "", None, given.dtype
                )
                args, kwargs = unit_trial.with_first_tensor((call.args, call.kwargs), source.tensor)
                record.trials = trials(_Projection(replace(call, args=args, kwargs=kwargs), model), [*weights, source])
            else:
                record.trials = trials(on_smallest(call, lambda each: _Projection(each, model)), weights)
    except Exception as error:
        record.unchecked = rerun.reason(error)
    return record


def agrees(record: records.GradientCheck) -> bool:
    return bool(record.trials) and all(abs(each.estimates[-1] - 1) <= AGREEMENT for each in record.trials)


@contextlib.contextmanager
def differentiable_in_fp32(model: nn.Module, weights: list[Weight]) -> Iterator[None]:
    if any(each.is_complex() for each in model.parameters()):
        raise rerun.CannotProbe("its weights are complex")
    with in_fp32(model), _away_from_zero(weights), contextlib.ExitStack() as stack:
        # The lookup of padding_idx is a stop-gradient, which shows where the head shares the table.
        for table in (each for each in model.modules() if isinstance(each, nn.Embedding)):
            stack.enter_context(mock.patch.object(table, "padding_idx", None))
        yield


@contextlib.contextmanager
def _away_from_zero(weights: list[Weight]) -> Iterator[None]:
    """Weights that start at zero leave the ReLUs after them on their kink. A right gradient is right anywhere."""
    originals = {
        each: each.tensor.data
        for each in weights
        if float(tensors.norm(each.tensor.data) or 0) < _NEAR_ZERO * each.tensor.numel() ** 0.5
    }
    try:
        for each, noise in zip(originals, tensors.noise_like(originals.values())):
            each.tensor.data = torch.add(originals[each], noise, alpha=_NEAR_ZERO)
        yield
    finally:
        for each, original in originals.items():
            each.tensor.data = original


def trials(projection: Scalar, weights: list[Weight]) -> list[records.Trial]:
    """All groups are nudged at once, each for an equal share. Only if that disagrees is each tried alone."""
    gradients = projection.gradients(weights)
    groups = by_kind(list(gradients))
    norms = {weight: float(tensors.norm(gradient) or 0) for weight, gradient in gradients.items()}
    squares = {name: sum(norms[each] ** 2 for each in group) for name, group in groups.items()}
    # The gradient of a bias before a norm is only rounding.
    names = [name for name in groups if squares[name] > 1e-8 * max(squares.values())]
    if not names:
        raise rerun.CannotProbe("its gradients are zero or not finite")

    def trial(subject: str, chosen: list[str], agreement: float) -> records.Trial:
        estimates: list[float] = []
        for step in _STEPS:
            change = step * projection.size / len(chosen)
            rates = {each: change / squares[name] for name in chosen for each in groups[name]}
            estimate, asymmetry = _measured_over_claimed(projection, gradients, rates)
            estimates.append(estimate)
            if abs(estimates[-1] - 1) <= agreement:
                break
        return records.Trial(subject, 1.0, estimates, asymmetry)

    agreement = min(AGREEMENT, 0.02 / len(names))
    together = trial("all weights", names, agreement)
    if abs(together.estimates[-1] - 1) <= agreement or len(names) == 1:
        return [together]
    return [trial(name, [name], AGREEMENT) for name in names]


def _measured_over_claimed(
    projection: Scalar, gradients: dict[Weight, Tensor], rates: dict[Weight, float]
) -> tuple[float, float]:
    """Also gives how far the slopes on the two sides differ, as they do at a kink.

    The claim is for the nudge as it was stored, since most of its elements are near the weights' last bit.
    """
    originals = {each: each.tensor.data for each in rates}
    nudged = {each: torch.empty_like(original) for each, original in originals.items()}
    claimed, ends = 0.0, []
    try:
        for sign in (1, -1):
            for each, rate in rates.items():
                each.tensor.data = torch.add(originals[each], gradients[each], alpha=sign * rate, out=nudged[each])
            ends.append(projection.value())
            claimed += sign * sum(
                float(nudged[each].sub_(originals[each]).mul_(gradients[each]).sum()) for each in rates
            )
    finally:
        for each, original in originals.items():
            each.tensor.data = original
    claimed = claimed or float("nan")
    return (ends[0] - ends[1]) / claimed, (sum(ends) - 2 * projection.unchanged) / claimed
