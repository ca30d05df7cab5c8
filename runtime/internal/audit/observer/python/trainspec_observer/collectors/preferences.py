"""Records which answers the script's own data and rewards prefer, and how the loss pushes a reward model's scores."""

from __future__ import annotations

import contextlib
import itertools
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from .. import graph, places, recording, records, request, tensors
from ..backward import Pass
from ..forward import Output, ids_among_arguments
from ..script import Collector, Script
from ..tokens import packs

_CHOSEN = re.compile(r"chosen|(?<!dis)preferred|winner|(?<!un)desirable")
_REJECTED = re.compile(r"rejected|dispreferred|loser|undesirable")
_REFERENCE = re.compile(r"(^|_)ref(erence)?(_|$)")
_NO_TOKENS = re.compile(r"mask|label|type|pos|len|ind|idx")
_MOST_ROWS, _MOST_REWARDS = 256, 4


class Preferences(Collector):
    name = "preferences"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._scored: list[records.ScoredRow] = []
        self._in_batches: list[records.Preference] = []
        self._pushes_down = False

    def graph_found(self, current: Pass, found: graph.Graph) -> None:
        for node, slot, output in found.marked(Output):
            ids = ids_among_arguments(output.call) if output.call.looks_up_tokens else None
            if ids is not None and output.shape in ((len(ids),), (len(ids), 1), (*ids.shape, 1)):
                current.on_gradient(node, slot, self.attempt, self._take_scores, ids, output)

    def _take_scores(self, ids: Tensor, output: Output, gradient: Tensor) -> None:
        real = packs.find(ids, output.call.named_tensors(), [], lambda each: each.reshape(ids.shape)).real
        rows = ids if real is None else [row[own] for row, own in zip(ids, real)]
        self._scored += map(records.ScoredRow, rows, -gradient.reshape(len(ids), -1).float().sum(1))

    def pass_ended(self, current: Pass, record: records.Pass) -> None:
        record.scored, record.rewards, self._scored = self._scored, [], []
        record.names_reference = False
        pushes_down = any(each.weight < 0 for each in record.scored)
        pushes_down |= any(bool((each.weights < 0).any()) for each in record.tokens or [])  # type: ignore[attr-defined,operator]
        self._pushes_down |= pushes_down
        if pushes_down:
            scopes = [
                dict(frame.f_locals)
                for frame, _ in traceback.walk_stack(sys._getframe(1))
                if places.is_training_code(frame.f_code.co_filename)
            ]
            record.rewards = [each for scope in scopes for each in _rewards(scope)][:_MOST_REWARDS]
            names = (name for scope in scopes for name, value in scope.items() if type(value) is Tensor)
            record.names_reference = any(map(_REFERENCE.search, names))
        if pushes_down and len(self._in_batches) < 2 * _MOST_ROWS:
            # A batch's own fields count for more than the names of variables, which may be the very mistake.
            batches = [each for scope in scopes for each in scope.values() if issubclass(type(each), Mapping)]
            in_fields = [each for batch in batches if len(batch) < 64 for each in self._answers(batch)]
            self._in_batches += in_fields or [each for scope in scopes for each in self._answers(scope, texts=False)]

    def finish(self) -> None:
        answers: list[records.Preference] = []
        # Loading a row may draw random numbers, which would change a real run.
        for lap in self.script.laps.epochs[:1] if self._pushes_down and not request.EVERY else []:
            batches = (each if isinstance(each, list) else [each] for each in lap.indices[: lap.given])
            with contextlib.suppress(Exception):  # the batches' fields are left
                # A Trainer hides from its loader the columns that its model does not take, such as the texts.
                whole = (vars(each).get("train_dataset") for each in self.catalog.found("Trainer"))
                dataset = next(
                    (each for each in whole if each is not None and len(each) == len(lap.dataset)), lap.dataset
                )
                for index in itertools.islice(itertools.chain.from_iterable(batches), _MOST_ROWS):
                    if not isinstance(row := dataset[index], Mapping):
                        break
                    answers += self._answers(row)
        recording.write(records.Preferences(answers or self._in_batches))

    def _answers(self, fields: Mapping[Any, Any], texts: bool = True) -> Iterator[records.Preference]:
        named = {str(name).lower(): value for name, value in fields.items() if not _NO_TOKENS.search(str(name))}
        prompts = next(
            (rows for name in named if name.startswith("prompt") and (rows := self._rows(named[name], False))), []
        )
        label = fields.get("label")
        labels = label.flatten().tolist() if isinstance(label, Tensor) else label if type(label) is list else [label]
        for name, value in named.items():
            verdicts: list[Any] = (
                [bool(_CHOSEN.search(name))] * _MOST_ROWS if _CHOSEN.search(name) or _REJECTED.search(name) else []
            )
            # KTO's data has no pairs, but a completion and a label that is true or false.
            if name.startswith("completion") and all(type(each) is bool for each in labels):
                verdicts = labels
            for ids, is_chosen in zip(self._rows(value, texts) if verdicts else [], verdicts):
                # A batch's prompts may be padded, and so may not lie next to their answers.
                was_text = not self._rows(value, texts=False)
                is_apart = len(prompts) == 1 and not was_text and ids[: len(prompts[0])] != prompts[0]
                prompt = prompts[0] if is_apart else []
                yield records.Preference(prompt + ids, is_chosen, was_text)

    def _rows(self, value: Any, texts: bool) -> list[list[int]]:
        if isinstance(value, Tensor):
            return (
                torch.atleast_2d(value)[:_MOST_ROWS].tolist() if tensors.is_integer(value) and value.dim() < 3 else []
            )
        if type(value) is list and value:
            if type(value[0]) is int:
                return [value]
            # The answer is a conversation's last message.
            parts = [value[-1].get("content")] if type(value[0]) is dict else value[:_MOST_ROWS]
            return [row for each in parts for row in self._rows(each, texts)]
        tokenizer = next((each for each in self.catalog.tokenizers() if hasattr(each, "chat_template")), None)
        if texts and type(value) is str and tokenizer is not None:
            return [tokenizer.encode(value, add_special_tokens=False)]
        return []


def _rewards(scope: dict[str, Any]) -> Iterator[list[float]]:
    for name, value in scope.items():
        if "reward" in name.lower():
            values = value.flatten()[: 1 << 14].tolist() if type(value) is Tensor else value
            if type(values) is list and 1 < len(values) < 1 << 14 and all(type(x) in (int, float) for x in values):
                yield list(map(float, values))
