"""What the script tells its reference: a Notice, and for each model a Start, a Turn for each unit, and an End."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from .. import records
from .settings import Settings
from .trial import Trial


@dataclass
class Notice:
    """Lets the reference get ready while other probes run. It answers with the handle of a bridge, or with None."""

    # Those that define the models.
    modules: list[str]
    device: str
    threads: int


@dataclass
class Start:
    # The model's class, as a module and a name.
    kind: tuple[str, str]
    config: dict[str, Any]
    device: str
    uses_tf32: bool
    arguments: tuple[Any, dict[str, Any]]
    # Which tokens are no padding, if the call says so.
    real: Tensor | None
    # For each unit, whether it is a layer.
    units: dict[str, bool]
    weights: dict[str, Tensor]
    buffers: dict[str, Tensor]
    # Has the reference take the script's word for the buffers that it would work out from the config.
    adopts_buffers: bool
    lora_scale: float
    functions: dict[str, str]


@dataclass
class Turn:
    unit: str
    given: Tensor | None
    output: Tensor | None
    # It is None if there is a reason.
    trial: Trial | None
    reason: str
    weights: dict[str, Tensor]
    trained: list[str]
    is_quantised: bool
    in_eval_mode: list[str]
    settings: Settings


@dataclass
class End:
    # The model's outputs by their names. There are none if its call failed.
    outputs: dict[str, Tensor]


def nothing_compared(model: str, reason: str = "") -> records.LayerReplay:
    """What the reference answers, before it has seen a unit."""
    return records.LayerReplay(model, None, "", "", False, False, 0, reason, [], [], [], None)
