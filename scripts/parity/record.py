"""Records what transformers, peft and bitsandbytes compute, for the Go tests to match.

python scripts/parity/record.py [CASE...]
"""

import json
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import bitsandbytes
import models
import naive
import torch
from cases import CASES, SETTINGS, Case, Json
from rows import ROWS, collate, mean_loss
from transformers import AutoModelForCausalLM, PrinterCallback, Trainer, TrainingArguments

OUT = Path(__file__).parents[2] / "runtime/internal/train/testdata/parity"
PRETRAINED = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M",
    "gpt2": "openai-community/gpt2",
    "pythia": "EleutherAI/pythia-14m",
}


def train(model: Any, settings: Json, rows: list[Json], directory: Path) -> Json:
    arguments = TrainingArguments(
        output_dir=str(directory / "out"),
        per_device_train_batch_size=settings["micro_batch_size"],
        lr_scheduler_type=settings["lr_scheduler"].replace("constant", "constant_with_warmup"),
        warmup_steps=settings.get("warmup_ratio") or settings["warmup_steps"],
        optim={"sgd": "sgd", "adamw_8bit": "adamw_8bit"}.get(settings["optimizer"], "adamw_torch"),
        adam_beta2=settings.get("adam_beta2", 0.999),
        adam_epsilon=settings.get("adam_epsilon", 1e-8),
        **{
            key: settings[key]
            for key in ["max_steps", "gradient_accumulation_steps", "learning_rate", "weight_decay", "max_grad_norm"]
        },
        train_sampling_strategy="sequential",
        logging_steps=1,
        save_strategy="no",
        report_to=[],
        use_cpu=True,
        disable_tqdm=True,
        remove_unused_columns=False,
    )
    trainer = Trainer(
        model,
        arguments,
        data_collator=collate,
        train_dataset=rows,
        optimizer_cls_and_kwargs=(naive.SM3, {"lr": settings["learning_rate"]})
        if settings["optimizer"] == "sm3"
        else None,
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    steps = [entry for entry in trainer.state.log_history if "loss" in entry]
    return {key: [entry[key] for entry in steps] for key in ["loss", "grad_norm", "learning_rate"]}


def record_case(case: Case, directory: Path) -> Json:
    settings, rows = SETTINGS | case.settings, ROWS[case.rows]
    model, shapes = models.build(case.config, directory)
    if "lora" in settings:
        model = models.adapt(model, settings["lora"])
    with torch.no_grad():
        logits = model.eval()(input_ids=collate(rows[:1])["input_ids"])["logits"]
    return {
        "config": case.config,
        "tensors": shapes,
        "settings": settings,
        "rows": case.rows,
        "last_logits": [round(x, 7) for x in logits[0, -1].tolist()],
        "trainable_parameters": sum(p.numel() for p in model.parameters() if p.requires_grad),
        **train(model, settings, rows, directory),
        "eval_loss": mean_loss(model, rows),
    }


def record_pretrained(source: str) -> Json:
    """The loss and gradient norm of a real checkpoint, without its dropout."""
    # On Pythia's very large scores, the fp32 gradient of SDPA is 3.5% off that of float64; eager's is not.
    model: Any = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32, attn_implementation="eager").eval()
    model(**collate(ROWS["short"][:2])).loss.backward()
    norm = torch.stack([p.grad.double().square().sum() for p in model.parameters()]).sum().sqrt().item()
    return {"source": source, "loss": mean_loss(model, ROWS["short"][:2]), "grad_norm": norm}


def record_nf4() -> Json:
    """bitsandbytes' codes for a tensor that ends within a block of scales."""
    shape = [130, 128]
    packed, state = bitsandbytes.functional.quantize_4bit(
        models.formula("nf4", shape) ** 3, blocksize=64, compress_statistics=True, quant_type="nf4"
    )
    return {
        "shape": shape,
        "codes": packed.numpy().tobytes().hex(),
        "scale_codes": state.absmax.numpy().tobytes().hex(),
        "group_scales": state.state2.absmax.tolist(),
        "mean": state.offset.item(),
    }


def write(name: str, record: Json) -> None:
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in record.items()]
    (OUT / f"{name}.json").parent.mkdir(parents=True, exist_ok=True)
    (OUT / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print("recorded", name)


def main(names: list[str]) -> None:
    for name in names or CASES:
        with tempfile.TemporaryDirectory() as directory:
            write(f"cases/{name}", record_case(CASES[name], Path(directory)))
    if not names:
        write("rows", dict(ROWS))
        write("nf4", record_nf4())
        write("pretrained", {name: record_pretrained(source) for name, source in PRETRAINED.items()})
        write("versions", {package: version(package) for package in ["torch", "transformers", "peft", "bitsandbytes"]})


if __name__ == "__main__":
    main(sys.argv[1:])
