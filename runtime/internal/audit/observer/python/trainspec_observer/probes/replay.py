"""Repeats the script's last step without dropout, and leaves what the built-in trainer needs to replay it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

from .. import adapters, heap, places, recording, records, request, rerun, sketches, tensors
from ..access import Access
from ..backward import Pass
from ..catalog import Catalog
from ..dropout import rates_in_use
from ..forward import Lookup
from ..precision import in_fp32
from ..rerun import CannotProbe
from ..script import Script
from ..sketcher import uses_tf32
from ..step import Step
from ..tokens.reading import Tokens
from . import export
from .probe import MOST_CALLS, Probe
from .replay_pass import MicroBatch, Repeat

_MOST_PARAMETERS, _MOST_PARAMETERS_IN_FIRST_LAYERS = 600_000_000, 2_000_000_000
_BUILT_IN_TRAINERS_GPU = torch.device("cuda", 0)
# It holds weights and gradients in fp32, in a pool that grows by doubling.
_BYTES_OF_CUDA, _BYTES_PER_PARAMETER, _MARGIN = 1 << 30, 16, 2


class Replay(Probe):
    name = "replay"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        # By the number of its pass, each micro-batch of the step under way, and of the one before.
        self._this_step: dict[int, list[MicroBatch]] = {}
        self._last_step: dict[int, list[MicroBatch]] = {}
        # What the script held of its GPU as it trained, and what the built-in trainer will take.
        self._held = self._needed = 0

    def pass_begins(self, current: Pass) -> None:
        if len(self._this_step) < MOST_CALLS:
            self._this_step[current.number] = []

    def tokens_read(self, pass_number: int, tokens: Tokens, loss: Tensor | None) -> None:
        if tokens.in_one_call:
            (self._this_step | self._last_step).get(pass_number, []).append(MicroBatch(tokens, loss))

    def step_ended(self, step: Step, record: records.Update) -> None:
        if self._this_step and not step.skipped:
            self._last_step = self._this_step
        self._this_step = {}

    def finish(self) -> None:
        self._held = torch.cuda.max_memory_reserved() if self.catalog.device == _BUILT_IN_TRAINERS_GPU else 0

    def probe(self, access: Access) -> None:
        if self.catalog.rank == 0:
            if access.why_not_in_parts:
                raise CannotProbe(access.why_not_in_parts)
            if self.catalog.mesh.context or self.catalog.mesh.pipeline:
                raise CannotProbe("no one rank takes whole rows through the whole model")
            step = [each for micro_batches in self._last_step.values() for each in micro_batches]
            model = _find_model(step, self.catalog)
            with _first_layers(model, access) as kept, access.borrowing(model.parameters()), _saved_head_untied(model):
                record = _prepare(model, step, min(self._last_step, default=0), self.script)
                record.first_layers = kept
                recording.write(record)
                self._needed = _BYTES_OF_CUDA + _BYTES_PER_PARAMETER * sum(map(Tensor.numel, model.parameters()))
            # Further probes take as much as the script did. Beside them, only a small replay goes unnoticed.
            if self._needed <= self._held / 4:
                self._offer_room(kept=self._held)

    def probes_ended(self) -> None:
        torch.cuda.empty_cache()
        self._offer_room(kept=0)

    def _offer_room(self, kept: int) -> None:
        """Lets the built-in trainer begin at once, if the GPU can hold it beside the script."""
        if self._held and self._needed:
            free = torch.cuda.mem_get_info()[0] - max(0, kept - torch.cuda.memory_reserved())
            if free >= _MARGIN * self._needed:
                recording.write(records.Milestone("has_room"))


@contextlib.contextmanager
def _first_layers(model: Any, access: Access) -> Iterator[int]:
    """A large model keeps two layers, or one of each kind. The rest run the same code. 0 stands for all of them."""
    stack = next(each for each in model.base_model.children() if isinstance(each, nn.ModuleList))
    kinds = getattr(model.config, "layer_types", None) or [""]
    kept = max(2, *(kinds.index(each) + 1 for each in kinds))
    is_large = access.why_not_whole or sum(each.numel() for each in model.parameters()) > _MOST_PARAMETERS
    if kept >= len(stack) or not is_large:
        yield 0
        return
    with contextlib.ExitStack() as restore:
        restore.enter_context(mock.patch.dict(vars(stack), _modules=dict(list(stack._modules.items())[:kept])))
        for name, each in list(vars(model.config).items()):
            if name in ("num_hidden_layers", "n_layer") or name in ("layer_types", "no_rope_layers") and each:
                restore.enter_context(
                    mock.patch.dict(vars(model.config), {name: kept if isinstance(each, int) else each[:kept]})
                )
        if sum(each.numel() for each in model.parameters()) > _MOST_PARAMETERS_IN_FIRST_LAYERS:
            raise CannotProbe("even the first layers and the head have over 2,000 million parameters")
        yield kept


@contextlib.contextmanager
def _saved_head_untied(model: Any) -> Iterator[None]:
    """peft may train one copy as both the embedding and the head. The built-in trainer gives each its own."""
    table = model.get_input_embeddings().weight
    heads = [each for name, each in model.named_modules() if ".modules_to_save." in name and type(each) is nn.Linear]
    tied = [each for each in heads if each.weight is table]
    try:
        for each in tied:
            each.weight = nn.Parameter(table.detach().clone())
        yield
    finally:
        for each in tied:
            each.weight = table


def _prepare(model: Any, step: list[MicroBatch], first_pass: int, script: Script) -> records.Replay:
    adapter = export.lora(model)
    # Compiling it again without dropout could take minutes.
    may_compile = (
        rerun.has_compiled() and not adapters.has_other_ranks() and not any(map(rates_in_use, model.modules()))
    )
    for compiled in [True, False] if may_compile else [False]:
        try:
            repeat = Repeat(model, script.listen, compiled)
            _repeat(step, repeat, contextlib.nullcontext())
            break
        except Exception:
            if not compiled:
                raise
    directory = os.path.join(request.REPLAY_DIRECTORY, str(os.getpid()))
    os.makedirs(directory)
    export.write(model, adapter, directory)
    sketches.write(os.path.join(directory, "script.safetensors"), repeat.sketches())
    precision, attention = _precision(model, repeat.dtypes), getattr(model.config, "_attn_implementation", None)
    also_in_fp32 = False
    if precision != "fp32" and attention in ("eager", "sdpa"):  # other kernels round by themselves
        with contextlib.suppress(Exception):  # a step that is too noisy to judge is then left at that
            again = Repeat(model, script.listen, compiled=False)
            again.dtypes = repeat.dtypes  # so that it weighs the tokens alike
            _repeat(step, again, in_fp32(model))
            sketches.write(os.path.join(directory, "script-fp32.safetensors"), again.sketches())
            also_in_fp32 = True
    return records.Replay(
        at=places.describe(step[0].tokens.lookup.call.place),
        pass_number=first_pass,
        precision=precision,
        also_in_fp32=also_in_fp32,
        attention=attention or "",
        uncompiled=rerun.has_compiled() and not repeat.compiled,
        first_layers=0,
        own_mask=repeat.own_mask,
        last_position=repeat.last_position,
        lora=adapter,
        rows=repeat.rows,
    )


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
    if not all(each.is_floating_point() and each.element_size() > 1 and tensors.is_readable(each) for each in weights):
        raise CannotProbe("the weights are quantised or offloaded")
    if any(getattr(each, "_post_accumulate_grad_hooks", None) for each in weights):
        raise CannotProbe("a backward pass may change the weights")
    return model


def _repeat(step: list[MicroBatch], repeat: Repeat, precision: contextlib.AbstractContextManager[None]) -> None:
    with contextlib.ExitStack() as stack:
        if not repeat.compiled:
            stack.enter_context(rerun.on_this_rank())
        stack.enter_context(rerun.gradients_set_aside(repeat.model.parameters()))
        stack.enter_context(rerun.without_gradient_hooks(repeat.model))
        stack.enter_context(precision)
        for micro_batch in step:
            call = micro_batch.tokens.lookup.call
            # Checkpointing computes again during the backward pass, so these must last until then.
            with rerun.as_at_the_time(call.module, call.in_eval_mode), rerun.same_random_state():
                for module in call.module.modules():
                    vars(module).update(dict.fromkeys(rates_in_use(module), 0.0))
                repeat.add(micro_batch)
    if not repeat.rows:
        raise CannotProbe("the last step has no supervised token within the limits of a replay")


def _precision(model: nn.Module, dtypes: set[torch.dtype]) -> str:
    dtypes = dtypes | {each.dtype for each in model.parameters()}
    if torch.bfloat16 in dtypes or torch.float16 in dtypes:
        return "bf16" if torch.bfloat16 in dtypes else "fp16"
    return "tf32" if uses_tf32(next(model.parameters()).device) else "fp32"
