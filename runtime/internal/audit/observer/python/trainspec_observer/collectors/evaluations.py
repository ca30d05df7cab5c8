"""Records what a model is given and what its losses are, when it is called without gradients between steps."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

from .. import adapters, places, recording, records, request, rerun, stopping, tensors, versions
from ..backward import Pass
from ..dropout import rates_in_use
from ..epochs.laps import Lap
from ..forward import Call
from ..precision import measuring
from ..script import Collector, Script

_MOST_CALLS_MEASURED, _MOST_LOSSES = 64, 4096
# For each of PyTorch's own functions beneath the losses: where it takes its reduction, and an index to ignore.
_LOSSES = {
    (torch._C._nn, "cross_entropy_loss"): (3, 4),
    (torch._C._nn, "nll_loss_nd"): (3, 4),
    (torch._C._nn, "binary_cross_entropy"): (3, None),
    (torch, "binary_cross_entropy_with_logits"): (4, None),
    (torch._C._nn, "mse_loss"): (2, None),
    (torch._C._nn, "l1_loss"): (2, None),
    (torch._C._nn, "smooth_l1_loss"): (2, None),
}
_MEAN = 1


class Evaluations(Collector):
    name = "evaluations"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._pending: dict[Any, records.Evaluation] = {}
        self._latest: records.Evaluation | None = None
        self._rows = 0
        # The batches that the latest lap had given at its last call. After its end, a new kind of call has other rows.
        self._evaluated: dict[Lap, int] = {}
        self._trained: records.Inputs | None = None
        self._watching_losses: contextlib.ExitStack | None = None

    def call_begins(self, call: Call, inputs: list[Tensor]) -> None:
        self._write_pending()
        self._trained = self._trained or _describe(inputs)

    def pass_ended(self, current: Pass, record: records.Pass) -> None:
        record.inputs, self._trained = self._trained, None

    def call_without_gradients(self, module: nn.Module, args: Any, kwargs: Any) -> None:
        lap, place = self.script.laps.latest, places.caller()
        is_spent = lap is not None and lap.has_ended and lap.given == self._evaluated.get(lap)
        if lap is not None and (lap.trains or is_spent and (id(module), place, lap) not in self._pending):
            lap = None
        key = id(module), place, lap
        if key not in self._pending:
            parts = [] if any(map(_is_calibrated, module.modules())) else list(self._named_parts(module))
            self._pending[key] = records.Evaluation(
                at=places.describe(place),
                first_weight=next((id(self.catalog.kept(each)) for each in module.parameters()), 0),
                dataset_rows=None if lap is None else _length(lap.dataset),
                from_loader=lap is not None,
                drops_out=[name for name, each in parts if each.training and rates_in_use(each)],
                moves_statistics=[name for name, each in parts if _keeps_statistics(each)],
                inputs=[],
                losses=[],
            )
        self._latest, inputs = self._pending[key], tensors.within((args, kwargs), depth=4)
        first = kwargs.get("input_ids", inputs[0] if inputs else None)
        self._rows = len(first) if isinstance(first, Tensor) and first.dim() else 0
        if len(self._latest.inputs) < _MOST_CALLS_MEASURED and (
            described := _describe([first, *inputs][first is None :])
        ):
            self._latest.inputs.append(described)
        if lap is not None:
            self._evaluated = {lap: lap.given}
        # In a real run, a compiled model must not be compiled again for our sake.
        may_watch = (self.script.steps or self.script.is_later) and not (request.EVERY and rerun.has_compiled())
        if self._watching_losses is None and may_watch:
            self._watching_losses = contextlib.ExitStack()
            for (home, name), places_of in _LOSSES.items():
                watched = functools.partial(self._loss, getattr(home, name), name, *places_of)
                self._watching_losses.enter_context(mock.patch.object(home, name, watched))

    def _named_parts(self, module: nn.Module) -> Iterator[tuple[str, nn.Module]]:
        """An evaluation may come before the catalog knows the model."""
        for path, each in module.named_modules():
            is_known = id(each) in self.catalog.parents or not path
            yield self.catalog.name_of(each) if is_known else adapters.without_wrappers(path), each

    def _loss(
        self, original: Callable[..., Tensor], name: str, reduction: int, ignored: int | None, *args: Any, **kwargs: Any
    ) -> Tensor:
        result = original(*args, **kwargs)
        if (
            not versions.is_compiling()
            and type(result) is Tensor
            and not result.requires_grad
            and len(args) > reduction
        ):
            with stopping.our_own_work(), measuring():
                self.attempt(
                    self._add_loss,
                    name,
                    args,
                    result,
                    args[reduction] == _MEAN,
                    None if ignored is None else args[ignored],
                )
        return result

    def _add_loss(self, name: str, args: Any, result: Tensor, is_mean: bool, ignored: int | None) -> None:
        target = args[1]
        has_class_weights = ignored is not None and args[2] is not None
        if self._latest is None or len(self._latest.losses) >= _MOST_LOSSES or has_class_weights:
            return
        count: Any = (
            args[0].numel()
            if ignored is None
            else (target != ignored).sum()
            if tensors.is_integer(target)
            else target[:, 0].numel()
        )
        total = result.double().sum() * (count if is_mean else 1)
        self._latest.losses.append(records.BatchLoss(name, total, count, self._rows))

    def _write_pending(self, *_: Any, **__: Any) -> None:
        """The losses are watched only meanwhile, since a compiler must find PyTorch's own functions."""
        if self._watching_losses is not None:
            self._watching_losses.close()
        self._latest = self._watching_losses = None
        while self._pending:
            recording.write(self._pending.pop(next(iter(self._pending))))

    before_pass = step_begins = saving = finish = compiled_function_called = _write_pending


def _length(dataset: Any) -> int | None:
    return (
        len(dataset)
        if hasattr(dataset, "__len__") and not isinstance(dataset, torch.utils.data.IterableDataset)
        else None
    )


def _keeps_statistics(module: nn.Module) -> bool:
    is_norm = isinstance(module, nn.modules.batchnorm._BatchNorm)
    return bool(is_norm and module.training and module.track_running_stats and module.momentum != 0)


def _is_calibrated(module: nn.Module) -> bool:
    """A norm without a momentum gathers new statistics, as after an average of the weights. That is no evaluation."""
    return _keeps_statistics(module) and module.momentum is None


def _describe(inputs: list[Tensor]) -> records.Inputs | None:
    first = next((each for each in inputs if each.dim() >= 2 and each.numel() and each.layout == torch.strided), None)
    if first is None or first.requires_grad or not tensors.is_readable(first) or tensors.is_distributed(first):
        return None
    if tensors.is_integer(first) and first.dim() == 2:
        # A row is the same however far it is padded.
        is_padding = (first == first[:, -1:]).flip(1).cummin(1).values.flip(1)
        return records.Inputs(tensors.row_digests(first.masked_fill(is_padding, 0)), None, None)
    flat = first.flatten()
    deviation, mean = torch.std_mean(flat[:: len(flat) >> 16 | 1].float())
    return records.Inputs(tensors.row_digests(first), mean, deviation)
