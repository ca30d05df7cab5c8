"""The ranks that share a model's weights. Once they have all stopped, they lend them to the first."""

from __future__ import annotations

import time

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from .. import recording, records, tensors
from ..catalog import Catalog
from ..weight import Weight
from . import store

_PAUSE = 0.002
_DONE = "done"


class Team:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._requests = catalog, 0
        self._sharded = {each: (each.tensor, each.span) for each in catalog.weights if each.is_sharded}
        groups = {span.group for _, span in self._sharded.values() if span and span.group}
        meshes = {tensor.device_mesh for tensor, _ in self._sharded.values() if tensors.is_distributed(tensor)}
        members = [*map(dist.get_process_group_ranks, groups), *(each.mesh.flatten().tolist() for each in meshes)]
        self._ranks = {catalog.rank}.union(*members)
        self.leads, self._key = catalog.rank == min(self._ranks), f"team/{min(self._ranks)}/"

    def assemble(self) -> bool:
        """All get the same answer, so that none starts a collective that another would miss."""
        store.count(self._key + "arrived", 1)
        return store.reaches(self._key + "arrived", len(self._ranks))

    def fetch(self, weights: list[Weight]) -> list[Tensor]:
        self._ask(" ".join(str(each.number) for each in weights))
        return self._gather(weights)

    def dismiss(self) -> None:
        self._ask(_DONE)

    def _ask(self, request: str) -> None:
        self._requests += 1
        store.put(f"{self._key}{self._requests}", request)

    def serve(self) -> None:
        """Waits in the store and not in a collective, which would keep a GPU busy, and time out."""
        recording.write(records.Milestone("lending"))
        while True:
            self._requests += 1
            while not (request := store.peek(f"{self._key}{self._requests}")):
                time.sleep(_PAUSE * max(1, len(self._ranks) // 4))
            if request == _DONE:
                return
            for number in request.split():
                self._gather([self._catalog.weights[int(number)]])

    def _gather(self, weights: list[Weight]) -> list[Tensor]:
        gathered = []
        with _disable_current_modes(), torch.no_grad():
            for weight in weights:
                (tensor, span), dtype = self._sharded[weight], weight.compute_dtype
                if span is not None:
                    gathered.append(span.gather(span.values, dtype, self._catalog.device))
                else:
                    gathered.append(tensor.detach().to(self._catalog.device, dtype).full_tensor().clone())
        return gathered
