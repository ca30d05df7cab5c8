"""Measures how much of the gradient reaches the embeddings of padding, which should get none."""

from __future__ import annotations

import functools
import inspect
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .. import places, records, tensors
from ..forward import Call
from . import loaders
from .own_step import OwnStep, Witness
from .tracks import Tracks

# A smaller table is one of token types, or the like.
_SMALLEST_VOCABULARY = 9


@dataclass
class _Padded:
    # Which lookup of the run it is.
    number: int
    # The padding, but for what lies next to a real token. That may be an end token, or predict the first.
    positions: Tensor
    record: records.PaddingShare


class Padding(Witness):
    def __init__(self, step: OwnStep) -> None:
        self._step = step
        self._masks: list[Tensor] = []
        self._lookups = 0
        self._call: Call | None = None
        self._embedded: list[_Padded] = []

    def batch_made(self, batch: Any) -> Any:
        self._masks = [each for name, each in loaders.fields(batch) if name.endswith("['attention_mask']")]
        return batch

    def call_begins(self, call: Call) -> None:
        self._call = call
        given = [
            each for each in tensors.within((call.args, call.kwargs)) if each.is_floating_point() and each.dim() > 2
        ]
        for padded in self._embedded if any(not each.requires_grad for each in given) else []:
            padded.record.conditions |= any(
                each.requires_grad and each.shape[1] == padded.positions.shape[1] for each in given
            )

    def module_returned(self, module: nn.Module, args: Any, output: Any) -> Any:
        if not _is_lookup(module, args) or self._call is None:
            return output
        self._lookups += 1
        with torch._C.DisableTorchFunction():
            padded = self._find(module, args[0], self._call) if torch.is_grad_enabled() else None
            if padded is None:
                return output
            self._embedded.append(padded)
            output = output if output.requires_grad else output.detach().requires_grad_().clone()
            output.register_hook(functools.partial(_measure, padded))
        return output

    def _find(self, table: Any, ids: Tensor, call: Call) -> _Padded | None:
        named = call.named_tensors()
        is_given = any(
            each.shape == ids.shape and torch.equal(each.to(ids), ids)
            for each in named.values()
            if tensors.is_integer(each)
        )
        if table.num_embeddings < _SMALLEST_VOCABULARY or not is_given and table.padding_idx is None:
            return None
        script, mask = self._step.script, named.get("attention_mask")
        mask = mask.to(ids.device) if mask is not None and mask.shape == ids.shape else None
        pads = [
            table.padding_idx,
            script.pad_token,
            getattr(getattr(call.module, "config", None), "pad_token_id", None),
        ]
        found = [_runs(ids == pad, may_be_inside=pad == script.end_token) for pad in pads if type(pad) is int]
        if self._lookups == 1:
            found += [
                _runs(each.to(ids.device) == 0)
                for each in [mask, *self._masks]
                if each is not None and each.shape == ids.shape
            ]
        positions = next((each for each in found if each.any()), None)
        if positions is None:
            return None
        takes_mask = any("mask" in name for name in _parameters(call.module))
        shown = None if mask is None else (mask[positions] != 0).float().mean()
        place = places.describe(places.caller())
        record = records.PaddingShare(script.catalog.name_of(table), place, -1.0, takes_mask, shown, False, [])
        return _Padded(self._lookups, positions, record)

    def shares(self, samples: list[Any] | None) -> list[records.PaddingShare]:
        measured = [each for each in self._embedded if each.record.share >= 0]
        for padded in [each for each in measured if each.record.share > 0][:1]:
            before, after = _Disturbed(padded, 0), _Disturbed(padded, 1)
            for each in (before, after):
                self._step.run(samples, each)
            padded.record.moved = before.moved(after, self._step.script.catalog)
        return [each.record for each in measured]


def _is_lookup(module: nn.Module, args: Any) -> bool:
    return isinstance(module, nn.Embedding) and bool(args) and isinstance(args[0], Tensor) and args[0].dim() == 2


def _parameters(module: nn.Module) -> list[str]:
    try:
        return list(inspect.signature(module.forward).parameters)
    except (TypeError, ValueError):  # a scripted module has no signature
        return []


def _runs(is_pad: Tensor, may_be_inside: bool = False) -> Tensor:
    """The inner part of the runs at the rows' ends. There is none if the token also stands elsewhere."""
    for axis in (1, 0):
        rows = is_pad.movedim(axis, 1)
        leading, trailing = rows.cummin(1).values, rows.flip(1).cummin(1).values.flip(1)
        if may_be_inside or not (rows & ~leading & ~trailing).any():
            inner = (leading & leading.roll(-1, 1) | trailing & trailing.roll(1, 1)) & ~rows.all(1, keepdim=True)
            return inner.movedim(1, axis)
    return torch.zeros_like(is_pad)


def _measure(padded: _Padded, gradient: Tensor) -> None:
    norms = gradient.float().norm(dim=-1)
    if 0 < float(norms.norm()) < float("inf"):
        padded.record.share = float(norms[padded.positions].norm() / norms.norm())


class _Disturbed(Tracks):
    def __init__(self, padded: _Padded, size: float) -> None:
        super().__init__()
        self._padded, self._size, self._lookups = padded, size, 0

    def module_returned(self, module: nn.Module, args: Any, output: Any) -> Any:
        self._lookups += _is_lookup(module, args)
        if _is_lookup(module, args) and self._lookups == self._padded.number:
            noise = next(tensors.noise_like([output])) * self._padded.positions[..., None]
            return output + self._size * output.detach().std() * noise
        return super().module_returned(module, args, output)

    def watched(self, module: nn.Module, output: Tensor) -> Tensor | None:
        positions = self._padded.positions
        if output.dim() == 3 and output.shape[:2] == positions.shape:
            return output[~positions]
        return output if output.dim() == 2 and len(output) in positions.shape else None
