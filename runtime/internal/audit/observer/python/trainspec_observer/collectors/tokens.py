"""Records each micro-batch of tokens, with the targets and weights that its gradient shows."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .. import graph, recording, records, request, rerun, tensors
from ..backward import Pass
from ..forward import Call, Forward, Output, ids_among_arguments
from ..precision import measuring
from ..script import Collector, Script
from ..tokens import reading
from ..tokens.heads import Head, HeadFinder, heads_to_try

_MOST_COMPILED_CALLS = 4096


class TokenReader(Collector):
    name = "tokens"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        # The calls whose logits torch.compile hid: the number of each one's pass, and the gradients of its outputs.
        self._compiled: list[tuple[int, Call, dict[int, Tensor]]] = []

    def call_begins(self, call: Call, inputs: list[Tensor]) -> None:
        self._heads = HeadFinder(call, self.script.forward)

    def module_returned(self, call: Call, module: nn.Module, outputs: list[Tensor]) -> None:
        self._heads.saw(module, outputs)

    def call_ended(self, call: Call, outputs: list[Tensor]) -> None:
        self._heads.mark(outputs)

    def pass_begins(self, current: Pass) -> None:
        self._tokens: list[reading.Tokens] = []
        self._upstream: dict[Call, dict[int, Tensor]] = {}
        self._retained = current.retained

    def graph_found(self, current: Pass, found: graph.Graph) -> None:
        for node, slot, head in heads_to_try(found):
            projection = (
                None if head.is_logits else reading.find_projection(head, self.catalog, self.script.has_untrained_calls)
            )
            if head.is_logits or projection:
                current.on_gradient(node, slot, self.attempt, self._read, head, projection)
        for node, slot, output in found.marked(Output):
            if (
                not request.EVERY
                and len(output.shape) <= 2
                and output.shape.numel() <= 1 << 20
                and _may_hide_tokens(output.call)
            ):
                current.on_gradient(node, slot, self.attempt, self._keep_upstream, output)

    def _read(self, head: Head, projection: reading.Projection | None, gradient: Tensor) -> Tensor | None:
        if is_split := tensors.is_distributed(head.values):  # as under loss_parallel
            head.values, gradient = reading.whole(head.values), reading.whole(gradient)
        earlier = next((each for each in self._tokens if each.lookup in head.lookups), None)
        if earlier is not None and (all(earlier.merit[:2]) or earlier.merit[0] and projection):
            return None
        with measuring():
            found = reading.read(head, projection, gradient, self.script.thermometer)
            if found is not None and earlier is not None and earlier.merit >= found.merit:
                found = None
            if found is not None:
                self.script.tell(Collector.logits_seen, found, functools.partial(reading.logits_at, head, projection))
        if not self._retained:
            head.values = head.values.new_empty(0)  # the logits may be the largest tensor of the step
        if found is None:
            return None
        self._tokens = [each for each in self._tokens if each is not earlier] + [found]
        return self.script.fault.reweigh(found, gradient) if found.merit[0] and not is_split else None

    def _keep_upstream(self, output: Output, gradient: Tensor) -> None:
        self._upstream.setdefault(output.call, {})[output.index] = gradient.clone()

    def pass_ended(self, current: Pass, record: records.Pass) -> None:
        record.tokens = [each.record(current.loss) for each in self._tokens]
        for each in self._tokens:
            self.script.tell(Collector.tokens_read, current.number, each, current.loss)
        if not self._tokens and len(self._compiled) < _MOST_COMPILED_CALLS:
            self._compiled += [(current.number, *each) for each in self._upstream.items()]

    def finish(self) -> None:
        for number, call, upstream in [] if self.catalog.is_sharded else self._compiled:
            forward, tokens = Forward(), None
            # If the model cannot be run again, the rules on tokens say that they saw none.
            with contextlib.suppress(Exception), rerun.on_this_rank():
                tokens, loss = self._read_uncompiled(call, upstream, forward)
            if tokens is None:
                return
            dtypes = sorted(map(tensors.dtype_name, forward.dtypes))
            recording.write(records.LateTokens(number, tokens.record(loss), dtypes))
            self.script.tell(Collector.tokens_read, number, tokens, loss)

    def _read_uncompiled(
        self, call: Call, upstream: dict[int, Tensor], forward: Forward
    ) -> tuple[reading.Tokens | None, Tensor]:
        """Makes a call again, and also gives the loss that its outputs' gradients stand for."""
        forward.call, heads = call, HeadFinder(call, forward)

        def listener(original: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
            output = original(module, *args, **kwargs)
            heads.saw(module, forward.saw(module, args, output))
            return output

        with torch.enable_grad(), self.script.listen(listener):
            outputs = tensors.within(rerun.run(call))
            heads.mark(outputs)
            loss = sum((outputs[i] * gradient).sum() for i, gradient in upstream.items())
        found = graph.walk([loss], keep_marks=False)
        return reading.read_from_loss(loss, found, self.catalog), tensors.local(loss)


def _may_hide_tokens(call: Call) -> bool:
    if call.looks_up_tokens or ids_among_arguments(call) is None:
        return False
    return any(isinstance(each, nn.Embedding) for each in call.module.modules())
