"""Records what a script saves beside its live weights, and how far the optimiser state that it loads had come."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from .. import places, recording, records, tensors
from ..script import Collector
from ..weight import refuse_resized

_DEEPEST = 4
_NAMES_OF_STEP = ("global_step", "step", "iter_num", "iteration")


class Checkpoints(Collector):
    name = "checkpoints"

    def saving(self, content: Any, destination: Any) -> None:
        if not isinstance(content, (Mapping, nn.Module, list, tuple)):
            return
        sizes = {weight.shape.numel() for weight in self.catalog.weights}
        floats = [
            (name, each)
            for name, each in named_tensors(content)
            if tensors.is_readable(each) and (each.is_floating_point() or each.is_complex())
        ]
        entries = [
            records.SavedEntry(name, each.numel(), tensors.dtype_name(each.dtype), tensors.sample(each))
            for name, each in floats
            if each.numel() in sizes
        ]
        parts = dict(_parts(content))
        has_optimizer = _has_optimizer_state(content)
        # Any other file cannot hold the model.
        if entries or has_optimizer or isinstance(content, Mapping) and not content:
            # The judge looks for a weight in the file by its first size.
            refuse_resized(self.catalog.weights, up_to=math.inf)
            path = destination if isinstance(destination, (str, os.PathLike)) else getattr(destination, "name", "")
            addresses = {
                tensors.address(weight.tensor) for weight in self.catalog.weights if weight.tensor.requires_grad
            } - {0}
            step_name = next((name for name in _NAMES_OF_STEP if type(parts.get(name)) is int), "")
            record = records.Save(
                at=places.describe(places.caller()),
                path=str(path),
                absolute_path=os.path.abspath(path) if path and not isinstance(path, int) else "",
                entries=entries,
                elements=sum(each.numel() for _, each in floats),
                live=[tensors.sample(weight.values) for weight in self.catalog.weights],
                has_optimizer=has_optimizer,
                has_counter=bool(step_name) or "epoch" in parts,
                named_step=parts[step_name]
                if step_name == "global_step" or step_name and "epoch" not in parts
                else None,
                in_background=threading.get_ident() != self.script.training_thread,
                shares_weights=any(tensors.address(each) in addresses for _, each in floats),
            )
            recording.write(record)

    def loading(self, content: Any, into: Any) -> None:
        steps = _steps_in(content)
        # accelerate moves a new optimiser to its device by loading its own empty state.
        if steps or isinstance(into, nn.Module) or into is not None and content.get("state"):
            recording.write(records.Load(isinstance(into, Optimizer), steps))


def named_tensors(value: Any, name: str = "", depth: int = _DEEPEST) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield name.lstrip("."), value
    elif depth and not _is_optimizer_state(value):
        parts = value.named_parameters() if isinstance(value, nn.Module) else _parts(value)
        for key, part in parts:
            yield from named_tensors(part, f"{name}.{key}", depth - 1)


def _parts(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return list(value.items())
    return list(enumerate(value[:10_000])) if isinstance(value, (list, tuple)) else []


def _is_optimizer_state(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("state"), dict) and "param_groups" in value


def _has_optimizer_state(content: Any, depth: int = 2) -> bool:
    return (
        _is_optimizer_state(content)
        or depth > 0
        and any(_has_optimizer_state(part, depth - 1) for _, part in _parts(content))
    )


def _steps_in(content: Any, depth: int = 2) -> int:
    """The highest step count of any optimiser state in what was loaded."""
    if _is_optimizer_state(content):
        counts = (state.get("step", 0) for state in content["state"].values() if isinstance(state, dict))
        return max((int(count) for count in counts if _is_count(count)), default=0)
    return max((_steps_in(part, depth - 1) for _, part in _parts(content)), default=0) if depth else 0


def _is_count(value: Any) -> bool:
    return isinstance(value, (int, float)) or isinstance(value, Tensor) and value.numel() == 1 and not value.is_meta
