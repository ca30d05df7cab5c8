"""Records what each trained token scored, beside what the calls without gradients made of it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

from .. import graph, records, rerun, stopping, versions
from ..backward import Pass
from ..forward import Call
from ..precision import measuring
from ..script import Collector, Script
from ..step import Step
from ..tokens.reading import Tokens
from . import alternatives, calls, keys, scoring
from .history import History
from .sampling import Sampling

# An evaluation's calls look the same as a reference's, and there may be thousands.
_MOST_TOKENS_BETWEEN_PASSES = 1 << 18
_MOST_TRIED_AT_ONCE, _MOST_TRIED = 384, 4096


class Rollouts(Collector):
    name = "rollouts"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._history = History(script.catalog)
        self._call: calls.Untrained | None = None
        # The modules whose outputs have had a gradient.
        self._trained: set[int] = set()
        self._sampling: Sampling | None = None
        self._continued: Tensor | None = None
        self._watching_draws = contextlib.ExitStack()
        self._tokens_scored = self._passes_with_tokens = 0
        self._has_matched = self._draws_noise = False
        self._tried: set[int] = set()
        self._count_tried = 0
        self._policies: dict[Tokens, records.Policy] = {}
        self._read: list[Tokens] = []

    @property
    def _steps(self) -> int:
        return sum(self.script.steps.values())

    def call_without_gradients(self, module: nn.Module, args: Any, kwargs: Any) -> None:
        self._begin(module, args, kwargs)
        if self._call is not None:
            self.script.on_inner_call = functools.partial(self.attempt, self._call.saw)

    def call_begins(self, call: Call, inputs: list[Tensor]) -> None:
        """A frozen reference needs no no_grad."""
        self._end_sampling()
        call.random_states = call.random_states or rerun.random_states()
        self._begin(call.module, call.args, call.kwargs)

    def _begin(self, module: nn.Module, args: Any, kwargs: Any) -> None:
        self._watching_draws.close()
        self._call = self._continued = None
        if not self.script.uses_untrained_calls or (ids := calls.ids_of(module, args, kwargs)) is None:
            return
        if self._sampling is not None and self._sampling.goes_on_with(module, ids):
            self._continued = ids
        else:
            self._end_sampling()
            self._call = calls.Untrained(module, ids, args, kwargs, self._steps)

    def module_returned(self, call: Call, module: nn.Module, outputs: list[Tensor]) -> None:
        if self._call is not None and outputs[0].requires_grad and id(call.module) in self._trained:
            self._call = None  # it is trained again
        elif self._call is not None:
            self._call.saw(module, outputs)

    def call_ended(self, call: Call, outputs: list[Tensor]) -> None:
        if any(each.requires_grad for each in outputs):
            self._trained.add(id(call.module))
            self._call = None
            if self.script.uses_untrained_calls and not self._draws_noise:
                self._draws_noise = call.random_states != rerun.random_states()
        else:
            with measuring():
                self.call_without_gradients_ended(call.module, outputs)

    def call_without_gradients_ended(self, module: nn.Module, output: Any) -> None:
        call, self._call, self.script.on_inner_call = self._call, None, None
        if (ids := self._continued if call is None else call.ids) is None:
            return
        logits = calls.logits_in(output, module, ids) if call is None else call.logits(output)
        if call is not None:
            call.saw(module, None)
            call.end()
            has_scores = call.hidden is not None if logits is None else logits.shape[1] > 1
            if has_scores and self._tokens_scored < _MOST_TOKENS_BETWEEN_PASSES:
                self._tokens_scored += ids.numel()
                self._history.add_scoring(scoring.Scoring(call, logits, self.script.thermometer.latest))
            else:
                call.hidden = None
            self._sampling = None if logits is None else Sampling(call)
        if self._sampling is not None and logits is not None:
            self._sampling.predicted(logits)
            for home in (torch, Tensor):
                watched = functools.partial(self._draw, home.multinomial)
                self._watching_draws.enter_context(mock.patch.object(home, "multinomial", _as_function(watched)))

    def _draw(self, original: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        drawn = original(*args, **kwargs)
        if not versions.is_compiling() and self._sampling is not None and args:
            with stopping.our_own_work(), measuring():
                self.attempt(self._sampling.drew, args[0], drawn)
        return drawn

    def _end_sampling(self) -> None:
        self._watching_draws.close()
        sampling, self._sampling = self._sampling, None
        if sampling is not None:
            with measuring():
                self._history.add_sampling(sampling)

    def before_pass(self, current: Pass) -> None:
        self._end_sampling()
        self._cancels = graph.subtracts_from_itself(current.graph)
        self.script.thermometer.hint, self.script.has_untrained_calls = self._history.temperature, bool(self._history)

    def logits_seen(self, tokens: Tokens, logits_at: Callable[[Tensor], Tensor]) -> None:
        if tokens.time_first or tokens.lookup.ids.dim() != 2 or not self._history and _weighs_alike(tokens):
            return
        following, trained = keys.following_in(tokens.ids), tokens.supervised.flatten().cpu()
        following[:, -1] = tokens.as_rows(tokens.fit.targets)[:, -1]
        found = keys.of_next_tokens(tokens.ids, following, tokens.layout).flatten().cpu()
        temperature, following = tokens.fit.temperature, following.flatten().cpu()
        sampler = self._history.sampler(found, self._steps)
        scorers = self._history.scorers(found * trained, self._steps, temperature)
        has_matched = sampler is not None or bool(scorers)
        self._has_matched |= has_matched
        if not has_matched and (_weighs_alike(tokens) or self._count_tried >= _MOST_TRIED):
            return
        logits, log_probs = torch.full((2, len(found)), torch.nan, dtype=torch.float32, device="cpu")
        if len(places := trained.nonzero()[:, 0]):
            own = scoring.score(logits_at, places, following[places], tokens.fit.vocabulary, temperature)
            logits[places], log_probs[places] = own[0] / temperature, own[1]
        fresh = [] if sampler is not None and self._history.temperature else self._untried(found, places)
        weighed = (
            alternatives.weigh(logits_at(torch.tensor(fresh)).float(), following[fresh], temperature) if fresh else []
        )
        self._policies[tokens] = records.Policy(
            log_probs, logits, self._draws_noise, sampler, scorers, weighed, len(fresh)
        )

    def _untried(self, found: Tensor, places: Tensor) -> list[int]:
        """A batch that is used again is no new evidence."""
        fresh = [p for p, key in zip(places.tolist(), found[places].tolist()) if key and key not in self._tried]
        fresh = fresh[:_MOST_TRIED_AT_ONCE] if self._count_tried < _MOST_TRIED else []
        self._count_tried += len(fresh)
        self._tried.update(found[places].tolist() if fresh else [])
        return fresh

    def tokens_read(self, pass_number: int, tokens: Tokens, loss: Tensor | None) -> None:
        self._read.append(tokens)

    def pass_ended(self, current: Pass, record: records.Pass) -> None:
        for tokens, recorded in zip(self._read, record.tokens or []):
            recorded.policy = self._policies.get(tokens)
        self._passes_with_tokens += bool(self._read)
        record.cancels, self._policies, self._read = self._cancels, {}, []
        self._tokens_scored, self._draws_noise = 0, False

    def step_ended(self, step: Step, record: records.Update) -> None:
        # If a whole step has had no use for such calls, they are an evaluation's.
        if self._passes_with_tokens and not self._has_matched and not step.skipped and not self.script.is_later:
            self.script.uses_untrained_calls = False

    def finish(self) -> None:
        self._end_sampling()


def _as_function(call: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Unlike a partial, it becomes a method when a class holds it."""
    return lambda *args, **kwargs: call(*args, **kwargs)


def _weighs_alike(tokens: Tokens) -> bool:
    """Whether several rows' tokens all have one positive weight, as under a plain cross entropy."""
    weights = tokens.fit.weights[tokens.supervised.flatten() & ~tokens.fit.weights.isnan()]
    has_rows = tokens.supervised.any(1).sum() > 1 or tokens.layout.starts is not None
    return not len(weights) or bool(has_rows and weights.min() > 0.8 * weights.max() > 0)
