"""The token rows that every case trains on, and a model's loss on them."""

import random
from typing import Any

import torch
from cases import VOCABULARY, Json
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

IGNORE = -100


def make_rows(count: int, shortest: int, longest: int) -> list[Json]:
    """Rows that count upwards in steps, of uneven lengths and with uneven masked prompts."""
    draw = random.Random(count)
    rows = []
    for _ in range(count):
        start, stride, length = draw.randrange(VOCABULARY), draw.randint(1, 3), draw.randint(shortest, longest)
        ids = [(start + i * stride) % VOCABULARY for i in range(length)]
        prompt = draw.randint(1, length // 2)
        rows.append({"input_ids": ids, "labels": [IGNORE] * prompt + ids[prompt:]})
    return rows


ROWS = {"short": make_rows(21, 5, 32), "long": make_rows(7, 90, 128)}


def collate(rows: list[Json]) -> dict[str, Tensor]:
    def pad(key: str, filler: int) -> Tensor:
        return pad_sequence([torch.tensor(row[key]) for row in rows], batch_first=True, padding_value=filler)

    return {"input_ids": pad("input_ids", 0), "labels": pad("labels", IGNORE)}


def mean_loss(model: Any, rows: list[Json]) -> float:
    """The mean over all supervised tokens; the Trainer's own eval_loss weighs by rows."""
    batch = collate(rows)
    with torch.no_grad():
        logits = model.eval()(input_ids=batch["input_ids"])["logits"]
    return functional.cross_entropy(logits[:, :-1].mT.double(), batch["labels"][:, 1:]).item()
