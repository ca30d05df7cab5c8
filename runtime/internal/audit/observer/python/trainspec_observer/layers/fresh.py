"""Builds one of transformers' models afresh from its config, in fp32, with eager attention and without weights."""

from __future__ import annotations

import importlib
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

from .. import records
from ..rerun import CannotProbe
from .messages import Start


def build(start: Start) -> tuple[Any, list[records.OtherBuffer]]:
    """Also gives the buffers that the config decides, and that the script's model has otherwise."""
    kind = getattr(importlib.import_module(start.kind[0]), start.kind[1])
    register = nn.Module.register_parameter

    def register_without_elements(module: nn.Module, name: str, weight: Any) -> None:
        register(module, name, weight if weight is None or weight.is_meta else nn.Parameter(weight.to("meta"), False))

    with mock.patch.object(nn.Module, "register_parameter", register_without_elements):
        config = kind.config_class.from_dict(_in_fp32(start.config))
        model = kind._from_config(config, attn_implementation="eager")
    others = []
    for prefix, module in model.eval().named_modules():
        prefix += "." * bool(prefix)
        for name, empty in module._parameters.items():
            if empty is not None:
                module._parameters[name] = _weight(start.weights.get(prefix + name), empty, start.device)
        for name, own in module._buffers.items():
            if own is None:
                continue
            theirs = start.buffers.get(prefix + name, own).cpu()
            is_saved = name not in module._non_persistent_buffers_set
            if theirs.shape == own.shape and (is_saved or start.adopts_buffers):
                own = theirs.to(own.dtype)
            elif theirs.shape == own.shape and not torch.allclose(theirs.to(own.dtype), own, 1e-5, 0):
                others.append(records.OtherBuffer(prefix + name, is_rounded=_is_rounded(theirs, own)))
            module._buffers[name] = own.to(start.device)
    return model, others


def _in_fp32(config: dict[str, Any]) -> dict[str, Any]:
    kept = {name: each for name, each in config.items() if name not in ("dtype", "torch_dtype")}
    return {name: _in_fp32(each) if isinstance(each, dict) else each for name, each in kept.items()}


def _weight(theirs: Tensor | None, empty: Tensor, device: str) -> nn.Parameter:
    """What is computed from one that has not come is NaN, and is compared with nothing."""
    if theirs is None or theirs.shape != empty.shape:
        return nn.Parameter(torch.full((), torch.nan, device=device).expand(empty.shape), False)
    return nn.Parameter(theirs.to(device, torch.float32), False)


def _is_rounded(theirs: Tensor, own: Tensor) -> bool:
    """Some tables are worked out in half precision, and a model may have been cast there and back."""
    is_half = any(theirs.to(half).to(theirs.dtype).equal(theirs) for half in (torch.bfloat16, torch.float16))
    return is_half and bool(((theirs.float() - own).abs() <= 0.05 * own.abs()).float().mean() > 0.9)


def parameters(unit: nn.Module, weights: dict[str, Tensor], lora_scale: float) -> dict[str, Tensor]:
    """The unit's own, made of the script's weights. An adapter is added at the scale that its config gives."""
    made, unused = {}, set(weights)
    for name, own in unit.named_parameters(remove_duplicate=False):
        if name not in weights or weights[name].shape != own.shape:
            raise CannotProbe(f"its {name} is not the one that the config describes")
        made[name], owner = weights[name], name.removesuffix("weight")
        down, up = f"{owner}lora_A.weight", f"{owner}lora_B.weight"
        if down in weights and weights[down].dim() == 2:
            change = lora_scale * weights[up].float() @ weights[down].float()
            is_transposed = type(unit.get_submodule(owner[:-1])).__name__ == "Conv1D"
            made[name] = (made[name] + (change.T if is_transposed else change)).to(made[name].dtype)
            unused -= {down, up}
    if unused := unused - set(made):
        raise CannotProbe(f"the config does not describe its {min(unused)}")
    return made
