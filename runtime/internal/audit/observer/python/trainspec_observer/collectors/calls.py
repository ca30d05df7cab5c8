"""Records the outermost calls of modules, with gradients or without, and a digest of the rows that they take."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.multiprocessing.reductions import StorageWeakRef

from .. import adapters, places, recording, records, tensors
from ..backward import Pass
from ..forward import Call
from ..script import Collector, Script


class Calls(Collector):
    name = "calls"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        # An evaluation makes thousands of calls, so like ones are only counted, until something else happens.
        self._pending: dict[Any, records.Calls] = {}
        self._last_ids: Tensor | None = None
        self._first_input: tuple[StorageWeakRef, int] | None = None
        self._has_one_batch = True

    def call_begins(self, call: Call, inputs: list[Tensor]) -> None:
        call.rows = _rows(inputs)
        if call.rows is not None:
            first = next(each for each in inputs if each.layout == torch.strided and not tensors.is_distributed(each))
            address = StorageWeakRef(first.untyped_storage()), first.storage_offset()
            self._first_input = self._first_input or address
            self._has_one_batch &= self._first_input == address
        self._count(call.module, call.place, [], gradients=True)

    def call_without_gradients(self, module: nn.Module, args: Any, kwargs: Any) -> None:
        inputs = tensors.within((args, kwargs), depth=4)
        record = self._count(module, places.caller(), inputs, gradients=False)
        first = kwargs.get("input_ids", inputs[0] if inputs else None)
        ids = first if isinstance(first, Tensor) and tensors.is_integer(first) and first.dim() == 2 else None
        if ids is not None and self._last_ids is not None and record.count > 1:
            record.continued += _continues(self._last_ids, ids)
        self._last_ids = None if ids is None else ids.clone()

    def _count(self, module: nn.Module, place: places.Place, inputs: list[Tensor], gradients: bool) -> records.Calls:
        key = id(module), place, gradients, module.training
        if key not in self._pending:
            rows = _rows(inputs)
            self._pending[key] = records.Calls(
                at=places.describe(place),
                module=adapters.class_name(adapters.unwrap(module)),
                first_weight=next((id(self.catalog.kept(each)) for each in module.parameters()), 0),
                gradients=gradients,
                training=module.training,
                count=0,
                continued=0,
                rows=[] if rows is None else rows,
            )
        self._pending[key].count += 1
        return self._pending[key]

    def pass_ended(self, current: Pass, record: records.Pass) -> None:
        # An actor and a critic take the same rows.
        batches = dict.fromkeys(tuple(call.rows.tolist()) for call in current.calls if call.rows is not None)
        record.rows = [digest for batch in batches for digest in batch]
        record.has_one_batch = self._has_one_batch and not self.catalog.found("DataLoader")
        self._write_pending(with_next=True)

    def _write_pending(self, with_next: bool) -> None:
        while self._pending:
            recording.write(self._pending.pop(next(iter(self._pending))), with_next)

    def finish(self, *_: Any, **__: Any) -> None:
        self._write_pending(with_next=False)

    step_ended = saving = loading = finish


def _rows(inputs: list[Tensor]) -> Tensor | None:
    """It is None for a call that only continues from another's output."""
    inputs = [each for each in inputs if each.dim() and each.numel() and not tensors.is_distributed(each)]
    if not inputs or inputs[0].requires_grad or inputs[0].is_meta:
        return None
    # Images may come after their boxes, which have rows of their own.
    first = max(inputs, key=lambda each: each.dim() == 4 and each.shape[1] == 3)
    alike = [each for each in inputs if len(each) == len(first) and each.device == first.device]
    digests = [tensors.row_digests(each) for each in alike if not each.requires_grad and each.layout == torch.strided]
    return sum(digests) if digests else None


def _continues(last: Tensor, ids: Tensor) -> bool:
    """A sampler gives the new token alone, or after as many of the earlier ones as the model can take."""
    kept = ids.shape[1] - 1
    return len(ids) == len(last) and (kept == 0 or torch.equal(ids[:, :kept], last[:, -kept:].to(ids)))
