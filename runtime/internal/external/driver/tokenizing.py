"""Tokenises trainspec's samples again, as a Python pipeline would, and compares the two."""

import json
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
from typing import Any

from batches import IGNORE, join
from request import Json, Row, TextRows, Tokenization
from transformers import AutoTokenizer

# Stanford Alpaca's prompts.
ALPACA = (
    "Below is an instruction that describes a task. "
    "Write a response that appropriately completes the request.\n\n### Instruction:\n{instruction}\n\n### Response:\n"
)
ALPACA_WITH_INPUT = (
    "Below is an instruction that describes a task, paired with an input that provides further context. "
    "Write a response that appropriately completes the request.\n\n"
    "### Instruction:\n{instruction}\n\n### Input:\n{input}\n\n### Response:\n"
)
SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}

# A token's id, and whether it is supervised.
Token = tuple[int, bool]


@dataclass
class Formatter:
    """Turns the rows of one dataset into tokens."""

    tokenizer: Any
    dataset: TextRows

    def encode(self, row: Json) -> list[Token]:
        return {"text": self.text, "alpaca": self.alpaca, "chat": self.chat}[self.dataset["format"]](row)

    def text(self, row: Json) -> list[Token]:
        return self.completion(self.tokenizer.encode(row["text"]))

    def alpaca(self, row: Json) -> list[Token]:
        prompt = self.tokenizer.encode((ALPACA_WITH_INPUT if row.get("input") else ALPACA).format_map(row))
        return [(token, False) for token in prompt] + self.completion(
            self.tokenizer.encode(row["output"], add_special_tokens=False)
        )

    def completion(self, ids: list[int]) -> list[Token]:
        eos = self.tokenizer.eos_token_id
        ending = [eos] if self.dataset["append_eos"] and ids and ids[-1] != eos else []
        return [(token, True) for token in ids + ending]

    def chat(self, row: Json) -> list[Token]:
        """Supervises what each assistant turn adds to the generation prompt before it, less trailing blanks."""
        messages = [read_message(turn) for turn in row.get("messages") or row["conversations"]]
        spans = [
            (len(self.render(messages[:i], prompt=True)), len(self.render(messages[: i + 1]).rstrip()))
            for i, message in enumerate(messages)
            if i > 0 and message["role"] == "assistant"
        ]
        encoding = self.tokenizer(self.render(messages), add_special_tokens=False, return_offsets_mapping=True)
        return [
            (token, any(start < last and end > first for first, last in spans))
            for token, (start, end) in zip(encoding["input_ids"], encoding["offset_mapping"], strict=True)
        ]

    def render(self, messages: list[Json], prompt: bool = False) -> str:
        template = self.dataset["chat_template"] or None
        return str(
            self.tokenizer.apply_chat_template(
                messages, chat_template=template, tokenize=False, add_generation_prompt=prompt
            )
        )


def read_message(turn: Json) -> Json:
    role, content = (turn["role"], turn["content"]) if turn.get("role") else (turn["from"], turn["value"])
    return {"role": SHAREGPT_ROLES.get(role.lower(), role.lower()), "content": content}


@dataclass
class Retokenizer:
    """Replaces samples with Python's own, and keeps account of those that differ."""

    job: Json
    request: Tokenization
    differences: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        source, revision = self.request["source"], self.request["revision"] or None
        self.tokenizer: Any = AutoTokenizer.from_pretrained(source, revision=revision, trust_remote_code=False)

    def replace(self, steps: list[list[Row]], dataset: TextRows | None, name: str) -> list[list[Row]]:
        if dataset is None:
            return steps
        with open(dataset["path"], encoding="utf-8") as file:
            lines = file.readlines()
        formatter = Formatter(self.tokenizer, dataset)

        def again(ours: Row) -> Row:
            [index] = ours["samples"]
            theirs = self.as_sample(formatter.encode(json.loads(lines[index])), index)
            if theirs != ours:
                self.differences[f"{name} row {index + 1}"] = self.describe(ours, theirs)
            return theirs

        return [[join([again(sample) for sample in split(row)]) for row in rows] for rows in steps]

    def as_sample(self, tokens: list[Token], index: int) -> Row:
        tokens = tokens[: self.job["sequence_len"]]
        labels = [
            token if i > 0 and (supervised or self.job["train_on_inputs"]) else IGNORE
            for i, (token, supervised) in enumerate(tokens)
        ]
        return Row(
            input_ids=[token for token, _ in tokens],
            labels=labels,
            position_ids=list(range(len(tokens))),
            samples=[index],
        )

    def describe(self, ours: Row, theirs: Row) -> str:
        pairs = zip_longest(*(zip(row["input_ids"], row["labels"], strict=True) for row in (ours, theirs)))
        position, (our, their) = next((i, pair) for i, pair in enumerate(pairs) if pair[0] != pair[1])
        return f"token {position + 1} is {self.show(our)} in trainspec and {self.show(their)} in Python"

    def show(self, token: tuple[int, int] | None) -> str:
        if token is None:
            return "past the end"
        role = "masked" if token[1] == IGNORE else "supervised"
        return f"{json.dumps(self.tokenizer.decode([token[0]]))} (id {token[0]}, {role})"

    def finding(self) -> str:
        if not self.differences:
            return ""
        place, difference = next(iter(self.differences.items()))
        count = len(self.differences)
        return f"token ids or masks differ in {count} of the rows that were used; first in {place}, where {difference}"


def split(row: Row) -> list[Row]:
    """The samples of a pack."""
    bounds = [i for i, position in enumerate(row["position_ids"]) if position == 0] + [len(row["position_ids"])]
    return [
        Row(
            input_ids=row["input_ids"][start:end],
            labels=row["labels"][start:end],
            position_ids=row["position_ids"][start:end],
            samples=[index],
        )
        for index, (start, end) in zip(row["samples"], pairwise(bounds), strict=True)
    ]
