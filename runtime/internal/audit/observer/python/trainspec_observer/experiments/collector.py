"""Keeps what is needed to run each kind of backward pass again, and experiments on it once the script has trained."""

from __future__ import annotations

import contextlib
import random
import sys
import time
from typing import Any

import torch
from torch import Tensor

from .. import adapters, graph, places, recording, records, rerun
from ..access import Access
from ..backward import Pass
from ..forward import Call
from ..script import Collector, Script
from ..submodules import submodules
from ..versions import current_autocast
from . import frames, loaders, losses, own_step, rows, slope, targets
from .cuts import Cuts
from .own_step import OwnStep, Scene, Witness
from .padding import Padding
from .provenance import Provenance
from .squares import Squares

_MOST_KINDS_OF_PASS, _MOST_LOADERS, _MOST_PLACES = 3, 4, 16
# A run may take this long, and three times as long as the script's own.
_SECONDS = 10
_MOST_PARAMETERS_FOR_SLOPE = 30_000_000


class Experiments(Collector):
    name = "experiments"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._loaders: dict[tuple[int, int], loaders.Loader] = {}
        # The frames at each line that calls a model, and when that was, as of its first call since a pass.
        self._frames: dict[places.Place, tuple[list[frames.Frame], float]] = {}
        self._since_pass: set[places.Place] = set()
        self._latest: places.Place = None
        self._scenes: dict[places.Place, Scene] = {}

    def explain(self, error: Exception) -> str:
        return rerun.reason(error)

    def _loader(self, iterator: Any) -> loaders.Loader:
        key = id(iterator._dataset), id(iterator._collate_fn)
        self._loaders[key] = self._loaders.pop(key) if key in self._loaders else loaders.Loader(iterator)
        if len(self._loaders) > _MOST_LOADERS:
            del self._loaders[next(iter(self._loaders))]
        return self._loaders[key]

    def indices_drawn(self, iterator: Any, indices: Any) -> None:
        self._loader(iterator).indices.append(indices)

    def batch_loaded(self, iterator: Any, batch: Any) -> None:
        if (loader := self._loader(iterator)).chooses_rows:
            loader.gave(batch)

    def call_begins(self, call: Call, inputs: list[Tensor]) -> None:
        self._keep_frames(call.place)

    def call_without_gradients(self, module: torch.nn.Module, args: Any, kwargs: Any) -> None:
        if any(each.requires_grad for each in module.parameters()):
            self._keep_frames(places.caller())

    def _keep_frames(self, place: places.Place) -> None:
        self._latest = place
        if place not in self._since_pass and len(self._since_pass) < _MOST_PLACES:
            self._since_pass.add(place)
            self._frames[place] = frames.at_forward(), time.monotonic()

    def pass_ended(self, current: Pass, record: records.Pass) -> None:
        self._since_pass.clear()

    def before_pass(self, current: Pass) -> None:
        # A loss that caches its gradients has called its model without them.
        called_at = current.calls[0].place if current.calls else self._latest if current.awaits_calls else None
        place, chunk = places.caller(), self.script.pipeline.chunk
        if chunk and not (chunk.is_last and current.calls):
            return
        if called_at not in self._frames or place not in self._scenes and len(self._scenes) >= _MOST_KINDS_OF_PASS:
            return
        at_forward, began = self._frames[called_at]
        has_others = adapters.has_other_ranks()
        self._scenes[place] = Scene(
            frames=frames.at_backward(at_forward),
            calls=current.calls,
            in_eval_mode=[each for each in submodules(*self.catalog.models) if not each.training],
            autocast=current_autocast(),
            rank=self.catalog.rank,
            ranks=torch.distributed.get_world_size() if has_others else 1,
            seconds=_SECONDS + 3 * (time.monotonic() - began),
        )

    def probe(self, model: Access) -> None:
        model.insist_on_whole()
        # The first rank's rows come first in a gather, so a second is needed to show a missing offset.
        for place, scene in self._scenes.items() if model.is_first or self.catalog.rank == 1 else []:
            with rerun.same_random_state(), rerun.on_this_rank(), self.script.uncompiled():
                _move_generators()
                recording.write(self._experiment(place, scene))

    def _experiment(self, place: places.Place, scene: Scene) -> records.Experiment:
        failure = ""
        for step in own_step.candidates(self.script, scene, list(self._loaders.values())):
            try:
                return records.Experiment(places.describe(place), failure, _examine(step))
            except Exception as error:
                failure = failure or rerun.reason(error)
        return records.Experiment(places.describe(place), failure or "the step's source code was not found", None)


def _examine(step: OwnStep) -> records.Trace:
    if step.rows is None:
        return _Trace(step, None).examine()
    try:
        return _Trace(step, rows.short_and_long(step.rows.loader)).examine()
    except Exception:
        if step.rows.loader.batch_size <= 2:
            raise
    # The script may insist on a whole batch.
    return _Trace(step, step.rows.loader.samples(step.rows.loader.batch_size)).examine()


def _move_generators() -> None:
    """A step that seeds a generator again would otherwise leave it as it found it."""
    random.random()
    torch.rand(1, device="cpu")
    if torch.cuda.is_initialized():
        torch.rand(1, device="cuda")
    if numpy := sys.modules.get("numpy.random"):
        numpy.random()


class _Trace(Witness):
    """One run, with every operation in view."""

    def __init__(self, step: OwnStep, samples: list[Any] | None) -> None:
        self._step, self._samples = step, samples
        self._provenance = provenance = Provenance()
        self._cuts, self._squares, self._targets = Cuts(provenance), Squares(provenance), targets.Targets(provenance)
        self._losses, self._padding = losses.Losses(provenance, self._cuts), Padding(step)
        self._fields = rows.Fields(provenance, len(samples or ()))

    def around(self) -> Provenance:
        return self._provenance

    def _run(self, **options: Any) -> own_step.Outcome:
        witnesses = self, self._targets, self._losses, self._padding, self._fields
        return self._step.run(self._samples, *witnesses, **options)

    def _read_and_differentiate(self, loss: Tensor) -> Tensor | None:
        """A step that cannot go backward again still shows its forward pass."""
        with contextlib.suppress(Exception):
            return self._step.gradient_of(loss)
        return None

    def examine(self) -> records.Trace:
        step, samples = self._step, self._samples
        outcome = self._run(backward=self._read_and_differentiate if step.scene.rank == 0 else None)
        loss, shift = outcome.loss, self._targets.shift()
        trace = records.Trace(
            is_whole=step.is_whole,
            loss_inputs=self._losses.within(loss),
            broadcasts=self._squares.within(loss),
            dead_terms=self._cuts.dead_terms(loss),
            passes_straight_through=self._cuts.passes_straight_through(loss),
            contrasts=self._contrasts(),
            noise=self._targets.noise_within(loss),
            unseen_noise=self._targets.unseen_noise(),
            drew_from=outcome.drew_from,
            look_ahead=targets.look_ahead(step, samples, shift) if shift else None,
            went_backward=outcome.gradient is not None,
            padding=self._padding.shares(samples),
            rows=None,
            slope=[],
        )
        if step.scene.rank == 0:
            trace.rows = self._rows(outcome)
        # A stop-gradient is meant to change the slope.
        if (
            step.is_whole
            and trace.went_backward
            and not self._cuts.stops(loss)
            and _is_worth_a_slope(loss, step.script)
        ):
            with contextlib.suppress(Exception):
                trace.slope = slope.trials(step, samples)
        return trace

    def _contrasts(self) -> list[records.Contrast]:
        if not self._losses.contrasts:
            return []
        other = _Trace(self._step, self._samples)
        other._run(likeness=-0.25)
        return losses.compare_contrasts(self._losses.contrasts, other._losses.contrasts)

    def _rows(self, outcome: own_step.Outcome) -> records.ChosenRows | None:
        step, samples = self._step, self._samples
        if step.rows is None or samples is None:
            return None
        unused, outside = self._fields.unused(step, samples, outcome), self._fields.outside(outcome.loss)
        found = records.ChosenRows(len(samples), step.rows.loader.shuffles, unused, outside, None, "")
        try:
            if len(samples) < 2 or outcome.gathers:
                raise rerun.CannotProbe("the ranks share their rows" if outcome.gathers else "a batch has one row")
            found.trials = rows.trials(step, samples, outcome)
        except Exception as error:
            found.unchecked = rerun.reason(error)
        return found


def _is_worth_a_slope(loss: Tensor, script: Script) -> bool:
    """A large model's own finite differences must do, unless the loss caches its gradients, and calls it again."""
    return (
        not graph.reaches_weights([loss])
        or sum(each.tensor.numel() for each in script.catalog.weights) <= _MOST_PARAMETERS_FOR_SLOPE
    )
