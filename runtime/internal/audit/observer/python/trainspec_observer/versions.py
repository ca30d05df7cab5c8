"""What PyTorch has renamed since 2.2, the oldest release that is watched."""

from __future__ import annotations

import torch

GradScaler = getattr(torch.amp, "GradScaler", torch.cuda.amp.GradScaler)
is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling


def current_autocast() -> dict[str, torch.dtype]:
    if not torch._C._is_any_autocast_enabled():
        return {}
    if hasattr(torch, "get_autocast_dtype"):
        return {kind: torch.get_autocast_dtype(kind) for kind in ("cpu", "cuda") if torch.is_autocast_enabled(kind)}
    on_cpu = {"cpu": torch.get_autocast_cpu_dtype()} if torch.is_autocast_cpu_enabled() else {}
    return on_cpu | ({"cuda": torch.get_autocast_gpu_dtype()} if torch.is_autocast_enabled() else {})
