"""Follows forward passes, and marks in their graphs what the backward pass will need to know.

A mark lives and dies with its graph, so an evaluation that is never differentiated holds on to nothing.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from . import places, tensors
from .catalog import unwrap

MARKS = "trainspec"
# A head is often padded to a round number of rows.
_VOCABULARY_PADDING = 128


@dataclass(eq=False)
class Call:
    """A call of a module that no other module made."""

    module: nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    autocast: dict[str, torch.dtype]
    in_eval_mode: list[nn.Module]
    place: places.Place
    # A digest for each row, unless the call only continues from another's output.
    rows: Tensor | None
    # Which of its output tensors the loss reads.
    used: set[int] = field(default_factory=set)
    looks_up_tokens: bool = False

    def named_tensors(self) -> dict[str, Tensor]:
        try:
            names = list(inspect.signature(type(unwrap(self.module)).forward).parameters)[1:]
        except (TypeError, ValueError, AttributeError):  # a scripted module has no signature
            names = []
        named = {names[i] if i < len(names) else str(i): value for i, value in enumerate(self.args)} | self.kwargs
        for value in list(named.values()):
            if isinstance(value, Mapping):
                named |= {str(key): each for key, each in value.items()}
        return {name: value for name, value in named.items() if isinstance(value, Tensor)}


@dataclass(eq=False)
class Lookup:
    """Ids that an embedding took. Without a table, they were only seen among a call's arguments."""

    ids: Tensor
    table: nn.Embedding | None
    call: Call


@dataclass(eq=False)
class Head:
    """A tensor that may be the logits, or the last hidden state before a fused loss."""

    values: Tensor
    is_logits: bool
    lookups: list[Lookup]
    call: Call
    order: int
    autocast: dict[str, torch.dtype]


@dataclass(eq=False)
class Output:
    call: Call
    index: int
    shape: torch.Size
    order: int


def mark(tensor: Tensor, what: Head | Output | Lookup) -> None:
    if tensor.grad_fn is not None:
        tensor.grad_fn.metadata.setdefault(MARKS, []).append((tensor.output_nr, what))


def _snapshot(tensor: Tensor) -> Tensor:
    """Scripts refill their buffers of ids. Other inputs may be too large to copy."""
    return tensor.clone() if tensors.is_integer(tensor) else tensor.detach()


def dtypes_of(module: nn.Module, output: Tensor, autocast: dict[str, torch.dtype]) -> list[torch.dtype]:
    """What a module that has just returned computed in. Accelerate switches autocast on inside the model's forward."""
    return [*autocast.values(), *([output.dtype] if isinstance(module, nn.Linear) else [])]


def current_autocast() -> dict[str, torch.dtype]:
    return {kind: torch.get_autocast_dtype(kind) for kind in ("cpu", "cuda") if torch.is_autocast_enabled(kind)}


def _rows(inputs: list[Tensor]) -> Tensor | None:
    inputs = [each for each in inputs if each.dim() and each.numel() and not tensors.is_distributed(each)]
    if not inputs or inputs[0].requires_grad:
        return None
    first = inputs[0]
    alike = [each for each in inputs if len(each) == len(first) and each.device == first.device]
    return sum(tensors.row_digests(each) for each in alike if not each.requires_grad and each.layout == torch.strided)


class Forward:
    def __init__(self) -> None:
        self.call: Call | None = None
        self.called: set[int] = set()
        self.dtypes: set[torch.dtype] = set()
        # Embeddings' outputs that a script made differentiable. They are leaves, but no inputs under attack.
        self.embedded_leaves: set[int] = set()
        self.lookups: dict[int, Lookup] = {}
        self._logits: list[tuple[Tensor, list[Lookup]]] = []
        self._hidden: list[tuple[Tensor, list[Lookup]]] = []
        # What any module within the call ran under.
        self._autocast: dict[str, torch.dtype] = {}
        self._count = 0

    def begin(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        rows = _rows(tensors.within((args, kwargs)))
        args, kwargs = tree_map_only(Tensor, _snapshot, (args, kwargs))
        in_eval_mode = [each for each in module.modules() if not each.training]
        self.call = Call(module, args, kwargs, current_autocast(), in_eval_mode, places.caller(), rows)
        self.dtypes.update(self.call.autocast.values())

    def saw(self, module: nn.Module, args: tuple[Any, ...], output: Any) -> None:
        """Takes note of any module's call, when it returns."""
        self.called.add(id(module))
        outputs = tensors.within(output, depth=1)
        if not outputs or self.call is None:
            return
        if isinstance(module, nn.Embedding) and args and isinstance(args[0], Tensor) and tensors.is_integer(args[0]):
            self.call.looks_up_tokens = True
            self.lookups[id(module)] = lookup = Lookup(args[0].clone(), module, self.call)
            mark(outputs[0], lookup)
            self.embedded_leaves.add(id(outputs[0]))
            return
        autocast = current_autocast()
        self.dtypes.update(dtypes_of(module, outputs[0], autocast))
        self._autocast |= autocast
        self._consider(outputs, list(self.lookups.values()))

    def _consider(self, outputs: list[Tensor], lookups: list[Lookup]) -> None:
        for i, output in enumerate(outputs):
            if not output.requires_grad or output.dim() < 2 or tensors.is_distributed(output):
                continue
            alike = [each for each in lookups if each.ids.numel() == output.shape[:-1].numel() > 1]
            of_vocabulary = [each for each in alike if _may_be_vocabulary(output.shape[-1], each)]
            if of_vocabulary and not any(output is known for known, _ in self._logits):
                self._logits = [*self._logits[-1:], (output, of_vocabulary)]
            if alike and i == 0 and (not of_vocabulary or _is_as_wide_as_embedding(output, alike)):
                self._hidden = [(output, alike)]

    def end(self, output: Any) -> None:
        call, outputs = self.call, tensors.within(output)
        assert call is not None
        if not call.looks_up_tokens and (ids := ids_among_arguments(call)) is not None:
            self._consider(outputs, [Lookup(ids, None, call)])
        autocast = self._autocast | call.autocast
        for is_logits, candidates in ((False, self._hidden), (True, self._logits)):
            for values, lookups in candidates:
                mark(values, Head(values.detach(), is_logits, lookups, call, self._next(), autocast))
        for index, tensor in enumerate(outputs):
            mark(tensor, Output(call, index, tensor.shape, self._next()))
        self.abandon()

    def abandon(self) -> None:
        self.call, self._logits, self._hidden, self._autocast = None, [], [], {}

    def follow(self, call: Call, run: Callable[[], Any]) -> Any:
        """Follows a call that we make again."""
        self.call = call
        output = run()
        self.end(output)
        return output

    def _next(self) -> int:
        self._count += 1
        return self._count


def ids_among_arguments(call: Call) -> Tensor | None:
    named = call.named_tensors()
    first = named.get("input_ids", next(iter(named.values()), None))
    return first if first is not None and tensors.is_integer(first) and first.dim() == 2 and first.numel() else None


def _may_be_vocabulary(width: int, lookup: Lookup) -> bool:
    if lookup.table is None:
        return width > int(lookup.ids.max())
    rows = lookup.table.num_embeddings
    return width == rows or abs(width - rows) <= min(_VOCABULARY_PADDING, rows // 8)


def _is_as_wide_as_embedding(output: Tensor, lookups: list[Lookup]) -> bool:
    return any(each.table is None or each.table.embedding_dim == output.shape[-1] for each in lookups)
