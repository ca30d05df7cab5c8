"""Print what transformers' apply_chat_template makes of chats under each template that ships with TRL.

A test of runtime/internal/dataset/data runs this, if TRAINSPEC_PYTHON has TRL:

    python scripts/record_templates.py CHATS.json TOKENIZER_DIR
"""

import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer


def record(tokenizer: Any, template: str, row: dict[str, Any]) -> dict[str, Any]:
    arguments = {"chat_template": template, "tools": row.get("tools"), **row.get("chat_template_kwargs", {})}
    messages = row["messages"]
    try:
        whole = tokenizer.apply_chat_template(messages, return_assistant_tokens_mask=True, **arguments)
        prompt = tokenizer.apply_chat_template(messages[:-1], add_generation_prompt=True, tokenize=False, **arguments)
    except Exception as error:  # a template may raise anything
        return {"error": repr(error)}
    text = tokenizer.apply_chat_template(messages, tokenize=False, **arguments)
    return {"text": text, "prompt": prompt, "mask": "".join(map(str, whole["assistant_masks"]))}


def main() -> None:
    rows = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    tokenizer = AutoTokenizer.from_pretrained(sys.argv[2])
    trl = importlib.util.find_spec("trl")  # importing it would take seconds
    if trl is None or trl.origin is None:
        sys.exit("trl is not installed")
    paths = sorted(Path(trl.origin).parent.glob("chat_templates/*.jinja"))
    sources = {path.stem: path.read_text(encoding="utf-8") for path in paths}
    cases = [
        {"name": name, "source": source, "results": [record(tokenizer, source, row) for row in rows]}
        for name, source in sources.items()
    ]
    json.dump(cases, sys.stdout)


if __name__ == "__main__":
    main()
