"""Keeps what is needed to question the model, and does so once the script has no more use for it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from . import compiled, gradients, leaks, recording, reference, replay, request, tensors
from .backward import Pass, measuring, read_from_loss
from .catalog import Catalog, Weight
from .forward import Call, Forward, ids_among_arguments
from .functions import Functions
from .recording import Record
from .repeat import MicroBatch
from .tokens import Tokens

_MOST_CALLS = 16
_MOST_COMPILED_PASSES = 4096


class Probes:
    def __init__(self, catalog: Catalog, forward: Forward) -> None:
        self.catalog, self.forward = catalog, forward
        self.end_token: int | None = None
        # While this is set, it takes every module's call.
        self.listener: leaks.Listener | None = None
        self._functions = Functions()
        # The latest call of each module, micro-batch of tokens, and micro-batch that holds a pack.
        self._calls: dict[int, Call] = {}
        self._tokens: Tokens | None = None
        self._packed: Tokens | None = None
        self._compiled: list[tuple[int, Call, dict[int, Tensor]]] = []
        # By the number of its pass, each micro-batch of the step under way, and of the one before.
        self._this_step: dict[int, list[MicroBatch]] = {}
        self._last_step: dict[int, list[MicroBatch]] = {}
        self._reached: set[Weight] = set()
        self._asked_by_gradient = False

    @contextlib.contextmanager
    def listen(self, listener: leaks.Listener) -> Iterator[None]:
        self.listener = listener
        try:
            yield
        finally:
            self.listener = None

    def is_sharded(self) -> bool:
        return any(tensors.is_distributed(each.tensor) for each in self.catalog.weights)

    def may_take_tokens(self, current: Pass) -> bool:
        return any(ids_among_arguments(call) is not None for call in current.calls)

    def after_pass(self, current: Pass, number: int) -> None:
        self._reached.update(current.reached)
        if request.PROBES:
            self._functions.meet(current.functions)
        for call in current.calls:
            if len(self._calls) < _MOST_CALLS or id(call.module) in self._calls:
                self._calls[id(call.module)] = call
        for tokens in current.tokens:
            self._keep(tokens)
        if request.REPLAY_FAMILIES and len(self._this_step) < _MOST_CALLS:
            self._this_step[number] = [MicroBatch(each, current.loss) for each in current.tokens if each.in_one_call]
        for call, upstream in {} if current.tokens else current.upstream.items():
            has_table = any(isinstance(each, nn.Embedding) for each in call.module.modules())
            if has_table and ids_among_arguments(call) is not None and len(self._compiled) < _MOST_COMPILED_PASSES:
                self._compiled.append((number, call, upstream))

    def after_step(self, skipped: bool) -> None:
        if self._this_step and not skipped:
            self._last_step = self._this_step
        self._this_step = {}

    def _keep(self, tokens: Tokens) -> None:
        if self._tokens is None or tokens.supervised.any():
            self._tokens = tokens
        is_better = self._packed is None or tokens.layout.marked_by or not self._packed.layout.marked_by
        if is_better and leaks.about_neighbours(tokens, self.end_token) is not None:
            self._packed = tokens

    def before_pass(self, current: Pass, steps_taken: int) -> None:
        """Where no one call makes the logits, the script's own graph must answer, while it exists."""
        if not request.PROBES or self._tokens is None or self._tokens.in_one_call or self._asked_by_gradient:
            return
        if steps_taken == 0 and request.STOP_AFTER != 1:
            return  # a layer that starts at zero would hide a leak
        self._asked_by_gradient = True
        try:
            if self.is_sharded() or self.catalog.engine:
                raise replay.CannotProbe(
                    "no one module takes the ids and gives the logits, and the weights are sharded"
                )
            tokens = read_from_loss(current.roots[0], current.graph, self.catalog, current.lookups)
            if tokens is None:
                raise replay.CannotProbe("no one module takes the ids and gives the logits")
            for kind, question in self._questions(tokens, tokens):
                recording.write(kind, leaks.by_gradient(tokens, question, current.graph, self.catalog))
        except Exception as error:
            self._cannot(("future", "neighbours"), error)

    def _questions(self, latest: Tokens, packed: Tokens | None) -> list[tuple[str, leaks.Question]]:
        about_packs = leaks.about_neighbours(packed, self.end_token) if packed else None
        questions = [("future", leaks.about_the_future(latest)), ("neighbours", about_packs)]
        return [(kind, question) for kind, question in questions if question is not None]

    def _cannot(self, kinds: tuple[str, ...], error: Exception) -> None:
        for kind in kinds:
            recording.write(kind, {"unchecked": replay.reason(error)})

    def run(self, name_tokens: Callable[..., None]) -> None:
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        self._question(name_tokens, distributed)
        if request.REPLAY_FAMILIES and self.catalog.rank == 0:
            step = [each for micro_batches in self._last_step.values() for each in micro_batches]
            record = reference.prepare(step, self.catalog, self.listen, alone=not distributed)
            recording.write("replay", record | {"pass": min(self._last_step, default=0)})

    def _question(self, name_tokens: Callable[..., None], distributed: bool) -> None:
        in_step = self.is_sharded() and distributed
        alone = replay.Alone() if distributed and not in_step else contextlib.nullcontext()
        with replay.without_compiler(), alone:
            if not self.is_sharded():
                self._read_compiled_tokens(name_tokens)
            is_first_rank = not distributed or torch.distributed.get_rank() == 0
            if not request.PROBES or not (in_step or is_first_rank):
                return
            gathers = self.catalog.engine == "FSDP1" or any(each.is_hollow for each in self.catalog.weights)
            if gathers or self.is_sharded() and not in_step:
                self._cannot(("future", "neighbours"), replay.CannotProbe("the sharded model cannot be run again"))
            elif self._tokens is not None and self._tokens.in_one_call:
                self._ask(self._tokens, in_step)
            self._check_gradients(whole_models=not self.is_sharded() and not self.catalog.engine)

    def _read_compiled_tokens(self, name_tokens: Callable[..., None]) -> None:
        for number, call, upstream in self._compiled:
            try:
                found = compiled.read_tokens(call, upstream, self.catalog, self.listen)
            except Exception:  # the rules on tokens then say that they saw none
                return
            if found is None:
                return
            tokens, loss, dtypes = found
            names = sorted(map(tensors.dtype_name, dtypes))
            recording.write("late_tokens", {"pass": number, "tokens": tokens.record(loss), "dtypes": names})
            name_tokens(tokens.ids, tokens.fit.targets)
            self._keep(tokens)
            if number in self._last_step:
                self._last_step[number].append(MicroBatch(tokens, loss.detach()))

    def _ask(self, latest: Tokens, in_step: bool) -> None:
        """Ranks that share a sharded model must all run it equally often, whatever their rows."""
        latest = self._packed if self._packed and leaks.about_the_future(self._packed) else latest
        questions = dict(self._questions(latest, latest))
        idle = leaks.Question(0, 0, 0, [0])
        prober = leaks.Prober(latest, self.catalog, self.listen, whole_batch=in_step)
        for kind in ("future", "neighbours"):
            try:
                if kind in questions:
                    recording.write(kind, prober.answer(questions[kind], list(questions.values())))
                elif in_step:
                    prober.answer(idle, [])
            except Exception as error:
                self._cannot((kind,), error)

    def _check_gradients(self, whole_models: bool) -> None:
        calls = list(self._calls.values())
        checks: list[Any] = [gradients.check(call, self.catalog) for call in calls] if whole_models else []
        with measuring():
            checks += self._functions.check() if not self.is_sharded() else self._alone(self._functions.check)
        starved = [each for each in self.catalog.weights if each.tensor.requires_grad and each not in self._reached]
        called = [each for each in starved if id(each.owner) in self.forward.called or self._compiled]
        matters = gradients.influence(called, calls) if whole_models else {}
        recording.write(
            "gradients",
            {
                "checks": [each for each in checks if each],
                "starved": [
                    {
                        "weight": each.number,
                        "called": id(each.owner) in self.forward.called,
                        "matters": matters.get(each),
                    }
                    for each in starved
                ],
            },
        )

    def _alone(self, check: Callable[[], list[Record]]) -> list[Record]:
        with replay.Alone():
            return check()
