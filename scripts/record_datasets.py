"""Record what Python's datasets, pyarrow and transformers make of the data tests' inputs.

python scripts/record_datasets.py
"""

import json
import random
import tempfile
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
from transformers import AutoTokenizer

TESTDATA = Path(__file__).parent.parent / "runtime/internal/data/testdata"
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


def load(folder: Path, split: str | None = None) -> Any:
    return datasets.load_dataset(str(folder), split=split, cache_dir=str(folder.parent / "cache"))


def write_rows(path: Path, values: list[Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps({"value": value}) + "\n" for value in values))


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


def write_parquet() -> None:
    """Write rows.jsonl again as the Hub stores it: compressed, in row groups, with nullable columns."""
    rows = [json.loads(line) for line in (TESTDATA / "rows.jsonl").read_text(encoding="utf-8").splitlines()]
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, TESTDATA / "rows.parquet", row_group_size=2)
    # Before version 13, pyarrow named a list's elements "item".
    pq.write_table(table, TESTDATA / "rows_legacy.parquet", use_compliant_nested_type=False, compression="zstd")


def main() -> None:
    datasets.disable_progress_bars()
    write_parquet()
    with tempfile.TemporaryDirectory() as scratch:
        references = {
            "slices": record_slices(Path(scratch)),
            "layouts": record_layouts(Path(scratch)),
            "chats": record_chats(),
            "whitespace": record_whitespace(),
        }
    for name, cases in references.items():
        lines = ",\n".join(json.dumps(case) for case in cases)
        (TESTDATA / f"{name}.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
