"""Chooses the device and the precision."""

import os
import resource
import sys
from dataclasses import dataclass

import torch
from request import Request


@dataclass
class Placement:
    ranks: int
    on_gpu: bool
    precision: str
    notes: list[str]

    def peak_memory_bytes(self) -> int:
        if self.on_gpu:
            return torch.cuda.max_memory_allocated()
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def place(request: Request) -> Placement:
    ranks, gpus = int(os.environ.get("WORLD_SIZE", "1")), torch.cuda.device_count()
    on_gpu, notes = gpus >= ranks, []
    if not on_gpu and (gpus > 0 or request["device"] == "cuda"):
        notes.append(f"transformers ran on the CPU: it needs a GPU for each of {ranks} ranks, and PyTorch finds {gpus}")
    precision = request["job"]["precision"]
    if precision == "auto":
        precision = "bf16" if on_gpu and torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    if precision == "fp16" and not on_gpu:
        sys.exit('The Trainer cannot honour precision = "fp16" on a CPU.')
    return Placement(ranks, on_gpu, precision, notes)
