"""The reference: a process that nothing has patched. Each of its units starts from the script's own input."""

from __future__ import annotations

import collections
import contextlib
import functools
import importlib
import os
import socket
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
import transformers.modeling_utils  # noqa: F401 (it is slow, and the script is still training)
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from .. import records, rerun
from ..precision import is_half, without_autocast
from ..rerun import CannotProbe
from . import bridge, fresh, settings, trial
from .channel import Channel
from .distances import LEAST_FLOORS, Measure
from .messages import End, Notice, Start, Turn, nothing_compared

# A further twin is drawn while some distance is beyond so many floors. One may be quiet by chance.
_PLAINLY_ROUNDING = (1.5, 2, 3, 3)


def serve(descriptor: int) -> None:
    channel = Channel(socket.socket(fileno=descriptor))
    torch.backends.cudnn.enabled = False  # it rounds fp32 by default
    with contextlib.suppress(EOFError, ConnectionError):
        _get_ready(channel, channel.receive())
        while True:
            channel.send(_Replay(channel).run())
    os._exit(0)


def _get_ready(channel: Channel, notice: Notice) -> None:
    handle = None
    torch.set_num_threads(notice.threads)
    with contextlib.suppress(Exception):  # what matters fails again, and is then reported
        for name in notice.modules:
            importlib.import_module(name)
        if (device := torch.device(notice.device)).type == "cuda":
            torch.cuda.set_device(device)
            channel.bridge, handle = bridge.build(device)
    channel.send(handle)


class _Replay:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._start: Start = channel.receive()
        self._next: Turn | End | None = None
        self._precision = "tf32" if self._start.uses_tf32 else "fp32"
        ids = trial.first_tensor(self._start.arguments[1].get("input_ids"))
        self._record = nothing_compared(self._start.kind[1])
        self._record.tokens = 0 if ids is None else ids.numel()

    def run(self) -> records.LayerReplay:
        record = self._record
        try:
            self._compare_models()
        except (EOFError, ConnectionError):
            raise
        except Exception as error:
            record.unchecked = rerun.reason(error).replace("running the model again", "the reference")
        while isinstance(self._peek(), Turn):
            self._next = None
        record.precision = self._precision
        return record

    def _peek(self) -> Turn | End:
        self._next = self._next or self._channel.receive()
        return self._next

    def _compare_models(self) -> None:
        start = self._start
        self._model, self._record.buffers = fresh.build(start)
        for name, own in settings.of_functions(type(self._model)).items():
            if (theirs := start.functions.get(name, own)) != own:
                self._record.patches.append(records.OtherSetting("", name, theirs, own))
        for name, module in self._model.named_modules():
            if name in start.units:
                module.forward = functools.partial(self._take_turn, module, module.forward)
        named = tree_map_only(Tensor, self._in_fp32, start.arguments[1])
        if isinstance(mask := named.get("attention_mask"), Tensor) and mask.dim() == 4 and mask.dtype == torch.bool:
            named["attention_mask"] = (~mask).float() * torch.finfo(torch.float32).min  # eager attention adds it
        with torch.no_grad():
            outputs = self._model(**named)
        if isinstance(end := self._peek(), Turn):
            raise CannotProbe(f"the script calls {end.unit}, and the reference does not")
        found = [self._between_units("output", name, each, outputs.get(name)) for name, each in end.outputs.items()]
        if distances := [each for each in found if each]:
            self._record.units.append(records.ReplayedUnit("", False, "", distances, []))

    def _in_fp32(self, tensor: Tensor) -> Tensor:
        return tensor.to(self._start.device, torch.float32 if tensor.is_floating_point() else None)

    def _between_units(self, kind: str, name: str, theirs: Tensor | None, own: Any) -> records.Distance | None:
        if not isinstance(own, Tensor) or not own.is_floating_point():
            return None
        measure = Measure(trial.Trial(own), None, self._start.real, self._precision, routes=False)
        distance = measure.between(theirs, own)
        return None if distance is None else records.Distance(kind, name, distance, LEAST_FLOORS[self._precision])

    def _take_turn(self, module: nn.Module, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if isinstance(turn := self._peek(), End) or _submodule(self._model, turn.unit) is not module:
            raise CannotProbe("the script does not call its modules in the reference's order")
        self._next, arguments = None, (args, kwargs)
        unit = records.ReplayedUnit(turn.unit, self._start.units[turn.unit], turn.reason, [], [])
        self._record.units.append(unit)
        if half := turn.trial and turn.trial.half:
            self._precision = "bf16" if half == torch.bfloat16 else "fp16"
        own = trial.first_tensor(arguments)
        if own is not None and own.is_floating_point() and turn.given is not None:
            if turn.given.shape != own.shape:
                raise CannotProbe(f"{turn.unit} is given a tensor of another shape than in the reference")
            unit.distances += filter(None, [self._between_units("input", "", turn.given, own)])
            arguments = trial.with_first_tensor(arguments, self._in_fp32(turn.given))
        # transformers collects hidden states with hooks, which must see each call once.
        with mock.patch.dict(vars(module), forward=forward, _forward_hooks=collections.OrderedDict()):
            output = self._compare_unit(module, arguments, turn, unit)
        theirs = turn.trial.output if turn.trial else turn.output
        return output if theirs is None else trial.with_first_tensor(output, self._in_fp32(theirs))

    def _compare_unit(self, module: nn.Module, arguments: Any, turn: Turn, unit: records.ReplayedUnit) -> Any:
        """Gives the unit's output, which is NaN if it cannot be compared."""
        try:
            if turn.trial is not None:
                _adopt_modes(module, turn)
                output = self._measure(module, arguments, turn, turn.trial, unit)
                unit.settings = _other_settings(module, turn)
                return output
        except CannotProbe as error:
            unit.unchecked = str(error)
        return module(*arguments[0], **arguments[1])

    def _measure(self, module: nn.Module, arguments: Any, turn: Turn, theirs: trial.Trial, unit: Any) -> Any:
        precision = "quantised" if turn.is_quantised else self._precision
        routes = any("expert" in name for name in turn.weights)
        output, exact = self._take(module, arguments, turn, self._in_fp32)
        measure = Measure(exact, trial.first_tensor(arguments), self._start.real, precision, routes)
        distances = measure.distances(theirs)
        if ("output", "") not in distances and exact.output.numel() >= 16:
            raise CannotProbe("its output is not finite, or has another shape than the reference's")
        floors = {key: measure.least_floor(key[0]) for key in distances}
        for draw, enough in enumerate(_PLAINLY_ROUNDING):
            if any(each > enough * floors[key] for key, each in distances.items()):
                drawn = measure.distances(self._twin(module, arguments, turn, precision, draw))
                floors = {key: max(each, drawn.get(key, 1.0)) for key, each in floors.items()}
        unit.distances += [records.Distance(*key, each, floors[key]) for key, each in distances.items()]
        return output

    def _take(
        self, module: nn.Module, arguments: Any, turn: Turn, convert: Callable[[Tensor], Tensor]
    ) -> tuple[Any, trial.Trial]:
        own = {each: convert(each).detach() for each in turn.weights.values()}  # tied weights stay so
        weights = {name: own[each].requires_grad_(name in turn.trained) for name, each in turn.weights.items()}

        def run(*args: Any, **kwargs: Any) -> Any:
            with without_autocast():
                state = fresh.parameters(module, weights, self._start.lora_scale)
            dtype = next(iter(state.values())).dtype  # batch norm wants its statistics in that too
            state |= {name: each.to(dtype, copy=True) for name, each in module.named_buffers() if "running_" in name}
            return torch.func.functional_call(module, state, args, kwargs, tie_weights=False)

        return trial.take(module, run, arguments, weights, self._start.real)

    def _twin(self, module: nn.Module, arguments: Any, turn: Turn, precision: str, draw: int) -> trial.Trial:
        """The reference's own unit, rounded as the script's is. It shows how far rounding alone moves each number."""
        device = torch.device(self._start.device)
        if precision == "fp32":
            return self._take(module, arguments, turn, lambda each: _nudged(self._in_fp32(each), torch.float32, draw))[
                1
            ]
        half = torch.float16 if precision in ("fp16", "tf32") else torch.bfloat16
        if draw and (given := trial.first_tensor(arguments)) is not None and given.is_floating_point():
            arguments = trial.with_first_tensor(arguments, _nudged(given, half, draw))
        if turn.given is not None and is_half(turn.given):
            arguments = tree_map_only(Tensor, lambda each: _rounded(each, half), arguments)
        with rerun.autocast_as({device.type: half}):
            return self._take(module, arguments, turn, lambda each: each.to(device))[1]


def _submodule(model: nn.Module, name: str) -> nn.Module | None:
    return dict(model.named_modules(remove_duplicate=False)).get(name)


def _adopt_modes(unit: nn.Module, turn: Turn) -> None:
    for name, module in unit.named_modules():
        module.training = name not in turn.in_eval_mode
        if isinstance(module, nn.Embedding):  # the Trainer changes the config's pad token after the table has read it
            module.padding_idx = turn.settings.get(name, {}).get("padding_idx", module.padding_idx)


def _other_settings(unit: nn.Module, turn: Turn) -> list[records.OtherSetting]:
    return [
        records.OtherSetting(name, key, str(theirs), str(value))
        for name, values in settings.of_modules(unit).items()
        for key, value in values.items()
        if (theirs := turn.settings.get(name, {}).get(key, value)) != value
    ]


def _nudged(tensor: Tensor, precision: torch.dtype, draw: int) -> Tensor:
    """By about one rounding."""
    noise = torch.rand(tensor.shape, generator=torch.Generator(tensor.device).manual_seed(draw), device=tensor.device)
    return tensor * (1 + max(2e-7, torch.finfo(precision).eps / 2) * (2 * noise - 1))


def _rounded(tensor: Tensor, half: torch.dtype) -> Tensor:
    """A mask's lowest number must stay finite."""
    return tensor.clamp(min=torch.finfo(half).min).to(half) if tensor.is_floating_point() else tensor
