"""Repeats the script's last step without dropout, and leaves what the built-in trainer needs to replay it."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from . import export, heap, modes, places, replay, request, sketches, tensors
from .catalog import Catalog
from .forward import Lookup
from .precision import in_fp32
from .recording import Record
from .repeat import MicroBatch, Repeat
from .replay import CannotProbe
from .sketcher import uses_tf32

_MOST_PARAMETERS = 600_000_000


def prepare(step: list[MicroBatch], catalog: Catalog, listen: Callable[[Any], Any], alone: bool) -> Record:
    """alone is set if the script has no other rank."""
    try:
        model = _find_model(step, catalog)
        adapter = export.lora(model)
        has_dropout = bool(modes.dropout_rates(model))
        # Compiling it again without dropout could take minutes.
        attempts = [True, False] if _has_compiled() and alone and not has_dropout else [False]
        for compiled in attempts:
            try:
                repeat = Repeat(model, listen, compiled)
                _repeat(step, repeat, alone, contextlib.nullcontext())
                break
            except Exception:
                if not compiled:
                    raise
        directory = os.path.join(request.REPLAY_DIRECTORY, str(os.getpid()))
        os.makedirs(directory)
        export.write(model, adapter, directory)
        sketches.write(os.path.join(directory, "script.safetensors"), repeat.sketches())
    except Exception as error:
        return {"unchecked": replay.reason(error)}
    precision, attention = _precision(model, repeat.dtypes), getattr(model.config, "_attn_implementation", None)
    also_in_fp32 = False
    if precision != "fp32" and attention in ("eager", "sdpa"):  # other kernels round by themselves
        with contextlib.suppress(Exception):  # a step that is too noisy to judge is then left at that
            again = Repeat(model, listen, compiled=False)
            again.dtypes = repeat.dtypes  # so that it weighs the tokens alike
            _repeat(step, again, alone, in_fp32(model))
            sketches.write(os.path.join(directory, "script-fp32.safetensors"), again.sketches())
            also_in_fp32 = True
    return {
        "at": places.describe(step[0].tokens.lookup.call.place),
        "precision": precision,
        "also_in_fp32": also_in_fp32,
        "attention": attention,
        "uncompiled": _has_compiled() and not repeat.compiled,
        "own_mask": repeat.own_mask,
        "last_position": repeat.last_position,
        "lora": adapter,
        "rows": repeat.rows,
    }


def _holders(lookup: Lookup, catalog: Catalog) -> list[Any]:
    """The modules that may have made a lookup. Inside torch.compile no table is seen, only the call."""
    if lookup.table is None:
        return list(lookup.call.module.modules())
    return [each for root in catalog.models for each in root.modules() if lookup.table in each.modules()]


def _find_model(step: list[MicroBatch], catalog: Catalog) -> Any:
    if not step:
        raise CannotProbe("no one call of the model leads from ids to a plain cross entropy")
    holders = _holders(step[0].tokens.lookup, catalog)
    pretrained = (each for each in holders if heap.derives_from(type(each), "PreTrainedModel"))
    model = next((each for each in pretrained if each.get_output_embeddings() is not None), None)
    if model is None:
        raise CannotProbe("the model is no language model of transformers'")
    if model.config.model_type not in request.REPLAY_FAMILIES:
        raise CannotProbe(f"the built-in trainer has no family {model.config.model_type!r}")
    weights = list(model.parameters())
    if catalog.engine or any(map(tensors.is_distributed, weights)):
        raise CannotProbe("the weights are sharded")
    if sum(each.numel() for each in weights) > _MOST_PARAMETERS:
        raise CannotProbe(f"the model has over {_MOST_PARAMETERS // 10**6} million parameters")
    if not all(each.is_floating_point() and each.element_size() > 1 and tensors.is_readable(each) for each in weights):
        raise CannotProbe("the weights are quantised or offloaded")
    if any(getattr(each, "_post_accumulate_grad_hooks", None) for each in weights):
        raise CannotProbe("a backward pass may change the weights")
    return model


def _has_compiled() -> bool:
    utils = sys.modules.get("torch._dynamo.utils")
    return bool(utils and utils.counters["stats"]["unique_graphs"])


def _repeat(
    step: list[MicroBatch], repeat: Repeat, alone: bool, precision: contextlib.AbstractContextManager[None]
) -> None:
    with contextlib.ExitStack() as stack:
        if not repeat.compiled:
            stack.enter_context(replay.without_compiler())
        if not alone:
            stack.enter_context(replay.Alone())
        stack.enter_context(_gradients_set_aside(repeat.model))
        stack.enter_context(precision)
        for micro_batch in step:
            call = micro_batch.tokens.lookup.call
            # Checkpointing computes again during the backward pass, so these must last until then.
            with replay.as_at_the_time(call.module, call.in_eval_mode), replay.same_random_state():
                for module, name in modes.dropout_rates(call.module):
                    setattr(module, name, 0.0)
                repeat.add(micro_batch)
    if not repeat.rows:
        raise CannotProbe("the last step has no supervised token within the limits of a replay")


@contextlib.contextmanager
def _gradients_set_aside(model: nn.Module) -> Iterator[None]:
    kept: list[tuple[Tensor, Tensor | None]] = [(each, each.grad) for each in model.parameters()]
    try:
        for each, _ in kept:
            each.grad = None
        yield
    finally:
        for each, gradient in kept:
            each.grad = gradient


def _precision(model: nn.Module, dtypes: set[torch.dtype]) -> str:
    dtypes = dtypes | {each.dtype for each in model.parameters()}
    if torch.bfloat16 in dtypes or torch.float16 in dtypes:
        return "bf16" if torch.bfloat16 in dtypes else "fp16"
    return "tf32" if uses_tf32(next(model.parameters()).device) else "fp32"
