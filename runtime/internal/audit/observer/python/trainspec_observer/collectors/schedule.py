"""Describes what is meant to set an optimiser's rate: its scheduler, and the arguments of transformers' Trainer."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from typing import Any

from torch.optim import Optimizer

from .. import records, tensors
from ..catalog import Catalog
from ..script import Collector
from ..step import Step

_timm_schedulers: weakref.WeakKeyDictionary[Any, records.Scheduler] = weakref.WeakKeyDictionary()


def timm_steps(original: Callable[..., None], scheduler: Any, /, *args: Any, **kwargs: Any) -> None:
    """timm's schedulers keep no count, so this counts the times that they set the rate."""
    original(scheduler, *args, **kwargs)
    position = _timm_schedulers[scheduler].position + 1 if scheduler in _timm_schedulers else 0
    rate = tensors.number(scheduler.optimizer.param_groups[0].get("lr")) or 0.0
    _timm_schedulers[scheduler] = records.Scheduler(type(scheduler).__name__, position, rate, False, None, False)


class Schedule(Collector):
    name = "schedule"

    def step_ended(self, step: Step, record: records.Update) -> None:
        optimizer, catalog = step.optimizer, self.catalog
        record.schedule = records.Schedule(_scheduler(optimizer, catalog), _trainer(optimizer, catalog))


def _scheduler(optimizer: Optimizer, catalog: Catalog) -> records.Scheduler | None:
    for each in catalog.found("Scheduler"):
        if (
            type(each).__module__.startswith("timm.")
            and each in _timm_schedulers
            and _first_weight(each) is _first_weight(optimizer)
        ):
            return _timm_schedulers[each]
    # By its weights, since a scheduler that holds a discarded twin of the optimiser is a bug.
    found = [each for each in catalog.found("LRScheduler") if _first_weight(each) is _first_weight(optimizer)]
    own = [each for each in found if innermost(each) is optimizer] or found
    parts = {id(part) for each in own for part in vars(each).get("_schedulers", ())}
    outermost = [each for each in own if id(each) not in parts]
    if not outermost:
        return None
    # A script may leave an earlier one behind.
    active = max(outermost, key=lambda each: vars(each).get("last_epoch", -1))
    if "last_epoch" not in vars(active) or not vars(active).get("_last_lr"):
        return None
    return records.Scheduler(
        name=type(active).__name__,
        position=float(active.last_epoch),
        rate=float(active._last_lr[0]),
        by_accelerate=any(each.scheduler is active for each in catalog.found("AcceleratedScheduler")),
        length=_length(active),
        decays_in_stages=hasattr(active, "gamma"),
    )


def _length(scheduler: Any) -> float | None:
    """The steps after which it has come to its end, or has made its last or only decay."""
    own = vars(scheduler)
    if parts := own.get("_schedulers"):
        last = _length(parts[-1])
        return None if last is None else last + max(own.get("_milestones", [0]))
    if functions := own.get("lr_lambdas"):  # transformers' schedules
        options = getattr(functions[0], "keywords", {})
        return options.get("num_training_steps") if options.get("num_cycles", 0.5) == 0.5 else None
    kind = type(scheduler).__name__
    if kind == "ExponentialLR" and 0 < scheduler.gamma < 1:
        return float(math.log(0.1) / math.log(scheduler.gamma))
    if kind == "MultiStepLR":
        return max(scheduler.milestones, default=None)  # type: ignore[no-any-return]
    ends_lower = kind == "PolynomialLR" or kind == "LinearLR" and scheduler.end_factor < scheduler.start_factor
    return tensors.number(
        own.get(
            "total_iters"
            if ends_lower
            else {"CosineAnnealingLR": "T_max", "OneCycleLR": "total_steps", "StepLR": "step_size"}.get(kind, "")
        )
    )


def _trainer(optimizer: Optimizer, catalog: Catalog) -> records.Trainer | None:
    for each in catalog.found("Trainer"):
        base = next(kind for kind in reversed(type(each).__mro__) if kind.__name__ == "Trainer")
        if base.__module__ == "transformers.trainer" and innermost(each) is optimizer:
            arguments, total = each.args, each.state.max_steps
            return records.Trainer(
                kind=getattr(arguments.lr_scheduler_type, "value", arguments.lr_scheduler_type),
                warmup_steps=int(arguments.get_warmup_steps(total)),
                total_steps=int(total),
                done=int(each.state.global_step),
                made_scheduler=bool(getattr(each, "_created_lr_scheduler", False)),
                has_options=bool(arguments.lr_scheduler_kwargs),
                customised=type(each).create_scheduler is not base.create_scheduler,  # type: ignore[attr-defined]
            )
    return None


def innermost(holder: Any) -> Any:
    while vars(holder).get("optimizer") is not None:
        holder = holder.optimizer
    return holder


def _first_weight(holder: Any) -> Any:
    groups = getattr(innermost(holder), "param_groups", ())
    return next((weight for group in groups for weight in group["params"]), None)
