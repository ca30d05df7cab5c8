"""Records one optimiser's step: its settings, and a sample of each weight, gradient and state, before and after."""

from __future__ import annotations

from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from .. import places, records, tensors, together
from ..script import Collector
from ..sharding.parts import summands
from ..step import Step
from ..weight import Weight, refuse_resized
from .directions import direction

_MOST_MOMENTS = 8
_SCALARS = ("step", "mu_product", "eta")


class Updates(Collector):
    name = "updates"

    def step_begins(self, step: Step) -> None:
        self._settings = _settings(step.optimizer)
        weights = list(step.groups)
        gradients = [each.gradient for each in weights]
        self._before = list(zip(_states(step.optimizer, weights), together.norms_or_none(gradients)))
        self._gradients = [_gradient(step, *each) for each in zip(weights, gradients, together.samples(gradients))]

    def step_ended(self, step: Step, record: records.Update) -> None:
        weights = list(step.groups)
        after = zip(
            _states(step.optimizer, weights),
            together.norms_or_none([each.gradient for each in weights]),
            together.norms_or_none([each.values for each in weights]),
        )
        updated = [
            records.UpdatedTensor(
                weight=weight.number,
                group=step.groups[weight],
                before=before,
                gradient_norm=gradient_norm,
                after=state,
                norm_left=norm_left,
                digest=tensors.digest(weight.values),
                norm=norm,
                **gradient,
            )
            for weight, (before, gradient_norm), gradient, (state, norm_left, norm) in zip(
                step.groups, self._before, self._gradients, after
            )
        ]
        has_hooks = any(vars(step.optimizer).get(f"_optimizer_step_{when}_hooks") for when in ("pre", "post"))
        is_first = step.key == next(iter(self.script.steps), None)
        others = [each for each in self.catalog.weights if is_first and each not in step.groups]
        record.change = records.Change(
            # Other processes write to weights in shared memory.
            family="" if any(_is_in_shared_memory(weight.stored) for weight in step.groups) else step.family,
            customised=not step.is_stock or has_hooks,
            defined_at=None if step.is_stock else places.describe(places.definition(type(step.optimizer).step)),
            groups=self._settings,
            groups_after=_settings(step.optimizer),
            tensors=updated,
            others={each.number: tensors.digest(each.values) for each in others},
        )


def _gradient(step: Step, weight: Weight, gradient: Any, sample: Tensor | None) -> dict[str, Any]:
    state, settings = step.optimizer.state.get(weight.stored, {}), step.optimizer.param_groups[step.groups[weight]]
    has_direction = step.is_stock and weight.span is None
    return {
        "gradient": sample,
        "is_summand": gradient is not None and tensors.is_distributed(gradient) and summands(gradient) > 1,
        "direction": direction(step.family, weight.tensor, state, settings) if has_direction else None,
    }


def _states(optimizer: Optimizer, weights: list[Weight]) -> list[records.State]:
    refuse_resized(weights)
    states = [optimizer.state.get(each.stored, {}) for each in weights]
    moments = list(map(_moments, weights, states))
    samples = iter(together.samples([x for each, own in zip(weights, moments) for x in (each.values, *own.values())]))
    return [
        records.State(next(samples), count, {name: next(samples) for name in own}, _scalars(state))
        for state, own, count in zip(states, moments, together.numbers([each.get("step") for each in states]))
    ]


def _moments(weight: Weight, state: Any) -> dict[str, Any]:
    names = [name for name, each in state.items() if name not in _SCALARS and _is_like(each, weight.stored)]
    return {str(name): part for name in names[:_MOST_MOMENTS] if (part := weight.within(state[name])) is not None}


def _scalars(state: Any) -> dict[str, float]:
    return {name: number for name in _SCALARS[1:] if (number := tensors.number(state.get(name))) is not None}


def _is_in_shared_memory(tensor: Tensor) -> bool:
    return tensor.device.type == "cpu" and not tensors.is_distributed(tensor) and tensor.is_shared()


def _is_like(moment: Any, weight: Tensor) -> bool:
    return (
        isinstance(moment, Tensor)
        and moment.shape == weight.shape
        and (moment.is_floating_point() or moment.is_complex())
        and tensors.is_readable(moment)
    )


def _settings(optimizer: Optimizer) -> list[dict[str, float]]:
    """Each group's numbers. Pairs are numbered, as beta1 and beta2."""
    groups = []
    for group in optimizer.param_groups:
        settings = group | {"params": len(group["params"]), "default_lr": getattr(optimizer, "defaults", {}).get("lr")}
        for name in ("betas", "etas", "step_sizes"):
            settings |= {f"{name[:-1]}{i}": each for i, each in enumerate(group.get(name) or (), 1)}
        groups.append({str(key): x for key, each in settings.items() if (x := tensors.number(each)) is not None})
    return groups
