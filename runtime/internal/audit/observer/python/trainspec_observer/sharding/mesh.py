"""Works out which ranks work together with this one, and how."""

from __future__ import annotations

import math
import re
from typing import Any

import torch.distributed as dist

from .. import records

# The usual names for the axes of a mesh whose ranks each take other data.
_OTHER_DATA = re.compile(r"dp|data|replica|shard|batch|^ep$|expert|cp|context", re.IGNORECASE)


class Mesh:
    def __init__(self) -> None:
        self.context: list[int] = []
        self.pipeline: list[int] = []
        # Whether the first input that a call made into a DTensor was split by rows. It is None until there is one.
        self.splits_rows: bool | None = None
        # FSDP2's record of each of its parameters, by that one's id.
        self.by_fsdp2: dict[int, Any] = {}

    def tensor_axes(self, weight: Any) -> list[int]:
        """Those of a DTensor's mesh that are for tensor parallelism."""
        names, fsdp = weight.device_mesh.mesh_dim_names, self.by_fsdp2.get(id(weight))
        if names is None:
            return [] if fsdp or self.splits_rows is None else _split_axes(weight)
        of_fsdp = (fsdp.mesh_info.mesh.mesh_dim_names or ()) if fsdp else ()
        return [axis for axis, name in enumerate(names) if name not in of_fsdp and not _OTHER_DATA.search(name)]

    def record(self, distributed: list[Any], flat_groups: list[Any]) -> records.Mesh:
        """Takes the weights that are DTensors, and the process group of each flat buffer."""
        tensor: list[int] = []
        shards = [dist.get_world_size(each) for each in flat_groups if dist.is_initialized()]
        for weight in {(each.device_mesh, each.placements): each for each in distributed}.values():
            split, of_tensor = _split_axes(weight), self.tensor_axes(weight)
            shards.append(math.prod(weight.device_mesh.size(axis) for axis in split if axis not in of_tensor))
            tensor = max(tensor, ranks_along(weight.device_mesh, [i for i in split if i in of_tensor]), key=len)
        tensor, context = (each if len(each) > 1 else [] for each in (tensor, self.context))
        return records.Mesh(tensor, bool(tensor and self.splits_rows), context, self.pipeline, max(shards, default=1))


def _split_axes(weight: Any) -> list[int]:
    return [axis for axis, placement in enumerate(weight.placements) if not placement.is_replicate()]


def ranks_along(mesh: Any, axes: list[int]) -> list[int]:
    own = tuple(slice(None) if axis in axes else place for axis, place in enumerate(mesh.get_coordinate()))
    return list(mesh.mesh[own].flatten().tolist())
