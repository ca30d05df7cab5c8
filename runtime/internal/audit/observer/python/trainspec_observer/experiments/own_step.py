"""A script's own step, as a function from some rows to a loss and its gradient."""

from __future__ import annotations

import contextlib
import copy
import functools
import io
import itertools
import logging
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .. import adapters, graph, rerun, tensors
from ..forward import Call
from ..script import Script, StepReached
from . import loaders, steady
from .frames import Frame
from .other_ranks import OtherRanks
from .source import Binding, Route

# Lightning has the batch ten calls away from its backward pass.
_FRAMES_TRIED = 12
# More are those of sampling, or of an evaluation.
_MOST_CALLS_WITHOUT_GRADIENTS = 32


class LossReached(BaseException):
    """Ends the script's code where it would go backward."""

    def __init__(self, roots: list[Tensor]) -> None:
        self.roots = roots


@dataclass
class Scene:
    """What surrounded a backward pass."""

    frames: list[Frame]
    calls: list[Call]
    in_eval_mode: list[nn.Module]
    autocast: dict[str, torch.dtype]
    rank: int
    ranks: int
    # How long a run may take.
    seconds: float


class Witness:
    """Watches a run, and may change it."""

    def around(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def batch_made(self, batch: Any) -> Any:
        return batch

    def call_begins(self, call: Call) -> None:
        """Comes for an outermost call, whose arguments it may replace."""

    def module_returned(self, module: nn.Module, args: Any, output: Any) -> Any:
        return output

    def gathered(self, own: Tensor, results: list[Tensor]) -> None: ...


@dataclass
class Outcome:
    loss: Tensor
    # The random generators that were drawn from, though dropout was off.
    collator_drew_from: list[str]
    drew_from: list[str]
    gathers: bool
    # A sample of each weight's gradient, end to end, if that was asked for.
    gradient: Tensor | None = None

    @property
    def draws(self) -> set[str]:
        return {*self.collator_drew_from, *self.drew_from}


@dataclass
class Rows:
    loader: loaders.Loader
    device: torch.device
    # Gives the script's variables for a batch.
    variables: Callable[[Any], dict[str, Any]]


@dataclass
class OwnStep:
    script: Script
    scene: Scene
    statements: Callable[[dict[str, Any]], Any]
    # It is None if the rows are those that the script had.
    rows: Rows | None = None
    # False if only the model's call is made again.
    is_whole: bool = True

    def run(
        self,
        samples: list[Any] | None,
        *witnesses: Witness,
        backward: Callable[[Tensor], Tensor | None] | None = None,
        draws: steady.ConstantDraws | None = None,
        is_steady: bool = True,
        likeness: float = 0.5,
    ) -> Outcome:
        with contextlib.ExitStack() as stack:
            self._set_scene(stack)
            listener = _Listener(steady.Modules(stack) if is_steady else None, witnesses)
            stack.enter_context(self.script.listen(listener))
            if self.scene.ranks > 1:
                others = OtherRanks(self.scene.rank, self.scene.ranks, likeness, listener.gathered)
                stack.enter_context(others.standing_in())
            stack.enter_context(draws or contextlib.nullcontext())
            with rerun.noting_draws() as by_collator:
                given = self._variables(samples, witnesses)
            with rerun.noting_draws() as by_step:
                loss = self._loss(given, listener, witnesses)
            outcome = Outcome(loss, by_collator, by_step, listener.gathers)
            # The other ranks' part of the gradient is not known.
            if backward is not None and not outcome.gathers:
                outcome.gradient = backward(outcome.loss)
            return outcome

    def _set_scene(self, stack: contextlib.ExitStack) -> None:
        catalog = self.script.catalog
        stack.enter_context(_time_limit(self.scene.seconds))
        stack.enter_context(_in_silence())
        stack.enter_context(rerun.same_random_state())
        stack.enter_context(rerun.gradients_set_aside(each.tensor for each in catalog.weights))
        stack.enter_context(rerun.as_at_the_time(nn.ModuleList(catalog.models), self.scene.in_eval_mode))
        stack.enter_context(torch.enable_grad())

    def _variables(self, samples: list[Any] | None, witnesses: tuple[Witness, ...]) -> dict[str, Any]:
        if self.rows is None or samples is None:
            return {}
        batch = self.rows.loader.batch_of(samples, self.rows.device)
        for each in witnesses:
            batch = each.batch_made(batch)
        return self.rows.variables(batch)

    def _loss(self, given: dict[str, Any], listener: _Listener, witnesses: tuple[Witness, ...]) -> Tensor:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.script.intercepting_backward(listener.before_backward))
            stack.enter_context(rerun.autocast_as(self.scene.autocast))
            for each in witnesses:
                stack.enter_context(each.around())
            try:
                self.statements(given)
            except LossReached as reached:
                if len(reached.roots) == 1 and reached.roots[0].numel() == 1:
                    return reached.roots[0]
            except StepReached:
                raise rerun.CannotProbe("the script steps or saves before its backward pass") from None
        raise rerun.CannotProbe("the script's code gave no loss when it was run again")

    def gradient_of(self, loss: Tensor) -> Tensor:
        """Each weight's gradient is dropped once it is sampled, so that they are never all in memory."""
        weights = [each.tensor for each in self.script.catalog.weights if each.tensor.requires_grad]
        samples: dict[int, Tensor] = {}

        def take(weight: Tensor) -> None:
            if weight.grad is not None:
                sample, weight.grad = tensors.sample(weight.grad), None
                samples[id(weight)] = samples[id(weight)] + sample if id(weight) in samples else sample

        with contextlib.ExitStack() as hooks:
            for each in weights:
                hooks.callback(each.register_post_accumulate_grad_hook(take).remove)
            self.differentiate(loss)
        found = [samples[id(each)] if id(each) in samples else tensors.sample(each).zero_() for each in weights]
        return tensors.joined(found).cpu().double()

    def differentiate(self, loss: Tensor) -> None:
        try:
            with self.script.refusing_steps():
                loss.sum().backward()
        except StepReached:
            raise rerun.CannotProbe("the optimiser steps within the backward pass") from None


class _Listener:
    def __init__(self, steady_modules: steady.Modules | None, witnesses: tuple[Witness, ...]) -> None:
        self.steady, self._witnesses = steady_modules, witnesses
        self.gathers = False
        self._depth = self._without_gradients = 0

    def __call__(self, original: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
        if (inner := adapters.unwrap(module)) is not module:
            return inner(*args, **kwargs)
        if self._depth == 0 and not adapters.only_passes_on(module, args):
            args, kwargs = self._begin(Call(module, args, kwargs, {}, [], None))
        self._depth += (counts := not adapters.only_passes_on(module, args))
        try:
            output = (
                self.steady.call(original, module, args, kwargs) if self.steady else original(module, *args, **kwargs)
            )
        finally:
            self._depth -= counts
        for each in self._witnesses:
            output = each.module_returned(module, args, output)
        return output

    def _begin(self, call: Call) -> tuple[Any, Any]:
        self._without_gradients += not torch.is_grad_enabled() and next(call.module.parameters(), None) is not None
        if self._without_gradients > _MOST_CALLS_WITHOUT_GRADIENTS:
            raise rerun.CannotProbe("the step samples or evaluates")
        for each in self._witnesses:
            each.call_begins(call)
        return call.args, call.kwargs

    def before_backward(self, roots: list[Tensor]) -> None:
        """A loss that caches its gradients first goes backward as far as the model's outputs."""
        if self._depth == 0 or graph.reaches_weights(roots):
            raise LossReached(roots)

    def gathered(self, own: Tensor, results: list[Tensor]) -> None:
        self.gathers |= own.is_floating_point() and own.dim() > 1
        for each in self._witnesses:
            each.gathered(own, results)


def candidates(script: Script, scene: Scene, known: list[loaders.Loader]) -> Iterator[OwnStep]:
    """Ways to run the step again, from the one that covers most to the one that is surest to work."""
    if loss_of := script.pipeline.loss_of:
        yield OwnStep(script, scene, functools.partial(_last_stage, scene.calls[-1], loss_of))
        return
    for frame, route in _routes(scene):
        found = ((each, _rows_at(each, frame, loader)) for each in route.bindings() for loader in known)
        if bound := next((each for each in found if each[1] is not None), None):
            yield OwnStep(script, scene, frame.runner(bound[0].statements), bound[1])
            break
    for frame, route in itertools.islice(_routes(scene), 1):
        longer, shorter = route.from_preparations(), route.from_forward()
        for statements in [longer] if longer == shorter else [longer, shorter]:
            yield OwnStep(script, scene, frame.runner(statements))
    for call in scene.calls[-1:]:
        yield OwnStep(script, scene, functools.partial(_call_alone, call), is_whole=False)


def _routes(scene: Scene) -> Iterator[tuple[Frame, Route]]:
    for frame in scene.frames[:_FRAMES_TRIED]:
        try:
            route = frame.route()
        except (LookupError, SyntaxError):
            continue
        yield frame, route


def _rows_at(binding: Binding, frame: Frame, loader: loaders.Loader) -> Rows | None:
    """It is None unless the binding's names hold one of the loader's batches, and nothing else holds a part of it."""
    names = binding.names
    others = [each for name in binding.other_parameters for _, each in loaders.fields(frame.variables.get(name))]
    if not loader.chooses_rows or any(each.dim() and len(each) == loader.batch_size for each in others):
        return None
    if binding.unpacks:
        device = loader.device_of([frame.variables.get(name) for name in names])
        return device and Rows(loader, device, lambda batch: dict(zip(names, _exactly(len(names), batch))))
    value = frame.variables.get(names[0])
    if device := loader.device_of(value):
        return Rows(loader, device, lambda batch: {names[0]: batch})
    # Lightning passes the batch among other arguments.
    if isinstance(value, Mapping) and (device := loader.device_of(value.get("batch"))):
        return Rows(loader, device, lambda batch: {names[0]: copy.copy(value) | {"batch": batch}})  # type: ignore[operator]
    return None


def _exactly(count: int, batch: Any) -> Any:
    if len(batch) != count:
        raise rerun.CannotProbe("the batch has other fields than the script unpacks")
    return batch


def _last_stage(call: Call, loss_of: Callable[[Any], Tensor], _: dict[str, Any]) -> None:
    fresh = rerun.with_arguments(call, torch.clone)
    with rerun.autocast_as(call.autocast):
        loss = loss_of(call.module(*fresh.args, **fresh.kwargs))
    raise LossReached(tensors.within(loss)[:1])


def _call_alone(call: Call, _: dict[str, Any]) -> None:
    """The outputs that the loss reads stand in for it."""
    fresh = rerun.with_arguments(call, torch.clone)
    with rerun.autocast_as(call.autocast):
        outputs = tensors.within(call.module(*fresh.args, **fresh.kwargs))
    used = [outputs[i] for i in sorted(call.used)]
    raise LossReached(used if len(used) == 1 and used[0].numel() == 1 else [])


@contextlib.contextmanager
def _in_silence() -> Iterator[None]:
    """What the script prints or logs now would pass for a result of its training."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """The script's code may wait for something that has ended."""

    def give_up(*_: Any) -> None:
        raise rerun.CannotProbe(f"running the step again took over {seconds:.0f} seconds")

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
