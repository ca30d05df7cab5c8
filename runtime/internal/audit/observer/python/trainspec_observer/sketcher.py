"""Sketches one step's weights, gradients and updates. The driver of the Trainer uses it too."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from . import sketches

_PRIME = 2**31 - 1


def uses_tf32(device: torch.device) -> bool:
    """Whether products of fp32 tensors are rounded to fewer bits."""
    if device.type != "cuda":
        return False
    matmul = torch.backends.cuda.matmul
    return bool(matmul.fp32_precision == "tf32" if hasattr(matmul, "fp32_precision") else matmul.allow_tf32)


class Nudger:
    """Moves each weight once, by up to a share of itself, as rounding might."""

    def __init__(self, share: float, seed: int) -> None:
        self._share, self._generator = share, torch.Generator().manual_seed(seed)
        self._nudged: dict[int, Tensor] = {}

    def nudge(self, weight: Tensor) -> None:
        if self._share and weight.is_floating_point() and id(weight) not in self._nudged:
            self._nudged[id(weight)], own = weight, _local(weight.data)
            shares = torch.rand(own.shape, generator=self._generator, device="cpu") * 2 - 1
            own.copy_(own + own * shares.to(own.device) * self._share)


class Sketcher:
    """Every rank must make the same calls. Go's sketch.Request says what the request's fields mean."""

    def __init__(self, request: Mapping[str, Any]) -> None:
        self.step: int = request["step"]
        self._path, self._nudger = request["path"], Nudger(request["nudge"], request["seed"])
        self._woken: dict[int, Tensor] = {}
        self._arithmetic: dict[str, Any] = {"precision": "fp32", "routes": False, "vocabulary": 0}
        self._sketches: dict[str, Tensor] = {}

    def before_forward(self, step: int, weights: Iterable[tuple[str, Tensor]]) -> None:
        for name, weight in weights:
            if "experts" in name:
                self._arithmetic["routes"] = True
            if weight.dim() == 2 and any(word in name for word in ("emb", "wte", "head")):
                self._arithmetic["vocabulary"] = max(self._arithmetic["vocabulary"], weight.shape[0])
            if not weight.is_floating_point():
                continue
            self._nudger.nudge(weight)
            if step == self.step and weight.requires_grad and weight.dim() > 1 and id(weight) not in self._woken:
                self._woken[id(weight)] = weight
                _wake(weight)

    def before_update(self, weights: Mapping[str, Tensor], loss_scale: float = 1) -> None:
        for whole_name, weight in weights.items():
            if uses_tf32(weight.device):
                self._arithmetic["precision"] = "tf32"
            for name, part in sketches.unfused(whole_name, _whole(weight)):
                self._sketches[f"weight {name}"] = sketches.sample(part)
            gradient = _whole(torch.zeros_like(weight) if weight.grad is None else weight.grad)
            for name, part in sketches.unfused(whole_name, gradient):
                self._sketches[f"gradient {name}"] = sketches.fold(part).cpu() / loss_scale

    def after_update(self, weights: Mapping[str, Tensor]) -> None:
        for whole_name, weight in weights.items():
            for name, part in sketches.unfused(whole_name, _whole(weight)):
                self._sketches[f"update {name}"] = sketches.sample(part) - self._sketches[f"weight {name}"]
        if not torch.distributed.is_initialized() or torch.distributed.get_rank() == 0:
            sketches.write(self._path, self._sketches)
            with open(self._path + ".json", "w", encoding="utf-8") as file:
                json.dump(self._arithmetic, file)


def _wake(weight: Any) -> None:
    """As Go's sketch.Awake does, with the same numbers."""
    if _whole(weight).any():
        return
    x = (torch.arange(weight.numel(), device="cpu") * 48271 + 11) % _PRIME
    x = (x * x + 12345) % _PRIME
    x = (x * x + 54321) % _PRIME
    values = ((x % 255 - 127) / 8192).view(weight.shape).to(weight.device, weight.dtype)
    if hasattr(weight, "full_tensor"):
        values = torch.distributed.tensor.distribute_tensor(values, weight.device_mesh, weight.placements)
    _local(weight.data).copy_(_local(values))


def _local(tensor: Any) -> Tensor:
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor


def _whole(tensor: Any) -> Tensor:
    tensor = tensor.detach()
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor.to_dense()
