"""A small PyTorch trainer with a bug that can be switched on.

With --mean-of-means it averages the mean losses of a step's micro-batches, as transformers' Trainer
once did. A token in a short micro-batch then counts for more than one in a long micro-batch.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils import clip_grad_norm_
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM

IGNORE = -100
Row = dict[str, list[int]]


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--batches", type=Path, required=True)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--micro-batch-size", type=int, required=True)
    parser.add_argument("--learning-rate", type=float, required=True)
    parser.add_argument("--mean-of-means", type=json.loads, default=False, metavar="true|false")
    return parser.parse_args()


def count_targets(rows: list[Row]) -> int:
    return sum(label != IGNORE for row in rows for label in row["labels"][1:])


def summed_loss(model: Any, rows: list[Row]) -> torch.Tensor:
    ids = pad_sequence([torch.tensor(row["input_ids"]) for row in rows], batch_first=True)
    labels = pad_sequence([torch.tensor(row["labels"]) for row in rows], batch_first=True, padding_value=IGNORE)
    return cross_entropy(model(ids).logits[:, :-1].mT, labels[:, 1:], reduction="sum")


def accumulate(model: Any, rows: list[Row], size: int, mean_of_means: bool) -> float:
    micro_batches = [rows[start : start + size] for start in range(0, len(rows), size)]
    total = 0.0
    for micro_batch in micro_batches:
        if mean_of_means:
            loss = summed_loss(model, micro_batch) / count_targets(micro_batch) / len(micro_batches)
        else:
            loss = summed_loss(model, micro_batch) / count_targets(rows)
        torch.autograd.backward(loss)
        total += loss.item()
    return total


def main() -> None:
    arguments = read_arguments()
    model: Any = AutoModelForCausalLM.from_pretrained(arguments.model)
    model.train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=arguments.learning_rate, weight_decay=0)
    with arguments.batches.open() as batches, arguments.log.open("w") as log:
        for step, line in enumerate(batches, start=1):
            loss = accumulate(model, json.loads(line)["rows"], arguments.micro_batch_size, arguments.mean_of_means)
            norm = clip_grad_norm_(model.parameters(), max_norm=1).item()
            optimizer.step()
            optimizer.zero_grad()
            print(json.dumps({"step": step, "loss": loss, "grad_norm": norm}), file=log, flush=True)


if __name__ == "__main__":
    main()
