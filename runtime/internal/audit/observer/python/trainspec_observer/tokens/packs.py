"""Finds where a script says that padding lies, and that one sample of a row ends and the next begins."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .. import tensors

_MASK = re.compile(r"^(attention|attn|decoder_attention)_mask$")
_SEGMENTS = re.compile(r"seg|doc|seq_id|sequence_id|sample_id|pack|attention_mask")


@dataclass
class Layout:
    """Each tensor has a row of positions for each row of ids."""

    # False for padding. It is None if the script gives no mask.
    real: Tensor | None = None
    # True where a sample starts, but for a row's first.
    starts: Tensor | None = None
    # The argument that shows the starts.
    marked_by: str = ""
    # Whether a learned table of positions is read straight through the starts.
    positions_run_on: bool = False


def find(ids: Tensor, named: dict[str, Tensor], positions: list[Tensor], as_rows: Callable[[Tensor], Tensor]) -> Layout:
    """positions are the ids that the other embeddings took, and as_rows lays a tensor out as ids is."""
    layout = Layout()
    alike = {
        name: as_rows(value).to(ids.device)
        for name, value in named.items()
        if value.numel() == ids.numel() and value.dim() <= 2
    }
    for name in sorted(alike):
        if _MASK.match(name) and (alike[name] >= 0).all():
            layout.real = alike[name] != 0
    ramps = [(name, value) for name, value in alike.items() if "pos" in name and tensors.is_integer(value)]
    ramps += [("the position ids", as_rows(each)) for each in positions if each.numel() == ids.numel()]
    candidates = [(name, _restarts(value)) for name, value in ramps]
    candidates += [(name, _new_segments(value)) for name, value in alike.items() if _SEGMENTS.search(name)]
    candidates += [(name, _from_whole_argument(name, value, ids)) for name, value in named.items()]
    for name, starts in candidates:
        if starts is not None and layout.real is not None:
            starts = starts & layout.real & (layout.real.cumsum(1) > 1)
        if starts is not None and starts.any():
            layout.starts, layout.marked_by = starts, name
            layout.positions_run_on = any(_counts_up(each, ids.shape[1]) for each in positions)
            break
    return layout


def sample_starts(ids: Tensor, layout: Layout, end_token: int | None) -> Tensor | None:
    """Where the script marks no samples, end tokens stand in."""
    if layout.starts is not None or end_token is None:
        return layout.starts
    is_end = ids == end_token
    starts = is_end.roll(1, 1) & ~is_end
    starts[:, :2] = False
    return starts if layout.real is None else starts & layout.real & layout.real.roll(1, 1)


def _after_first(flags: Tensor) -> Tensor:
    return torch.cat([flags.new_zeros(len(flags), 1), flags], 1)


def _restarts(positions: Tensor) -> Tensor | None:
    steps = positions.diff()
    if not ((steps == 1) | (positions[:, 1:] <= 1)).all() or (steps == 1).float().mean() < 0.25:
        return None
    return _after_first((positions[:, 1:] == 0) & (steps.roll(-1, 1) == 1) & (steps < 0))


def _new_segments(segments: Tensor) -> Tensor | None:
    if not tensors.is_integer(segments):
        return None
    return _after_first(segments.diff() > 0)


def _from_whole_argument(name: str, value: Tensor, ids: Tensor) -> Tensor | None:
    rows, length = ids.shape
    if name.startswith("cu_seq") and value.dim() == 1:
        starts = torch.zeros(rows * length, dtype=torch.bool, device=ids.device)
        starts[value[(value % length > 0) & (value < len(starts))].long().to(ids.device)] = True
        return starts.view(rows, length)
    if "mask" in name and value.dim() >= 3 and value.shape[-2:] == (length, length) and len(value) == rows > 0:
        # A sample's first token sees itself and not the one before it. Its second sees both.
        square = value.reshape(rows, -1, length, length)[:, 0].to(ids.device)
        itself, before = square.diagonal(0, 1, 2), square.diagonal(-1, 1, 2)
        sees_before = before == itself[:, 1:]
        return _after_first(~sees_before & sees_before.roll(-1, 1) & (itself[:, 1:] == itself[:, :-1]))
    return None


def _counts_up(positions: Tensor, length: int) -> bool:
    return positions.dim() > 0 and positions.shape[-1] == length and bool((positions.diff() == 1).all())
