"""Follows a script from one event to the next, and decides when it has seen enough."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from . import checkpoints, export, faults, graph, heap, places, recording, request, schedule, stopping, tensors
from .backward import Pass, measuring
from .catalog import Catalog
from .forward import Forward
from .precision import without_autocast
from .probes import Probes
from .recording import Record
from .sketcher import Sketcher
from .update import Update
from .vocabulary import Vocabulary

# One optimiser may step this many times as often as another, as a GAN's critic does.
_MOST_STEPS_FOR_EACH_OF_ANOTHER = 5
# fp16's loss scale halves at each skipped step, and starts at 2 ** 16.
_MOST_SKIPPED_STEPS = 24


def _only_passes_on(module: nn.Module) -> bool:
    """DDP and its like wrap the model. Lightning has them call training_step in the place of forward."""
    redirected = "forward" in vars(module) and hasattr(type(module), "training_step")
    return redirected or heap.derives_from(type(module), "DistributedDataParallel", "DeepSpeedEngine")


class Watcher:
    def __init__(self) -> None:
        self.catalog, self.forward = Catalog(), Forward()
        self.fault = faults.BY_NAME[request.FAULT]()
        self.probes = Probes(self.catalog, self.forward)
        self.loss_scale: float | None = None
        # The step counts of the optimiser state that the script has read from a file, and given to an optimiser.
        self.steps_read = self.steps_loaded = 0
        self.updates_seen = 0
        self._sketcher = Sketcher(request.SKETCH) if request.SKETCH else None
        self._finished = False
        self._thread = 0
        self._pass: Pass | None = None
        self._passes = self._unused_passes = 0
        self._vocabulary: Vocabulary | None = None
        self._stepping: list[Optimizer] = []
        self._update: Update | None = None
        self._closure_calls = 0
        self._inside_pass: list[Record] = []
        # By an optimiser's first weight, so that one which is made anew counts on.
        self._steps: collections.Counter[Any] = collections.Counter()
        self._skipped: collections.Counter[Any] = collections.Counter()

    def call(self, original: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
        if self.probes.listener is not None:
            return self.probes.listener(original, module, args, kwargs)
        if self.forward.call is not None:
            output = original(module, *args, **kwargs)
            if threading.get_ident() == self._thread:
                with stopping.our_own_work():
                    self.forward.saw(module, args, output)
            return output
        if self._finished or self._pass is not None or not torch.is_grad_enabled() or _only_passes_on(module):
            return original(module, *args, **kwargs)
        return self._outermost_call(original, module, args, kwargs)

    def _outermost_call(self, original: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
        with stopping.our_own_work():
            # A transform in a data loader is a module too, and may run in another thread.
            is_model = any(each.requires_grad for each in tensors.within(args)) or any(
                True for _ in module.parameters()
            )
            if is_model:
                self._stop_if_done()
                self._thread = threading.get_ident()
                if self._sketcher is not None:
                    taken = max((self._steps + self._skipped).values(), default=0)
                    self._sketcher.before_forward(taken + 1, module.named_parameters())
                self.fault.enter(module)
                self.forward.begin(module, args, kwargs)
        if not is_model:
            return original(module, *args, **kwargs)
        try:
            output = original(module, *args, **kwargs)
            with stopping.our_own_work():
                self.forward.saw(module, args, output)
                self.forward.end(output)
                return self.fault.leave(module, output)
        finally:
            self.forward.abandon()

    def backward(self, run: Callable[[], None], roots: Any, retained: bool) -> None:
        roots = tensors.within(roots)
        if self._finished or not any(root.requires_grad for root in roots):
            return run()
        if self._pass is not None:
            with stopping.our_own_work(), torch.no_grad():
                self._pass.extend(graph.walk(roots, keep_marks=False))
            return run()
        with stopping.our_own_work():
            self._stop_if_done()
            with measuring():
                self._pass = current = Pass(roots, self.catalog, self.forward, self.fault, retained)
                self._learn_vocabulary(current)
            self.probes.before_pass(current, sum(self._steps.values()))
            with measuring():
                current.attach()
        try:
            run()
        finally:
            self._pass = None
            current.close()
        with stopping.our_own_work(), measuring():
            self._record_pass(current)

    def _learn_vocabulary(self, current: Pass) -> None:
        if self._vocabulary is None and (self.forward.lookups or self.probes.may_take_tokens(current)):
            first = next(iter(self.forward.lookups.values()), None)
            self._vocabulary = Vocabulary(self.catalog, first.table if first else None)
            self.fault.end_token = self.probes.end_token = self._vocabulary.end

    def _record_pass(self, current: Pass) -> None:
        dtypes = sorted(map(tensors.dtype_name, self.forward.dtypes))
        recording.write("pass", current.record() | {"loss_scale": self.loss_scale, "dtypes": dtypes})
        for tokens in current.tokens:
            self.name_tokens(tokens.ids, tokens.fit.targets)
        self.probes.after_pass(current, self._passes)
        self._passes, self._unused_passes, self.loss_scale = self._passes + 1, self._unused_passes + 1, None
        self.forward.embedded_leaves.clear()
        while self._inside_pass:
            recording.write("update", self._inside_pass.pop(0))

    def name_tokens(self, *ids: Tensor) -> None:
        if self._vocabulary is not None:
            self._vocabulary.add([token for each in ids for token in each.unique().tolist() if token >= 0])

    def _gradients(self) -> list[Tensor]:
        return [weight.tensor.grad for weight in self.catalog.weights if weight.tensor.grad is not None]

    def _use_gradients(self) -> None:
        passes, self._unused_passes = self._unused_passes, 0
        if passes and (factor := self.fault.gradient_factor(passes)) != 1:
            for gradient in self._gradients():
                gradient *= factor

    def clip(self, run: Callable[[], Any], by_value: bool) -> Any:
        if self._finished or self._update is not None:
            return run()
        with stopping.our_own_work(), measuring():
            self._use_gradients()
            weights = [weight for weight in self.catalog.weights if weight.tensor.grad is not None]
            before = [tensors.norm(weight.tensor.grad) for weight in weights]
        result = run()
        with stopping.our_own_work(), measuring():
            if request.FAULT and weights:
                self.fault.after_clip(self._gradients(), bool(tensors.norm(weights[0].tensor.grad) != before[0]))
            norms = [
                {"weight": weight.number, "before": norm, "after": tensors.norm(weight.tensor.grad)}
                for weight, norm in zip(weights, before)
            ]
            recording.write("clip", {"at": places.describe(places.caller()), "by_value": by_value, "norms": norms})
        return result

    def before_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> tuple[Any, Any] | None:
        """Lightning and L-BFGS make their passes inside the step, in a closure."""
        if self._finished:
            return None
        # The first may be left from a step that raised.
        self._stepping = [*self._stepping, optimizer] if self._is_inside_step() else [optimizer]
        if len(self._stepping) > 1:
            return None
        self._closure_calls, self._update = 0, None
        closure = kwargs.get("closure", args[1] if len(args) > 1 else None)
        if not callable(closure):
            if self._pass is None:
                self._stop_if_done()
            self._begin_update(optimizer)
            return None

        def watched_closure(*closure_args: Any, **closure_kwargs: Any) -> Any:
            self._update = None
            loss = closure(*closure_args, **closure_kwargs)
            with stopping.our_own_work():
                self._closure_calls += 1
                self._begin_update(optimizer)
            return loss

        if "closure" in kwargs:
            return args, kwargs | {"closure": watched_closure}
        return (args[0], watched_closure, *args[2:]), kwargs

    def _is_inside_step(self) -> bool:
        return bool(self._stepping) and places.count_frames("optimizer.py", "wrapper") > 1

    def _begin_update(self, optimizer: Optimizer) -> None:
        with measuring():
            self._use_gradients()
            self.fault.before_step(optimizer)
            self._update = update = Update(optimizer, self.catalog)
            if self._sketcher is not None and (sketched := self._sketched(update)):
                self._sketcher.before_update(sketched, update.scale or 1)

    def _sketched(self, update: Update) -> dict[str, Tensor]:
        """The weights of an update, if its step is the one to sketch."""
        if self._sketcher is None or not update.members or update.skipped:
            return {}
        if self._steps[update.key()] + self._skipped[update.key()] + 1 != self._sketcher.step:
            return {}
        return export.as_in_a_checkpoint((weight for _, weight in update.members), self.catalog)

    def after_step(self, optimizer: Optimizer) -> None:
        if self._finished or not self._stepping:
            return
        self._stepping.pop()
        if not self._stepping and self._update is not None:
            update, self._update = self._update, None
            self._record_update(update)

    def skipped_step(self, optimizer: Optimizer) -> None:
        if not self._finished:
            with measuring():
                self._use_gradients()
                update = Update(schedule.innermost(optimizer), self.catalog)
            update.skipped = True
            self._record_update(update)

    def _record_update(self, update: Update) -> None:
        self.updates_seen += 1
        # Checkpointing code takes an empty step to make an optimiser create its state.
        if not update.members or self._passes == 0 and self._pass is None and not update.has_gradient():
            return
        if self._sketcher is not None and (sketched := self._sketched(update)):
            with measuring():
                self._sketcher.after_update(sketched)
        key = update.key()
        (self._skipped if update.skipped else self._steps)[key] += 1
        self.probes.after_step(update.skipped)
        with measuring():
            record = update.record() | {
                "step": self._steps[key] + self._skipped[key],
                "closure_calls": self._closure_calls,
                "inside_pass": self._pass is not None,
                "scheduler": schedule.scheduler(update.optimizer, self.catalog),
                "trainer": schedule.trainer(update.optimizer, self.catalog),
                "steps_read": self.steps_read,
                "steps_loaded": self.steps_loaded,
                "others": self._digests_outside(update) if key == next(iter(self._steps), None) else None,
            }
        if self._pass is not None:
            self._inside_pass.append(record)
        else:
            recording.write("update", record)

    def _digests_outside(self, update: Update) -> Record:
        members = {weight for _, weight in update.members}
        return {str(each.number): tensors.digest(each.tensor) for each in self.catalog.weights if each not in members}

    def saving(self, content: Any, destination: Any) -> Any:
        if self._finished or not self._steps:
            return content
        with stopping.our_own_work(), measuring():
            content = self.fault.saving(content)
            if (record := checkpoints.saved(content, destination, self.catalog)) is not None:
                recording.write("save", record)
        return content

    def _stop_if_done(self) -> None:
        """The script goes on until its next step begins, so that it logs and saves this one."""
        wanted, counts = request.STOP_AFTER, self._steps.values()
        enough = bool(counts) and (min(counts) >= wanted or max(counts) >= wanted * _MOST_STEPS_FOR_EACH_OF_ANOTHER)
        if wanted and (enough or max(self._skipped.values(), default=0) >= _MOST_SKIPPED_STEPS + wanted):
            self.finish()
            stopping.halt("stopped", {})

    def finish(self) -> None:
        if self._finished or not (self._steps or self._skipped):
            return
        self._finished = True
        with without_autocast():  # the script may be stopped inside its own, which would round our backward passes
            self.probes.run(self.name_tokens)
        recording.write("finished", {})
