"""Chooses the part of a step that is replayed, and cuts the model's call down to it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .. import heap, tensors
from ..adapters import unwrap
from ..forward import Call

_LONGEST_ROW = 2048
# Bounds on the tokens that are replayed, and on tokens × parameters, which is what they cost.
_FEWEST_TOKENS, _MOST_TOKENS = 64, 8192
_MOST_WORK = {"cpu": 8e9, "cuda": 1.5e11}
# How many targets are taken after a prompt, and after a sliding window, whatever they cost.
_FEWEST_TARGETS = 16
_ONE_FOR_EACH_TOKEN = ("input_ids", "attention_mask", "position_ids", "labels")
_IGNORED_LABEL = -100


class Excerpt:
    def __init__(self, model: Any) -> None:
        self.model = model
        weights = list(model.parameters())
        affordable = _MOST_WORK.get(weights[0].device.type, 0) / sum(each.numel() for each in weights)
        self._budget = max(_FEWEST_TOKENS, min(_MOST_TOKENS, int(affordable)))
        # Some row must have targets beyond each of these lengths. A wrong window shows nowhere else.
        self._to_pass = [0, getattr(model.config, "sliding_window", None) or 0]

    def choose(self, supervised: Tensor, real: Tensor) -> Tensor:
        """The start of each row that has a target, without padding, for as long as the budget lasts."""
        kept = torch.zeros_like(supervised)
        for row in range(len(kept)):
            lengths, length = real[row].cumsum(0), self._budget
            at_targets = lengths[supervised[row] & real[row] & (lengths <= _LONGEST_ROW)]
            for bound in list(self._to_pass):
                if len(beyond := at_targets[at_targets > bound][:_FEWEST_TARGETS]):
                    length = max(length, int(beyond[-1]))
                    self._to_pass.remove(bound)
            within = real[row] & (lengths <= min(length, _LONGEST_ROW))
            kept[row] = within & (within & supervised[row]).any()
            self._budget -= int(kept[row].sum())
        return kept

    def can_cut(self, call: Call, shape: torch.Size) -> bool:
        """Only arguments that we know can be cut. Some kinds of RoPE change with a row's length."""
        config = self.model.config
        rope = str(getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None))
        if not is_direct(call, self.model) or len(call.args) > 1 or "dynamic" in rope or "longrope" in rope:
            return False
        return all(
            each.dim() == 0 or name in _ONE_FOR_EACH_TOKEN and each.shape == shape
            for name, value in arguments(call).items()
            for each in tensors.within(value)
        )


def is_direct(call: Call, model: Any) -> bool:
    """Whether the call's arguments and output are the model's own."""
    module = unwrap(call.module)
    return module is model or heap.derives_from(type(module), "PeftModel")


def arguments(call: Call) -> dict[str, Any]:
    first = {"input_ids": call.args[0]} if call.args else {}
    return first | call.named_tensors() | call.kwargs


def bounds(kept: Tensor) -> tuple[list[int], slice]:
    """The rows and columns that hold the kept tokens, and the label of the last."""
    return kept.any(1).nonzero()[:, 0].tolist(), slice(int(kept.any(0).nonzero().max()) + 2)


def cut(call: Call, kept: Tensor) -> Call:
    """The model's own loss is then that of the kept tokens."""
    part, named = bounds(kept), arguments(call)
    if isinstance(labels := named.get("labels"), Tensor):
        named["labels"] = labels.masked_fill(~kept.roll(1, 1).to(labels.device), _IGNORED_LABEL)
    shorter = {name: each[part] for name, each in named.items() if isinstance(each, Tensor) and each.dim()}
    return replace(call, args=(), kwargs=named | shorter)
