"""Finds a model's own call within the script's, and cuts it down to the start of one sample."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from .. import rerun, tensors
from ..forward import Call
from ..rerun import CannotProbe
from ..versions import current_autocast

# Bounds on the tokens of a row, and on tokens × parameters, which is what they cost.
_FEWEST_TOKENS, _MOST_TOKENS = 64, 512
_MOST_WORK = {"cpu": 8e9, "cuda": 2e12}
_MOST_TOKENS_UNCUT = 4096
_PAST_WINDOW = 32
# These describe the whole batch, and the model can do without them.
_OF_THE_BATCH = ("cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k", "seq_idx", "num_items_in_batch")


@dataclass
class OwnCall:
    named: dict[str, Any]
    autocast: dict[str, torch.dtype]


class _Reached(BaseException):
    pass


def own_call(model: nn.Module, outer: Call) -> OwnCall | None:
    """It is None if the call does not reach the model. peft calls a model's forward, which no hook sees."""
    signature = inspect.signature(type(model).forward)

    def reach(*args: Any, **kwargs: Any) -> None:
        raise _Reached(OwnCall(dict(zip(list(signature.parameters)[1:], args)) | kwargs, current_autocast()))

    try:
        with mock.patch.dict(vars(model), forward=reach), torch.no_grad():
            rerun.run(outer)
    except _Reached as reached:
        call: OwnCall = reached.args[0]
    else:
        return None
    call.named = {name: each for name, each in call.named.items() if name not in _OF_THE_BATCH}
    call.named |= {"use_cache": False} if "use_cache" in call.named else {}
    for each in tree_leaves(call.named):
        if not isinstance(each, (Tensor, int, float, str, type(None))):
            raise CannotProbe(f"the model is given a {type(each).__name__}")
    return call


def versions(model: Any, named: dict[str, Any]) -> list[dict[str, Any]]:
    """Shortest first. Not every model takes them all: the places of an image's patches cannot be cut off."""
    first = next((each for each in map(named.get, ("input_ids", "inputs_embeds")) if each is not None), None)
    if (lead := next(iter(tensors.within(named)), None) if first is None else first) is None or not lead.dim():
        return []
    real = real_tokens(named)
    row = int(real.sum(1).argmax()) if real is not None and len(real) == len(lead) else 0
    one = tree_map_only(Tensor, lambda each: each[row : row + 1] if each.shape[:1] == lead.shape[:1] else each, named)
    if first is None or first.dim() < 2:
        return [one]
    length = first.shape[1]
    kept = _longest_sample(one, length, _affordable(model))
    cut = tree_map_only(Tensor, lambda each: _cut(each, length, kept), one)
    whole = [each for each, size in ((one, length), (named, len(first) * length)) if size <= _MOST_TOKENS_UNCUT]
    return [cut, *whole]


def real_tokens(named: dict[str, Any]) -> Tensor | None:
    mask = named.get("attention_mask")
    return mask != 0 if isinstance(mask, Tensor) and mask.dim() == 2 else None


def _affordable(model: Any) -> int:
    """A wrong sliding window shows only past its length."""
    weights = list(model.parameters())
    tokens = int(_MOST_WORK.get(weights[0].device.type, 0) / sum(each.numel() for each in weights))
    window = getattr(model.config, "sliding_window", None)
    past_window = window + _PAST_WINDOW if isinstance(window, int) and window <= 4 * _MOST_TOKENS else 0
    return max(_FEWEST_TOKENS, min(_MOST_TOKENS, tokens), past_window)


def _longest_sample(named: dict[str, Any], length: int, most: int) -> slice:
    """Kernels differ in how they are told of packs. packs_attend judges that."""
    real, positions = real_tokens(named), named.get("position_ids")
    kept = real[0].cpu() if real is not None and real.shape == (1, length) else torch.ones(length, dtype=torch.bool)
    samples = torch.zeros(length, dtype=torch.int64)
    if isinstance(positions, Tensor) and positions.shape == (1, length):
        samples[1:] = (positions[0].diff() != 1).cumsum(0)
    if not kept.any():
        raise CannotProbe("the batch is all padding")
    columns = (kept & (samples == samples[kept].mode().values)).nonzero()[:, 0]
    return slice(int(columns[0]), min(int(columns[-1]) + 1, int(columns[0]) + most))


def _cut(tensor: Tensor, length: int, kept: slice) -> Tensor:
    """Only a mask has two axes of tokens."""
    if tensor.dim() == 4 and tensor.shape[2:] == (length, length) and tensor.shape[1] == 1:
        return tensor[:, :, kept, kept].contiguous()
    return tensor[:, kept] if tensor.dim() in (2, 3) and tensor.shape[1] == length else tensor
