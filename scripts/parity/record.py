"""Records what transformers, peft, TRL and bitsandbytes compute, for the Go tests to match.

python scripts/parity/record.py [CASE...]
"""

import copy
import json
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import bitsandbytes
import gptq
import models
import torch
import trainers
from cases import CASES, SETTINGS, Case, Json
from rows import ROWS, collate, mean_loss
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

OUT = Path(__file__).parents[2] / "runtime/internal/native/train/testdata/parity"
PACKAGES = ["torch", "transformers", "peft", "trl", "bitsandbytes"]
PRETRAINED = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M",
    "gpt2": "openai-community/gpt2",
    "pythia": "EleutherAI/pythia-14m",
}


def record_case(case: Case, directory: Path) -> Json:
    settings, rows = SETTINGS | case.settings, ROWS[case.rows]
    record: Json = {"config": case.config, "settings": settings, "rows": case.rows}
    if case.without:
        record["loss_without"] = {
            feature: mean_loss(models.build(case.config | change, directory, case.fused)[0], rows)
            for feature, change in {"nothing": {}, **case.without}.items()
        }
    reference = None
    if case.reference:
        (directory / "reference").mkdir()
        reference, shapes = models.build(case.reference, directory / "reference")
        record["reference"] = {"config": case.reference, "tensors": shapes}
    model, record["tensors"] = models.build(case.config, directory, case.fused)
    if case.gptq_group_size:
        record["packed"] = gptq.pack(model, case.gptq_group_size)
        quantisation = {"quant_method": "gptq", "bits": 4, "group_size": case.gptq_group_size, "desc_act": True}
        record["config"] = case.config | {"quantization_config": quantisation}
    if "lora" in settings:
        model = models.adapt(model, settings["lora"], case.starts_from_adapter)
    if case.starts_from_adapter:
        model.save_pretrained(directory / "adapter")
        tensors = load_file(directory / "adapter/adapter_model.safetensors")
        record["adapter"] = {name: list(tensor.shape) for name, tensor in tensors.items()}

    first = rows[0].get("input_ids") or rows[0]["prompt_ids"] + rows[0]["chosen_ids"]
    with torch.no_grad():
        logits = model.eval()(input_ids=torch.tensor([first]))["logits"]
    record["last_logits"] = [round(x, 7) for x in logits[0, -1].tolist()]
    record["trainable_parameters"] = sum(p.numel() for p in model.parameters() if p.requires_grad)
    if "dpo" in settings:
        if reference is None and "lora" not in settings:
            reference = copy.deepcopy(model)
        return record | trainers.prefer(model, reference, settings, rows, directory)
    return record | trainers.train(model, settings, rows, directory)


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
    write("rows", dict(ROWS))
    write("versions", {package: version(package) for package in PACKAGES})
    if not names:
        write("nf4", record_nf4())
        write("pretrained", {name: record_pretrained(source) for name, source in PRETRAINED.items()})


if __name__ == "__main__":
    main(sys.argv[1:])
