"""Follows forward passes, and marks in their graphs what the backward pass will need to know.

A mark lives and dies with its graph, so an evaluation that is never differentiated holds on to nothing.
"""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from . import places, records, tensors
from .adapters import unwrap
from .routine import Routine, passed_over
from .submodules import submodules
from .versions import current_autocast

MARKS = "trainspec"
# Asking a node for its marks takes longer than asking for its class.
marked_kinds: set[type] = set()
# Marks are numbered in the order in which they are made.
next_order = itertools.count().__next__


@dataclass(eq=False)
class Call:
    """A call of a module that no other module made, or of a compiled function."""

    module: nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    autocast: dict[str, torch.dtype]
    in_eval_mode: list[nn.Module]
    place: places.Place
    # A digest for each row, unless the call only continues from another's output.
    rows: Tensor | None = None
    # What any module within it ran under.
    inner_autocast: dict[str, torch.dtype] = field(default_factory=dict)
    # Which of its output tensors the loss reads.
    used: set[int] = field(default_factory=set)
    looks_up_tokens: bool = False
    output_shapes: list[torch.Size] = field(default_factory=list)
    # In a pipeline: its stage and micro-batch, and the tokens that the first stage took.
    chunk: records.Chunk | None = None
    first_inputs: dict[str, Tensor] = field(default_factory=dict)
    # A digest of each generator as it began, from the first collector that needs one.
    random_states: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, called: Any, args: Any, kwargs: Any, modules: Iterable[nn.Module]) -> Call:
        # One tensor given twice, as ids and as labels, stays one: compiled code insists on that.
        args, kwargs = tree_map_only(Tensor, functools.cache(_snapshot), (args, kwargs))
        in_eval_mode = [each for each in modules if not each.training]
        return cls(called, args, kwargs, current_autocast(), in_eval_mode, places.caller())

    def mark_outputs(self, output: Any) -> None:
        for index, tensor in enumerate(tensors.within(output)):
            self.output_shapes.append(tensor.shape)
            mark(tensor, Output(self, index, tensor.shape, next_order()))

    def named_tensors(self) -> dict[str, Tensor]:
        return name_tensors(self.module, self.args, self.kwargs)


def parameter_names(module: nn.Module) -> tuple[str, ...]:
    try:
        return _parameters_of(type(unwrap(module)).forward)
    except (TypeError, ValueError, AttributeError):  # a scripted module has no signature
        return ()


@functools.lru_cache(maxsize=64)
def _parameters_of(method: Any) -> tuple[str, ...]:
    return tuple(inspect.signature(method).parameters)[1:]


def name_tensors(module: nn.Module, args: Any, kwargs: Any) -> dict[str, Tensor]:
    names = parameter_names(module)
    named = {names[i] if i < len(names) else str(i): value for i, value in enumerate(args)} | kwargs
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
class Output:
    call: Call
    index: int
    shape: torch.Size
    order: int


def mark(tensor: Tensor, what: object) -> None:
    if (node := tensor.grad_fn) is not None:
        marked_kinds.add(type(node))
        node.metadata.setdefault(MARKS, []).append((tensor.output_nr, what))


def _snapshot(tensor: Tensor) -> Tensor:
    """Scripts refill their buffers of ids. Other inputs may be too large to copy."""
    if not tensors.is_integer(tensor):
        return tensor.detach()
    # torch.compile would compile again for other strides.
    keeps_strides = type(tensor) is Tensor and tensor.layout == torch.strided and not tensor.is_contiguous()
    if keeps_strides and torch._debug_has_internal_overlap(tensor) != 1:
        return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)
    return tensor.clone()


def dtypes_of(module: nn.Module, output: Tensor, autocast: dict[str, torch.dtype]) -> list[torch.dtype]:
    """What a module that has just returned computed in. Accelerate switches autocast on inside the model's forward."""
    return [*autocast.values(), *([output.dtype] if isinstance(module, nn.Linear) else [])]


class Forward:
    def __init__(self) -> None:
        self.call: Call | None = None
        self.called: set[int] = set()
        self.dtypes: set[torch.dtype] = set()
        # Embeddings' outputs, which a script may make differentiable. They are then leaves, but no inputs under attack.
        self.embedded: set[int] = set()
        # Each table's first lookup in a call, and its last: GPT-2 also looks up token types in its table of tokens.
        self.lookups: dict[tuple[int, bool], Lookup] = {}
        # By the id of an outermost module, and that of the call under way.
        self._routines: dict[int, Routine] = {}
        self.routine = Routine()

    def begin(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        self.call = Call.of(module, args, kwargs, submodules(module))
        self.dtypes.update(self.call.autocast.values())
        self.routine = self._routines.setdefault(id(module), Routine())
        self.routine.call_begins()
        return self.call

    def end(self) -> None:
        self.call = None
        passed_over.clear()

    def step_ended(self) -> None:
        self._routines.clear()

    def saw(self, module: nn.Module, args: tuple[Any, ...], output: Any) -> list[Tensor]:
        """Takes note of any module's call, when it returns, and gives the tensors of its output."""
        self.called.add(id(module))
        outputs = tensors.within(output, depth=1)
        if not outputs or self.call is None:
            return []
        self.routine.saw(module, outputs[0])
        if isinstance(module, nn.Embedding) and args and isinstance(args[0], Tensor) and tensors.is_integer(args[0]):
            self.call.looks_up_tokens = True
            self.routine.need(module)
            is_later = getattr(self.lookups.get((id(module), False)), "call", None) is self.call
            self.lookups[id(module), is_later] = lookup = Lookup(args[0].clone(), module, self.call)
            mark(outputs[0], lookup)
            self.embedded.add(id(outputs[0]))
        elif (autocast := current_autocast()) or isinstance(module, nn.Linear):
            self.dtypes.update(dtypes_of(module, outputs[0], autocast))
            self.call.inner_autocast |= autocast
        return outputs


def ids_among_arguments(call: Call) -> Tensor | None:
    named = call.named_tensors()
    first = named.get("input_ids", next(iter(named.values()), None))
    return first if first is not None and tensors.is_integer(first) and first.dim() == 2 and first.numel() else None
