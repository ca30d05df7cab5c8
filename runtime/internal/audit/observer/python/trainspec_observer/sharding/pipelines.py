"""Follows the micro-batches of torch.distributed.pipelining, and tells later stages which tokens the first one took."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .. import records, tensors
from . import store
from .mesh import Mesh

# The store takes values of up to 8 MiB.
_MOST_TOKENS = 1 << 18


class Pipeline:
    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh
        # The micro-batch that a stage is working on.
        self.chunk: records.Chunk | None = None
        self._round, self._divisor = 0, 1
        # On the last stage: gives the loss of an output, for the latest targets.
        self.loss_of: Callable[[Any], Tensor] | None = None

    def schedule_begins(self, schedule: Any) -> None:
        self._round += 1
        self._divisor = schedule._n_microbatches if getattr(schedule, "scale_grads", False) else 1

    @contextlib.contextmanager
    def working_on(self, stage: Any, micro_batch: int) -> Iterator[None]:
        owners = [stage.stage_index_to_group_rank[index] for index in range(stage.num_stages)]
        group = stage.group or dist.group.WORLD
        self._mesh.pipeline = [dist.get_global_rank(group, rank) for rank in dict.fromkeys(owners)]
        self.chunk = records.Chunk(stage.stage_index, stage.is_last, self._round, micro_batch, self._divisor)
        try:
            yield
        finally:
            self.chunk = None

    def first_inputs(self, own: dict[str, Tensor]) -> dict[str, Tensor]:
        """The ids, masks and positions that the first stage was given. It leaves them before it sends its output on."""
        if self.chunk is None:
            return {}
        key = f"pipeline/{self._mesh.pipeline[0]}/{self.chunk.micro_batch}"
        if self.chunk.stage == 0:
            inputs = _tokens_among(own)
            store.put(key, json.dumps({name: each.tolist() for name, each in inputs.items()}, separators=(",", ":")))
            return inputs
        device, text = next((each.device for each in own.values()), "cpu"), store.peek(key)
        if self.chunk.is_last:
            store.put(key, "")
        return {name: torch.tensor(each, device=device) for name, each in json.loads(text or "{}").items()}


def _tokens_among(named: dict[str, Tensor]) -> dict[str, Tensor]:
    ids = named.get("input_ids", next(iter(named.values()), None))
    if ids is None or not tensors.is_integer(ids) or ids.dim() > 2 or ids.numel() > _MOST_TOKENS:
        return {}
    alike = {name: each for name, each in named.items() if each.shape == ids.shape and not each.is_floating_point()}
    return {"input_ids": ids} | {name: each for name, each in alike.items() if each is not ids}
