"""Records what each trained token scored, beside what the calls without gradients made of it."""

from __future__ import annotations

import collections
import contextlib
import functools
import weakref
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

from .. import graph, records, rerun, stopping, versions
from ..backward import Pass
from ..forward import Call, Output
from ..precision import measuring
from ..script import Collector, Script
from ..step import Step
from ..tokens.heads import Head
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
        # A call with gradients may yet be detached, so its scores are kept until a pass reaches it.
        self._unreached: weakref.WeakKeyDictionary[Call, scoring.Scoring] = weakref.WeakKeyDictionary()
        # By a module's id, how many such calls it has had, and whether a pass has reached them all.
        self._count_unreached: collections.Counter[int] = collections.Counter()
        self._is_only_trained: dict[int, bool] = {}
        self._noisy: weakref.WeakSet[Call] = weakref.WeakSet()
        self._sampling: Sampling | None = None
        self._continued: Tensor | None = None
        self._watching_draws = contextlib.ExitStack()
        self._tokens_scored = self._passes_with_tokens = 0
        self._has_matched = False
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
        if self._call is not None and not self._is_trained_again(call):
            self.script.forward.routine.follow_whole()

    def _is_trained_again(self, call: Call) -> bool:
        return call.chunk is not None or self._is_only_trained.get(id(call.module), False)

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
        if self._call is not None and outputs[0].requires_grad and self._is_trained_again(call):
            self._call = None
        elif self._call is not None:
            self._call.saw(module, outputs)

    def call_ended(self, call: Call, outputs: list[Tensor]) -> None:
        if not any(each.requires_grad for each in outputs):
            with measuring():
                return self.call_without_gradients_ended(call.module, outputs)
        if self.script.uses_untrained_calls and call.random_states != rerun.random_states():
            self._noisy.add(call)
        untrained, self._call = self._call, None
        if untrained is not None:
            with measuring():
                if scores := self._score(untrained, untrained.logits(outputs)):
                    self._unreached[call] = scores
                    self._count_unreached[id(call.module)] += 1

    def call_without_gradients_ended(self, module: nn.Module, output: Any) -> None:
        call, self._call, self.script.on_inner_call = self._call, None, None
        if (ids := self._continued if call is None else call.ids) is None:
            return
        logits = calls.logits_in(output, module, ids) if call is None else call.logits(output)
        if call is not None:
            self._score(call, logits)
            self._sampling = None if logits is None else Sampling(call)
        if self._sampling is not None and logits is not None:
            self._sampling.predicted(logits)
            for home in (torch, Tensor):
                watched = functools.partial(self._draw, home.multinomial)
                self._watching_draws.enter_context(mock.patch.object(home, "multinomial", _as_function(watched)))

    def _score(self, call: calls.Untrained, logits: Tensor | None) -> scoring.Scoring | None:
        call.end()
        has_scores = call.hidden is not None if logits is None else logits.shape[1] > 1
        if not has_scores or self._tokens_scored >= _MOST_TOKENS_BETWEEN_PASSES:
            call.hidden = None
            return None
        self._tokens_scored += call.ids.numel()
        self._history.add_scoring(scores := scoring.Scoring(call, logits, self.script.thermometer.latest))
        return scores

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
        self._forget_trained(current.graph)
        self._cancels = graph.subtracts_from_itself(current.graph)
        self.script.thermometer.hint, self.script.has_untrained_calls = self._history.temperature, bool(self._history)

    def _forget_trained(self, found: graph.Graph) -> None:
        reached = {output.call for _, _, output in found.marked(Output)}
        # A loss may be taken from an inner module's output, or from a hidden state that is detached and joined again.
        reached.update(lookup.call for _, _, head in found.marked(Head) for lookup in head.lookups)
        for call in reached.intersection(self._unreached):
            self._history.remove_scoring(self._unreached.pop(call))
            self._count_unreached[id(call.module)] -= 1
        self._is_only_trained |= {id(call.module): not self._count_unreached[id(call.module)] for call in reached}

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
        self._policies[tokens] = records.Policy(log_probs, logits, False, sampler, scorers, weighed, len(fresh))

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
        for policy in self._policies.values():
            policy.draws_noise = any(call in self._noisy for call in current.calls)
        for tokens, recorded in zip(self._read, record.tokens or []):
            recorded.policy = self._policies.get(tokens)
        self._passes_with_tokens += bool(self._read)
        record.cancels, self._policies, self._read = self._cancels, {}, []
        self._tokens_scored = 0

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
