"""Takes each of transformers' models through one short row, unit by unit, in step with its reference."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from .. import adapters, attention, heap, places, recording, records, rerun, tensors
from ..forward import Call
from ..probes import export
from ..probes.probe import Probe
from ..rerun import CannotProbe
from ..script import Script
from ..sketcher import uses_tf32
from . import bridge, launch, quantised, settings, shortening, trial, units
from .channel import Channel
from .messages import End, Notice, Start, Turn, nothing_compared

_MOST_MODELS = 4
# Beyond so many noise floors, it is worth asking whether a buffer is the cause.
_SUSPICIOUS = 2


class Layers(Probe):
    name = "layers"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._has_looked = False
        self._models: dict[nn.Module, Call] = {}

    def call_begins(self, call: Call, inputs: list[Tensor]) -> None:
        if not self._has_looked and self.catalog.is_first and next(_models_within(call.module), None):
            launch.connection()
        self._has_looked = True

    def finish(self) -> None:
        calls = {model: call for call in self.calls.values() for model in _models_within(call.module)}
        self._models = dict(list(calls.items())[:_MOST_MODELS]) if self.catalog.is_first else {}
        if self._models:
            self.notify(self._models)

    def notify(self, models: Iterable[nn.Module]) -> None:
        torch.cuda.empty_cache()  # the reference needs room on the GPU
        self._notified = Channel(launch.connection())
        with contextlib.suppress(ConnectionError):
            modules = [adapters.own_class(each).__module__ for each in models]
            self._notified.send(Notice(modules, str(self.catalog.device), _half_of_the_threads()))

    @functools.cached_property
    def _channel(self) -> Channel:
        channel = self._notified
        if (handle := channel.receive()) is not None:
            with contextlib.suppress(RuntimeError):  # some allocators and drivers share no memory, which is only slower
                channel.bridge = bridge.opened(handle)
        return channel

    def examine(self) -> None:
        torch.cuda.empty_cache()
        for model, call in self._models.items():
            try:
                if self.model.why_not_in_parts:
                    raise CannotProbe(self.model.why_not_in_parts)
                if (own := shortening.own_call(model, call)) is not None:
                    recording.write(self._replay(model, call, own))
            except (EOFError, ConnectionError):
                recording.write(nothing_compared(type(model).__name__, "the reference's process ended early"))
            except Exception as error:
                recording.write(nothing_compared(type(model).__name__, rerun.reason(error)))
        if self._models:
            self._notified.close()  # which ends the reference, and frees its memory

    def _replay(self, model: Any, outer: Call, own: shortening.OwnCall) -> records.LayerReplay:
        def attempt(named: dict[str, Any], adopts_buffers: bool = False) -> records.LayerReplay:
            numbering = units.numbered_as_built(model) if self.catalog.mesh.pipeline else contextlib.nullcontext()
            with numbering, _as_it_trains(model, outer), rerun.autocast_as(own.autocast):
                return self._in_step(model, named, adopts_buffers)

        failure: Exception = CannotProbe("the model is given no batch of tensors")
        for named in shortening.versions(model, own.named):
            try:
                record = attempt(named)
                break
            except (EOFError, ConnectionError):
                raise
            except Exception as error:
                failure = error
        else:
            raise failure
        gaps = (gap for unit in record.units for gap in unit.distances)
        if record.buffers and any(each.distance > _SUSPICIOUS * each.floor for each in gaps):
            record.with_own_buffers = attempt(named, adopts_buffers=True).units
        mask = named.get("attention_mask")
        record.at, record.own_mask = places.describe(outer.place), mask is not None and getattr(mask, "ndim", 0) != 2
        record.through_host = self.catalog.device.type == "cuda" and self._channel.bridge is None
        record.attention = getattr(model.config, "_attn_implementation", None) or ""
        return record

    def _in_step(self, model: Any, named: dict[str, Any], adopts_buffers: bool) -> records.LayerReplay:
        parts, real, outputs = units.split(model), shortening.real_tokens(named), {}

        def visit(unit: units.Unit, run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
            output, turn = _take_turn(unit, run, (args, kwargs), real)
            self._channel.send(turn)
            return output

        with units.visiting(model, parts, visit, self.script, self.model), torch.no_grad():
            self._channel.send(_start(model, parts, named, adopts_buffers))
            try:
                outputs = _named_outputs(model.forward(**named))
            finally:
                self._channel.send(End(outputs))
                record: records.LayerReplay = self._channel.receive()
        return record


def _half_of_the_threads() -> int:
    """The two processes compute at once. More threads than cores would mostly wait for each other."""
    return max(1, int(torch.get_num_threads()) // 2)


def _models_within(module: nn.Module) -> Iterator[nn.Module]:
    """The outermost that transformers itself defines."""
    kind = adapters.own_class(module)
    if kind.__module__.startswith("transformers.models.") and heap.derives_from(kind, "PreTrainedModel"):
        yield module
    else:
        for child in module.children():
            yield from _models_within(child)


@contextlib.contextmanager
def _as_it_trains(model: Any, outer: Call) -> Iterator[None]:
    """Between the units it is in eval mode, so that it drops no layer, and gives its logits."""
    within = {id(each) for unit in units.split(model) for each in unit.module.modules()}
    between = [each for each in model.modules() if id(each) not in within]
    with contextlib.ExitStack() as stack:
        stack.enter_context(rerun.as_at_the_time(model, outer.in_eval_mode + between))
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(_half_of_the_threads())
        stack.enter_context(attention.as_in_training())
        stack.enter_context(rerun.same_random_state())
        stack.enter_context(rerun.without_gradient_hooks(model))
        stack.enter_context(rerun.without_caches(model))
        yield


def _start(model: Any, parts: list[units.Unit], named: dict[str, Any], adopts_buffers: bool) -> Start:
    kind, adapter, device = adapters.own_class(model), export.lora(model), next(model.parameters()).device
    if any(each.is_meta or each.device != device for each in model.parameters()):
        raise CannotProbe("the weights are offloaded, or lie on several devices")
    return Start(
        kind=(kind.__module__, kind.__name__),
        config={name: each for name, each in model.config.to_dict().items() if name != "quantization_config"},
        device=str(device),
        uses_tf32=uses_tf32(device),
        arguments=((), named),
        real=shortening.real_tokens(named),
        units={each.name: each.is_layer for each in parts},
        weights=_readable(units.kept_at_hand(model, parts)),
        buffers=_readable(dict(model.named_buffers())),
        adopts_buffers=adopts_buffers,
        lora_scale=adapter.alpha / adapter.r if adapter else 0,
        functions=settings.of_functions(kind),
    )


def _readable(named: dict[str, Tensor]) -> dict[str, Tensor]:
    """peft keeps the original of a module that it trains whole."""
    return {
        export.plain_name(name): each
        for name, each in named.items()
        if "original_module." not in name and tensors.is_readable(each) and not tensors.is_distributed(each)
    }


def _take_turn(unit: units.Unit, run: Callable[..., Any], arguments: Any, real: Tensor | None) -> tuple[Any, Turn]:
    given, packed = trial.first_tensor(arguments), quantised.find(unit.module)
    own = dict(unit.module.named_parameters(remove_duplicate=False))
    weights = _readable({name: each for name, each in own.items() if not _is_packed(name, packed)})
    turn = Turn(unit.name, given, None, None, "", weights, [], bool(packed), [], {})
    try:
        output, turn.trial = trial.take(unit.module, run, arguments, weights, real)
        turn.trained = list(turn.trial.gradients)
        for name, layer in packed.items():
            weights[export.plain_name(f"{name}.weight")] = quantised.matrix(layer, turn.trial.output)
    except Exception as error:
        output, turn.trial, turn.reason = run(*arguments[0], **arguments[1]), None, rerun.reason(error)
        turn.output = trial.first_tensor(output)
    turn.settings = settings.of_modules(unit.module)
    turn.settings |= {export.plain_name(name): {} for name in packed}
    turn.in_eval_mode = [
        adapters.without_wrappers(name) for name, each in unit.module.named_modules() if not each.training
    ]
    return output, turn


def _is_packed(name: str, layers: dict[str, nn.Module]) -> bool:
    owner, _, own = name.rpartition(".")
    return owner in layers and own != "bias"


def _named_outputs(output: Any) -> dict[str, Tensor]:
    named = output.items() if hasattr(output, "items") else ()
    return {name: each for name, each in named if isinstance(each, Tensor) and each.dim() and each.is_floating_point()}
