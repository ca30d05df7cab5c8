"""Reads quantised weights back as real numbers, whatever library has packed them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from .. import tensors
from ..precision import measuring


def find(unit: nn.Module) -> dict[str, nn.Module]:
    """Linear layers that keep their matrix in some form of their own."""
    return {
        name: each
        for name, each in unit.named_modules()
        if hasattr(each, "in_features") and not each._modules and not _is_plain(each._parameters.get("weight"))
    }


def _is_plain(weight: Any) -> bool:
    is_packed = type(weight).__module__.startswith("bitsandbytes")
    if weight is None or is_packed or not tensors.is_readable(weight):
        return False
    return bool(weight.is_floating_point() and weight.element_size() > 1)


def matrix(layer: Any, like: Tensor) -> Tensor:
    """It is what the layer makes of the identity."""
    with measuring():
        identity = torch.eye(layer.in_features + 1, layer.in_features, dtype=like.dtype, device=like.device)
        bias, layer._parameters["bias"] = layer._parameters.get("bias"), None
        try:
            products = layer.forward(identity)
        finally:
            layer._parameters["bias"] = bias
        return (products[:-1] - products[-1]).T  # the last row has what it adds by itself
