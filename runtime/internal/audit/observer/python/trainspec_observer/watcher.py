"""Follows a script from one event to the next, tells the collectors, and decides when it has seen enough."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from . import access, adapters, graph, haste, places, recording, records, request, rerun, stopping, tensors
from .backward import Pass
from .collectors import (
    calls,
    checkpoints,
    copies,
    epochs,
    evaluations,
    gradients,
    loading,
    modes,
    origins,
    outputs,
    preferences,
    randomness,
    schedule,
    sketch,
    tokens,
    updates,
    vocabulary,
)
from .epochs.cutting import Cutter
from .experiments.collector import Experiments
from .forward import Call
from .layers.collector import Layers
from .precision import measuring, without_autocast
from .probes import arguments, compiler, eval_dropout, finite_differences, influence, leaks, mixing, rates, replay
from .rollouts.collector import Rollouts
from .script import Clipping, Collector, Script, StepReached
from .sharding.launch import Launch
from .step import ByHand, Step

# One optimiser may step this many times as often as another, as a GAN's critic does.
_MOST_STEPS_FOR_EACH_OF_ANOTHER = 5
# fp16's loss scale halves at each skipped step, and starts at 2 ** 16.
_MOST_SKIPPED_STEPS = 24
_MOST_PASSES_WITHOUT_A_STEP = 1024
_PASSES_THAT_SHOW_STEPS_BY_HAND = 5
# Where torch.compile has hidden the model, this many further steps are watched without it.
_UNCOMPILED_STEPS = 2


def _collectors() -> list[type[Collector]]:
    """They are told of each event in this order."""
    following = [calls.Calls, vocabulary.Vocabulary, tokens.TokenReader, gradients.Gradients, modes.Modes]
    following += [updates.Updates, schedule.Schedule, checkpoints.Checkpoints]
    following += [loading.Loading, copies.Copies, randomness.Randomness, epochs.Epochs, evaluations.Evaluations]
    following += [Rollouts, preferences.Preferences, origins.Origins]
    probes = [leaks.Future, leaks.Neighbours, leaks.OwnToken, finite_differences.FiniteDifferences]
    probes += [influence.Influence, compiler.Compiler, rates.Rates, mixing.Mixing, arguments.Arguments]
    probes += [eval_dropout.EvalDropout]
    return [
        *([outputs.Outputs] if request.COMPARES else []),
        *([] if request.EVERY else [Launch]),
        *following,
        *(probes if request.PROBES else [influence.Unreached] if request.EVERY else []),
        *([replay.Replay] if request.REPLAY_FAMILIES else []),
        *([Layers] if request.REPLAYS_LAYERS else []),
        *([sketch.Sketch] if request.SKETCH else []),
        # They come last, since the script's own code may change what they cannot put back.
        *([Experiments] if request.PROBES else []),
    ]


class Watcher:
    def __init__(self, script: Script, steps: int, collects: bool = True) -> None:
        self.script = script
        script.collect_with([kind(script) for kind in _collectors()] if collects else [])
        self.cutter = Cutter(script)
        self.loss_scale: float | None = None
        self.steps_seen = 0
        self._finished = not collects
        # The thread of the outermost call with gradients, and those that are inside one without.
        self._thread = 0
        self._threads_without_gradients: set[int] = set()
        self._pass: Pass | None = None
        self._passes = self._unused_passes = 0
        self._stepping: list[Optimizer] = []
        self._step: Step | None = None
        # The step that the script may take by hand, before it next uses its model.
        self._by_hand: Step | None = None
        self._has_optimizer_stepped, self._passes_moved = False, 0
        self._first_weights: ByHand | None = None
        self._reached: set[int] = set()
        self._stepped: set[int] = set()
        self._steps_wanted, self._is_hidden = steps, False
        self._closure_calls = 0
        self._inside_pass: list[records.Update] = []

    def is_recording(self) -> bool:
        """Asking a GPU for a number makes the script wait, so that is done only while this holds."""
        return not self._finished

    def script_frees_memory(self) -> None: ...

    def release(self) -> bool:
        """Comes when the script may be done with its model, and says whether we let go of it. An audit never does."""
        return False

    def tell(self, event: Callable[..., None], *args: Any) -> None:
        if not self._finished:
            with stopping.our_own_work(), measuring():
                self.script.tell(event, *args)

    def call(self, original: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
        if self.script.listener is not None:
            return self.script.listener(original, module, args, kwargs)
        if self.script.forward.call is not None:
            output = original(module, *args, **kwargs)
            if threading.get_ident() == self._thread:
                self._module_returned(module, args, output)
            return output
        if (
            self._finished
            or self._pass is not None
            and not self._pass.awaits_calls
            or adapters.only_passes_on(module, args)
        ):
            return original(module, *args, **kwargs)
        if not request.EVERY:
            haste.training_begins()
        outermost = self._call_with_gradients if torch.is_grad_enabled() else self._call_without_gradients
        return outermost(lambda: original(module, *args, **kwargs), module, args, kwargs)

    def _module_returned(self, module: nn.Module, args: Any, output: Any) -> None:
        script = self.script
        try:  # quicker than our_own_work, for what every module's call does
            if outputs := script.forward.saw(module, args, output):
                script.tell(Collector.module_returned, script.forward.call, module, outputs)
        except Exception:
            with stopping.our_own_work():
                raise

    def _call_with_gradients(self, run: Callable[[], Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
        script = self.script
        # A transform in a data loader is a module too, and may run in another thread.
        if not _has_weights(module) and not any(each.requires_grad for each in tensors.within(args)):
            return run()
        with stopping.our_own_work():
            script.laps.model_called(with_gradients=True)
            if self._pass is None:
                self._stop_if_done()
                script.taps.remove_if_stale()
            self._thread = threading.get_ident()
            script.fault.enter(module)
            call = script.forward.begin(module, args, kwargs)
            if chunk := script.pipeline.chunk:
                call.chunk, call.first_inputs = chunk, script.pipeline.first_inputs(call.named_tensors())
            script.tell(Collector.call_begins, call, tensors.within((args, kwargs), depth=4))
        try:
            output = run()
            self._module_returned(module, args, output)
            with stopping.our_own_work():
                script.tell(Collector.call_ended, call, outputs := tensors.within(output))
                script.forward.routine.call_ended(outputs)
                call.mark_outputs(output)
                return script.fault.leave(module, output)
        finally:
            script.forward.end()

    def _call_without_gradients(self, run: Callable[[], Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
        thread = threading.get_ident()
        if thread in self._threads_without_gradients:
            output = run()
            if self.script.on_inner_call is not None:
                self.script.on_inner_call(module, output)
            return output
        if not _has_weights(module):
            return run()
        self._notice_step_by_hand()
        self.script.laps.model_called(with_gradients=False)
        self.tell(Collector.call_without_gradients, module, args, kwargs)
        self._threads_without_gradients.add(thread)
        try:
            output = run()
        finally:
            self._threads_without_gradients.remove(thread)
        self.tell(Collector.call_without_gradients_ended, module, output)
        return output

    def compiled_function(self, compiled: Callable[..., Any], args: Any, kwargs: Any) -> None:
        is_outermost = self.script.forward.call is None and self._pass is None and torch.is_grad_enabled()
        if is_outermost and not any(each.requires_grad for each in tensors.within((args, kwargs))):
            modules = (module for model in self.script.catalog.models for module in model.modules())
            self.tell(Collector.compiled_function_called, Call.of(compiled, args, kwargs, modules))

    def grad(self, run: Callable[[], Any], roots: Any, inputs: list[Any], retained: bool) -> Any:
        """torch.autograd.grad is a backward pass if it asks for most of the weights. Otherwise it only measures."""
        if self.script.pipeline.chunk and not self._finished:
            return self._half_of_backward(run, roots, inputs, retained)
        if self._finished or self._pass is not None or not any(isinstance(each, nn.Parameter) for each in inputs):
            return run()
        with stopping.our_own_work():
            leaves = [leaf for leaf, _ in graph.walk(tensors.within(roots), keep_marks=True).leaves]
            asked = set(map(id, inputs))
            is_pass = 2 * sum(id(leaf) in asked for leaf in leaves) >= sum(isinstance(x, nn.Parameter) for x in leaves)
        return self.backward(run, roots, retained, returns_for=inputs) if is_pass else run()

    def _half_of_backward(self, run: Callable[[], Any], roots: Any, inputs: list[Any], retained: bool) -> Any:
        """Some pipelines first differentiate a stage in its input, and later, group by group, in its weights."""
        if self._pass is None:
            return self.backward(run, roots, retained)
        result = run()
        with stopping.our_own_work(), measuring():
            self._pass.gather([getattr(getattr(each, "node", 0), "variable", each) for each in inputs], result)
        return result

    def backward(self, run: Callable[[], Any], roots: Any, retained: bool, returns_for: Any = None) -> Any:
        """roots is None for a pass that others make up, from within."""
        has_parts, starts, roots = roots is None, graph.starts(roots), tensors.within(roots)
        if self.script.before_backward:
            self.script.before_backward(roots)
        if self._finished or not has_parts and not starts and not any(root.requires_grad for root in roots):
            return run()
        if self._pass is not None:
            with stopping.our_own_work(), torch.no_grad():
                self._pass.extend(graph.walk_from(starts, keep_marks=False))
            return run()
        with stopping.our_own_work():
            self.script.laps.model_called(with_gradients=True)
            self._stop_if_done()
            self.cutter.went_backward()
            with measuring():
                self._pass = current = Pass(self._passes, roots, starts, retained, self.script)
                self.script.tell(Collector.before_pass, current)
                current.attach()
        try:
            result = run()
            with stopping.our_own_work(), measuring():
                current.gather(returns_for or (), result)
        finally:
            self._pass = None
            current.close()
        with stopping.our_own_work(), measuring():
            record = current.record(self.loss_scale, returned=returns_for is not None)
            self.tell(Collector.pass_ended, current, record)
            for each in (record, *self._inside_pass):
                recording.write(each)
        self._passes, self._unused_passes, self.loss_scale = self._passes + 1, self._unused_passes + 1, None
        self._inside_pass.clear()
        self.script.forward.embedded.clear()
        self._reached.update(record.reached)
        self._is_hidden |= not request.EVERY and not current.calls and rerun.has_compiled()
        self._expect_step_by_hand()
        return result

    def _expect_step_by_hand(self, even_if_held: bool = False) -> None:
        catalog = self.script.catalog
        if even_if_held or not self._stepping and (not catalog.held or self._bypasses_optimizer()):
            with stopping.our_own_work():
                self._begin_step(ByHand([each for each in catalog.weights if each.tensor.requires_grad]))
                self._by_hand, self._step = self._step, None

    def _bypasses_optimizer(self) -> bool:
        """Whether the weights stay changed for several passes before any optimiser steps. SAM puts them back."""
        if self._has_optimizer_stepped:
            return False
        with stopping.our_own_work():
            weights = [each for each in self.script.catalog.weights if each.number in self._reached]
            self._first_weights = self._first_weights or ByHand(weights[:2] + weights[-2:])
            self._passes_moved = self._passes_moved + 1 if self._first_weights.has_stepped(rounding=1e-6) else 0
        return self._passes_moved >= _PASSES_THAT_SHOW_STEPS_BY_HAND

    def _notice_step_by_hand(self, even_if_unchanged: bool = False) -> None:
        with stopping.our_own_work():
            if self._by_hand is not None and (even_if_unchanged or self._by_hand.optimizer.has_stepped()):
                self._step, self._by_hand = self._by_hand, None
                self._end_step()

    def _use_gradients(self) -> None:
        passes, self._unused_passes = self._unused_passes, 0
        if passes and (factor := self.script.fault.gradient_factor(passes)) != 1:
            for gradient in self._gradients():
                gradient *= factor

    def _gradients(self) -> list[Tensor]:
        stored = dict.fromkeys(weight.stored for weight in self.script.catalog.weights)
        return [each.grad for each in stored if each.grad is not None]

    def clip(self, run: Callable[[], Any], clipping: Clipping) -> Any:
        if self._finished or self._step is not None:
            return run()
        with stopping.our_own_work(), measuring():
            self._use_gradients()
        self.tell(Collector.clip_begins)
        result = self.script.fault.clip(run, self._gradients)
        self.tell(Collector.clip_ended, clipping, result)
        self._expect_step_by_hand()
        return result

    def before_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> tuple[Any, Any] | None:
        """Lightning and L-BFGS make their passes inside the step, in a closure."""
        closure = kwargs.get("closure", args[1] if len(args) > 1 else None)
        if self.script.refuses_steps or self.script.before_backward and not callable(closure):
            raise StepReached
        if self._finished:
            return None
        self._by_hand, self._has_optimizer_stepped = None, True
        # The first may be left from a step that raised.
        is_nested = self._stepping and places.count_frames("optimizer.py", "wrapper") > 1
        self._stepping = [*self._stepping, optimizer] if is_nested else [optimizer]
        if is_nested:
            return None
        self._closure_calls, self._step = 0, None
        if not callable(closure):
            if self._pass is None:
                self._stop_if_done()
            self._begin_step(optimizer)
            return None

        def watched_closure(*closure_args: Any, **closure_kwargs: Any) -> Any:
            self._step = None
            loss = closure(*closure_args, **closure_kwargs)
            self._closure_calls += 1
            self._begin_step(optimizer)
            return loss

        if "closure" in kwargs:
            return args, kwargs | {"closure": watched_closure}
        return (args[0], watched_closure, *args[2:]), kwargs

    def _begin_step(self, optimizer: Optimizer, skipped: bool = False) -> None:
        with stopping.our_own_work(), measuring():
            self._use_gradients()
            self.script.fault.before_step(optimizer)
            step = Step(optimizer, self.script, skipped)
            self.script.training_thread = threading.get_ident()
            # Checkpointing code takes an empty step to make an optimiser create its state.
            if step.groups and (
                self._passes or self._pass is not None or not self.script.is_later and step.has_gradient()
            ):
                self._step = step
                self.tell(Collector.step_begins, step)

    def after_step(self, optimizer: Optimizer) -> None:
        if not self._finished and self._stepping:
            self._stepping.pop()
            if not self._stepping:
                self._end_step()

    def skipped_step(self, optimizer: Optimizer) -> None:
        if not self._finished:
            self._begin_step(optimizer, skipped=True)
            self._end_step()

    def _end_step(self) -> None:
        step, self._step = self._step, None
        self.steps_seen += 1
        if step is None:
            return
        (self.script.skipped if step.skipped else self.script.steps)[step.key] += 1
        record = step.record(self._closure_calls, inside_pass=self._pass is not None)
        self.tell(Collector.step_ended, step, record)
        if self._pass is not None:
            self._inside_pass.append(record)
        else:
            recording.write(record)
            self.script.taps.remove()
        self.script.forward.step_ended()
        self._stepped.update(record.weights)
        self.cutter.stepped()
        if request.STOPS_AT_ONCE and self._pass is None and self._has_seen_enough():
            self.stop()
        if self._is_hidden and not self.script.is_uncompiled and self._has_seen_enough():
            self.script.is_uncompiled, self._steps_wanted = True, self._steps_wanted + _UNCOMPILED_STEPS

    def saving(self, content: Any, destination: Any) -> Any:
        if self.script.before_backward:
            raise StepReached
        self._notice_step_by_hand()
        if not self._finished and self.script.steps:
            content = self.script.fault.saving(content)
            self.tell(Collector.saving, content, destination)
        else:
            self.tell(Collector.saving_before_training, content)
        return content

    def _has_seen_enough(self) -> bool:
        wanted, counts, skipped = self._steps_wanted, self.script.steps.values(), self.script.skipped.values()
        if not wanted or not (counts or skipped):
            return bool(wanted) and self._passes >= _MOST_PASSES_WITHOUT_A_STEP
        awaits_optimizer = self._reached & self.script.catalog.held - self._stepped
        return (
            min(counts, default=0) >= wanted
            and not awaits_optimizer
            or max(counts, default=0) >= wanted * _MOST_STEPS_FOR_EACH_OF_ANOTHER
            or max(skipped, default=0) >= _MOST_SKIPPED_STEPS + wanted
        )

    def schedule_begins(self, schedule: Any) -> None:
        """A pipeline's later stages would wait for the first one's output before they call their own model."""
        with stopping.our_own_work():
            if not self._finished:
                self._stop_if_done()
            self.script.pipeline.schedule_begins(schedule)

    def context_is_split(self, ranks: list[int], buffers: list[Tensor]) -> None:
        self.script.catalog.mesh.context = ranks
        if not self._finished and buffers:
            self.script.whole_batch = tensors.digest(buffers[0])

    def _stop_if_done(self) -> None:
        """The script goes on until its next step begins, so that it logs and saves this one."""
        self._notice_step_by_hand()
        if self._has_seen_enough() or self.cutter.is_done():
            self.stop()

    def next_batch(self, take: Callable[[], Any], iterator: Any) -> Any:
        batch = take() if self._finished else self.cutter.next_batch(take, iterator)
        self.tell(Collector.batch_loaded, iterator, batch)
        return batch

    def indices_drawn(self, iterator: Any, indices: Any) -> None:
        if not iterator._dataset_kind and (request.EVERY or not self._finished):
            self.script.laps.drew(iterator, indices)
        self.tell(Collector.indices_drawn, iterator, indices)

    def stop(self) -> None:
        if not self._finished:
            with stopping.our_own_work():
                self.script.is_stopping = True
                self.finish()
            stopping.halt(records.Milestone("stopped"), lambda: self.script.tell(Collector.halted))

    def finish(self) -> None:
        if self._finished:
            return
        self._notice_step_by_hand()
        self.cutter.end()
        if self._passes and not self._stepped:  # a step that changes nothing shows that the passes went unused
            self._expect_step_by_hand(even_if_held=True)
            self._notice_step_by_hand(even_if_unchanged=True)
        if not self._stepped:
            return
        self._finished, self._by_hand = True, None
        self.script.taps.remove()
        with without_autocast():  # the script may be stopped inside its own, which would round our backward passes
            self.script.tell(Collector.finish)
            if request.PROBES:
                access.probe(self.script)
                self.script.tell(Collector.probes_ended)
        recording.write(records.Milestone("finished"))


def _has_weights(module: nn.Module) -> bool:
    return next(module.parameters(), None) is not None
