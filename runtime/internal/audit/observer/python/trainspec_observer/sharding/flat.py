"""Finds the model's weights in the flat buffers that FSDP1 and DeepSpeed give to an optimiser."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from .parts import Part, Stretch


@dataclass(eq=False)
class Span:
    """One weight, and the part of it that this rank keeps."""

    # The model's own parameter, or a stand-in without elements if the library has dropped that.
    parameter: Tensor
    shape: torch.Size
    where: Stretch
    # What an optimiser holds in the weight's place, and where the part begins in that.
    stored: Tensor
    start: int
    # Its length while it holds only this rank's part.
    stored_length: int
    # The ranks that have the other parts.
    group: Any
    # The type that the model computes with.
    dtype: torch.dtype
    # These are FSDP1's. The graph splits the flat parameter, and the weight is the output at slot.
    flat: Any = None
    slot: int = 0
    start_in_shard: int = 0
    holders: list[tuple[nn.Module, str]] = field(default_factory=list)

    @property
    def values(self) -> Part:
        if self.flat is None:
            return self._part(self.stored, self.start)
        return self._part(self.flat._local_shard, self.start_in_shard)

    def within(self, tensor: Tensor | None) -> Part | None:
        """Takes the stored tensor's gradient, or one of its moments. Under no_sync, a gradient is not yet a shard."""
        return self._part(tensor, self.start) if tensor is not None and tensor.numel() == self.stored_length else None

    def _part(self, buffer: Tensor, start: int) -> Part:
        return Part(buffer.detach().view(-1)[start : start + self.where.length], self.where)

    def gather(self, part: Part | None, dtype: torch.dtype, device: torch.device) -> Tensor:
        """Every rank of the group must ask."""
        whole = torch.zeros(self.where.size, dtype=dtype, device=device)
        if part is not None:
            whole[self.where.start : self.where.start + self.where.length] = part.elements
        if self.group is not None:
            dist.distributed_c10d.all_reduce(whole, group=self.group)
        return whole.view(self.shape)


def of_fsdp1(wrapper: Any) -> Iterator[Span]:
    if (handle := wrapper._handle) is None:
        return
    if any(handle.flat_param._param_extensions):
        raise LookupError("tensor parallelism has split the weights first")
    flat, is_sharded = handle.flat_param, handle.uses_sharded_strategy
    slots = [slot for slot, is_padding in enumerate(flat._is_padding_mask) if not is_padding]
    for i, (info, shape, shard) in enumerate(zip(flat._param_infos, flat._shapes, flat._shard_param_infos)):
        start, length = shard.offset_in_shard or 0, shard.numel_in_shard or 0
        where = Stretch(shape.numel(), shard.intra_param_start_idx or 0, length, handle.rank if is_sharded else 0)
        if flat._params is not None:  # use_orig_params
            parameter, stored = flat._params[i], (flat._params[i], 0, length)
        else:
            parameter = nn.Parameter(torch.empty(shape, dtype=flat.dtype, device="meta"), flat.requires_grad)
            stored = flat, start, flat._local_shard.numel()
        holders = [(info.module, info.param_name)] + [
            (each.module, each.param_name)
            for each in flat._shared_param_infos
            if each.prim_module is info.module and each.prim_param_name == info.param_name
        ]
        group, dtype = handle.process_group if is_sharded else None, handle._fwd_bwd_param_dtype
        yield Span(parameter, shape, where, *stored, group, dtype, flat, slots[i], start, holders)


def of_deepspeed(engine: Any) -> Iterator[Span]:
    optimizer = engine.optimizer
    if engine.mpu is not None or engine.has_moe_layers:
        raise LookupError("the ranks hold different models")
    if hasattr(optimizer, "fp32_partitioned_groups_flat"):
        yield from _of_stage_3(engine)
    elif hasattr(optimizer, "single_partition_of_fp32_groups"):
        yield from _of_stages_1_and_2(optimizer, optimizer.bit16_groups, optimizer.single_partition_of_fp32_groups)
    elif hasattr(optimizer, "fp32_groups_flat_partition"):
        yield from _of_stages_1_and_2(optimizer, optimizer.bf16_groups, optimizer.fp32_groups_flat_partition)


def _of_stages_1_and_2(optimizer: Any, groups: list[list[Any]], masters: list[Tensor]) -> Iterator[Span]:
    for parameters, master, ranks in zip(groups, masters, optimizer.real_dp_process_group):
        for each in parameters:
            start = length = start_in_master = 0
            if mapping := each._hp_mapping:
                start, length = mapping.lp_fragment_address.start, mapping.lp_fragment_address.numel
                start_in_master = mapping.hp_fragment_address.start
            where = Stretch(each.numel(), start, length, dist.get_rank(ranks))
            yield Span(each, each.shape, where, master, start_in_master, master.numel(), ranks, each.dtype)


def _of_stage_3(engine: Any) -> Iterator[Span]:
    trained: dict[Tensor, tuple[Tensor, int]] = {}
    for parameters, master in zip(engine.optimizer.fp16_groups, engine.optimizer.fp32_partitioned_groups_flat):
        starts = itertools.accumulate((each.ds_tensor.ds_numel for each in parameters), initial=0)
        trained.update((each, (master, start)) for each, start in zip(parameters, starts))
    for each in engine.module.parameters():
        ranks, size = each.ds_process_group, each.ds_tensor.ds_numel
        first = min(dist.get_rank(ranks) * size, each.ds_numel)
        where = Stretch(each.ds_numel, first, min(size, each.ds_numel - first), dist.get_rank(ranks))
        stored, start = trained.get(each, (each.ds_tensor, 0))
        if stored.numel() < start + size:
            raise LookupError("the weights lie on a disk")
        yield Span(each, torch.Size(each.ds_shape), where, stored, start, stored.numel(), ranks, each.dtype)
