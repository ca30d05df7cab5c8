"""Record what Python's datasets, pyarrow, transformers and TRL make of the data tests' inputs.

python scripts/record_datasets.py
"""

import gzip
import json
import random
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import trl
import yaml
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

TESTDATA = Path(__file__).parent.parent / "runtime/internal/dataset/data/testdata"
FILES_TESTDATA = TESTDATA.parent.parent / "files/testdata"
SOURCE_TESTDATA = TESTDATA.parent.parent / "source/testdata"
JINJA_TESTDATA = TESTDATA.parent.parent / "jinja/testdata"
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

SLICES = [
    "train", "train[:]", "train[:3]", "train[2:]", "train[-4:]", "train[:-2]", "train[3:1_000]", "train[-999:2]",
    "train[:10%]", "train[:50%]", "train[25%:75%]", "train[30:70%]", "train[-30%:]", "train[:-10%]", "train[90%:100%]",
    "train[:2]+train[-2:]", "train[50%:]+train[:1]",
]  # fmt: skip

LAYOUTS = [
    [
        "data/train-00000-of-00002-a09b74b3.jsonl",
        "data/train-00001-of-00002-5c1d22e0.jsonl",
        "data/test-00000-of-00001.jsonl",
    ],
    ["data/train_sft-00000-of-00001.jsonl", "data/test_sft-00000-of-00001.jsonl", "extra.jsonl"],
    ["train.jsonl", "dev.jsonl", "my_test_file.jsonl", "notes.jsonl"],
    ["train/a.jsonl", "train/b.jsonl", "eval/a.jsonl", "other/c.jsonl"],
    ["training1.jsonl", "training2.jsonl", "val.jsonl", "contest.jsonl"],
    ["rows.jsonl", "more/rows.jsonl", ".hidden/rows.jsonl", "__cache__/rows.jsonl", "dataset_infos.json"],
]


def conversation(*texts: str, system: str = "") -> list[dict[str, str]]:
    turns = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
    return [{"role": "system", "content": system}, *turns] if system else turns


CONVERSATIONS = [
    conversation("Name a river.", "The Tana."),
    conversation("Say yes", "yes", "yes", "assistant", system=" Be terse. "),
    conversation("  Où est le café ?\n", "\n  Là-bas 🙂 \u00a0\n", "{{ 1 }} <b>&", ""),
    conversation("2 + 2?", "<think>\nAdd.\n</think>\n\n4", "3 + 3?", "<think>\nAgain.\n</think>\n\n6"),
]


QUESTION, YES, NO = conversation("Is it?"), conversation("", "It is.")[1:], conversation("", "It is not.")[1:]
COMPLETIONS: list[dict[str, Any]] = [
    {"prompt": "The sky is", "completion": " blue."},
    {"prompt": "The sky is ", "completion": "blue.<|im_end|>"},
    {"prompt": QUESTION, "completion": YES},
    {"prompt": "The sky is bl", "chosen": "ue.", "rejected": " green."},
    {"chosen": "Où? The sky is blue.", "rejected": "Où? The sky is green."},
    {"prompt": QUESTION, "chosen": YES, "rejected": NO},
    {"chosen": QUESTION + NO + QUESTION + YES, "rejected": QUESTION + NO + QUESTION + NO},
]


def config(name: str, **paths: str) -> dict[str, Any]:
    return {"config_name": name, "data_files": [{"split": split, "path": path} for split, path in paths.items()]}


def shards(pattern: str, count: int) -> list[str]:
    return [pattern.format(f"{i:05}-of-{count:05}") for i in range(count)]


# The first three are laid out as GSM8K, C4 and UltraChat are.
CARDS: list[tuple[list[dict[str, Any]], list[str]]] = [
    (
        [config(name, train=f"{name}/train-*", test=f"{name}/test-*") for name in ["main", "socratic"]],
        [f"{name}/{split}-00000-of-00001.jsonl" for name in ["main", "socratic"] for split in ["train", "test"]],
    ),
    (
        [
            config("en", train="en/c4-train.*.json.gz", validation="en/c4-validation.*.json.gz"),
            config("en.noblocklist", train="en.noblocklist/c4-train.*.json.gz"),
            config("af", train="multilingual/c4-af.*.json.gz", validation="multilingual/c4-af-validation.*.json.gz"),
        ],
        [
            *shards("en/c4-train.{}.json.gz", 2),
            *shards("en/c4-validation.{}.json.gz", 1),
            *shards("en.noblocklist/c4-train.{}.json.gz", 1),
            *shards("multilingual/c4-af.tfrecord-{}.json.gz", 2),
            *shards("multilingual/c4-af-validation.tfrecord-{}.json.gz", 1),
            *shards("multilingual/c4-am.tfrecord-{}.json.gz", 1),
        ],
    ),
    (
        [config("default", **{split: f"data/{split}-*" for split in ["train_sft", "test_sft", "train_gen"]})],
        [
            *shards("data/train_sft-{}-a3ec.jsonl", 2),
            *shards("data/test_sft-{}-f7df.jsonl", 1),
            *shards("data/train_gen-{}-a6c9.jsonl", 2),
        ],
    ),
    (
        [
            config("first", train="part_a.jsonl", test="holdout.jsonl") | {"default": True},
            {"config_name": "listed", "data_files": ["part_a.jsonl", "**/deep/*.jsonl"]},
            {"config_name": "folder", "data_dir": "more"},
            {"config_name": "both", "data_dir": "more", "data_files": "test.jsonl"},
        ],
        ["part_a.jsonl", "holdout.jsonl", "more/train.jsonl", "more/test.jsonl", "x/y/deep/z.jsonl"],
    ),
]


def load(folder: Path, split: str | None = None) -> Any:
    return datasets.load_dataset(str(folder), split=split, cache_dir=str(folder.parent / "cache"))


def write_rows(path: Path, values: list[Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    text = "".join(json.dumps({"value": value}) + "\n" for value in values).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)


def record_slices(scratch: Path) -> list[dict[str, Any]]:
    cases = []
    for total in [7, 15, 25]:  # 10% and 50% of these round ties both ways
        folder = scratch / f"rows{total}"
        write_rows(folder / "train.jsonl", list(range(total)))
        cases += [{"total": total, "split": s, "rows": list(load(folder, s)["value"])} for s in SLICES]
    return cases


def record_layouts(scratch: Path) -> list[dict[str, Any]]:
    cases = []
    for i, files in enumerate(LAYOUTS):
        folder = scratch / f"layout{i}"
        for name in files:
            write_rows(folder / name, [name])
        (folder / "dataset_infos.json").write_text("{}")
        cases.append({"files": files, "splits": {split: list(rows["value"]) for split, rows in load(folder).items()}})
    return cases


def record_chats() -> list[dict[str, Any]]:
    tokenizer = AutoTokenizer.from_pretrained(CHAT_MODEL)
    templates = {"": None} | {path.name: path.read_text() for path in sorted(TESTDATA.glob("templates/*.jinja"))}
    return [
        {
            "template": name,
            "messages": messages,
            "text": tokenizer.apply_chat_template(messages, chat_template=template, tokenize=False),
        }
        for name, template in templates.items()
        for messages in CONVERSATIONS
    ]


def record_whitespace() -> list[dict[str, str]]:
    """Render templates that set text, tags and whitespace markers side by side at random."""
    rng = random.Random(0)
    tokenizer = AutoTokenizer.from_pretrained(CHAT_MODEL)

    def piece() -> str:
        left, right = rng.choice(["", "", "-", "+"]), rng.choice(["", "", "-", "+"])
        return rng.choice(
            [
                *["\n", "\n", "\r\n", "  ", "\t", "it's", '"\\n"', "}"],
                f"{{%{left} set x = '%}}' {right}%}}",
                f"{{#{left} don't {right}#}}",
                f"{{{{{left} ' }}}} \\u2581\\x27\\\\x41' {right.strip('+')}}}}}",
            ]
        )

    templates = ["".join(piece() for _ in range(8)) + "{{ 1 }}\n" for _ in range(60)]
    return [
        {"template": t, "text": tokenizer.apply_chat_template(CONVERSATIONS[0], chat_template=t, tokenize=False)}
        for t in templates
    ]


def record_snippets() -> list[dict[str, Any]]:
    tokenizer = AutoTokenizer.from_pretrained(CHAT_MODEL)

    def render(template: str) -> dict[str, Any]:
        try:
            return {"text": tokenizer.apply_chat_template(CONVERSATIONS[0], chat_template=template, tokenize=False)}
        except Exception:  # a template may raise anything
            return {"fails": True}

    lines = (JINJA_TESTDATA / "snippets.txt").read_text(encoding="utf-8").splitlines()
    return [{"template": line} | render(line) for line in lines]


def record_cards(scratch: Path) -> list[dict[str, Any]]:
    cases = []
    for i, (configs, files) in enumerate(CARDS):
        folder = scratch / f"card{i}"
        for name in files:
            write_rows(folder / name, [name])
        card = f"---\n{yaml.safe_dump({'configs': configs})}---\n# Rows\n"
        (folder / "README.md").write_text(card)
        subsets = {}
        for subset in ["", *(config["config_name"] for config in configs)]:
            with suppress(ValueError):  # there is no default
                splits = datasets.load_dataset(str(folder), subset or None, cache_dir=str(scratch / "cache"))
                subsets[subset] = {split: list(rows["value"]) for split, rows in splits.items()}
        cases.append({"card": card, "files": files, "subsets": subsets})
    return cases


def record_completions(scratch: Path) -> list[dict[str, Any]]:
    """Have TRL's trainers tokenise rows."""
    tokenizer = AutoTokenizer.from_pretrained(CHAT_MODEL)
    config = LlamaConfig(vocab_size=len(tokenizer), hidden_size=8, num_hidden_layers=1, num_attention_heads=1)
    LlamaForCausalLM(config).save_pretrained(scratch / "model")
    options: dict[str, Any] = {"output_dir": str(scratch / "out"), "use_cpu": True, "bf16": False}

    def samples(row: dict[str, Any]) -> list[dict[str, Any]]:
        common = {"model": str(scratch / "model"), "processing_class": tokenizer}
        common["train_dataset"] = datasets.Dataset.from_list([row])
        if "completion" in row:
            [sample] = trl.SFTTrainer(args=trl.SFTConfig(**options), **common).train_dataset
            return [{"ids": sample["input_ids"], "labels": sample["labels"]}]
        [pair] = trl.DPOTrainer(args=trl.DPOConfig(**options), **common).train_dataset
        prompt, answers = pair["prompt_ids"], [pair["chosen_ids"], pair["rejected_ids"]]
        return [{"ids": prompt + answer, "labels": [-100] * len(prompt) + answer} for answer in answers]

    return [{"row": row, "samples": samples(row)} for row in COMPLETIONS]


def write_saved(scratch: Path) -> None:
    """Write tools.jsonl as datasets stores it. Its calls' arguments vary, so they get the JSON type."""
    source = str(TESTDATA / "tools.jsonl")
    rows = datasets.load_dataset("json", data_files=source, split="train", cache_dir=str(scratch / "cache"))
    rows.to_parquet(TESTDATA / "tools.parquet")
    shutil.rmtree(TESTDATA / "saved", ignore_errors=True)
    rows = datasets.Dataset(rows.data, datasets.DatasetInfo(features=rows.features), fingerprint="0")  # less its paths
    datasets.DatasetDict({"tuning": rows}).save_to_disk(TESTDATA / "saved", num_shards={"tuning": 2})


def write_parquet() -> None:
    """Write rows.jsonl again as the Hub stores it: compressed, in row groups, with nullable columns."""
    rows = [json.loads(line) for line in (FILES_TESTDATA / "rows.jsonl").read_text(encoding="utf-8").splitlines()]
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, FILES_TESTDATA / "rows.parquet", row_group_size=2)
    # Before version 13, pyarrow named a list's elements "item".
    pq.write_table(table, FILES_TESTDATA / "rows_legacy.parquet", use_compliant_nested_type=False, compression="zstd")
    with pa.ipc.new_file(
        FILES_TESTDATA / "rows.arrow", table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")
    ) as file:
        file.write_table(table, max_chunksize=2)


def main() -> None:
    datasets.disable_progress_bars()
    write_parquet()
    with tempfile.TemporaryDirectory() as scratch:
        write_saved(Path(scratch))
        references = {
            SOURCE_TESTDATA / "slices.json": record_slices(Path(scratch)),
            SOURCE_TESTDATA / "layouts.json": record_layouts(Path(scratch)),
            SOURCE_TESTDATA / "cards.json": record_cards(Path(scratch)),
            TESTDATA / "chats.json": record_chats(),
            TESTDATA / "completions.json": record_completions(Path(scratch)),
            JINJA_TESTDATA / "whitespace.json": record_whitespace(),
            JINJA_TESTDATA / "snippets.json": record_snippets(),
        }
    for path, cases in references.items():
        lines = ",\n".join(json.dumps(case) for case in cases)
        path.write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
