"""Runs torchtitan's own trainer, which knows only accelerators, by having the CPU pass for one."""

import runpy
from types import SimpleNamespace

import torch
from torch.distributed.fsdp import FSDPModule

torch._utils._get_available_device_type = lambda: "cpu"
vars(torch.cpu).update(
    current_device=lambda: 0,
    get_device_name=lambda _: "CPU",
    get_device_properties=lambda _: SimpleNamespace(total_memory=1 << 34),
    memory_stats=lambda _: {},
    reset_peak_memory_stats=lambda: None,
    empty_cache=lambda: None,
)
divide_by = FSDPModule.set_gradient_divide_factor


def divide_after_a_plain_sum(module: FSDPModule, factor: float) -> None:
    """Gloo cannot scale what it adds up."""
    module.set_force_sum_reduction_for_comms(True)
    divide_by(module, factor)


FSDPModule.set_gradient_divide_factor = divide_after_a_plain_sum
runpy.run_module("torchtitan.train", run_name="__main__")
