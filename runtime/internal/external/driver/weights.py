"""Loads the initial weights, and exports the trained ones."""

import shutil
from pathlib import Path
from typing import Any

import torch
from request import Request
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def load_model(request: Request, precision: str, device: torch.device) -> Any:
    job, options = request["job"], dict[str, Any]()
    if job["lora"] and job["lora"]["quantize"]:
        options["device_map"] = {"": device}
        options["quantization_config"] = BitsAndBytesConfig(  # type: ignore[no-untyped-call, unused-ignore]
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True, bnb_4bit_compute_dtype=DTYPES[precision]
        )
    model = AutoModelForCausalLM.from_pretrained(
        request["model_dir"], dtype=DTYPES[job["weights_precision"]], attn_implementation=request["attention"], trust_remote_code=False, **options
    )
    model.config.use_cache = False  # with a cache, transformers does not keep a pack's samples apart
    if not job["lora"]:
        return model
    from peft import PeftModel  # only LoRA needs it installed

    return PeftModel.from_pretrained(model, request["adapter_dir"], is_trainable=True)


def trainable(model: Any) -> list[torch.Tensor]:
    return [weight for weight in model.parameters() if weight.requires_grad]


def fingerprint(model: Any) -> list[int]:
    """Sums the bits of each trainable weight, to tell whether it has moved without keeping a copy."""
    return [int(weight.detach().float().view(torch.int32).sum()) for weight in trainable(model)]


def export(model: Any, request: Request) -> None:
    if request["job"]["export"] == "merged":
        model = model.merge_and_unload()
    model.save_pretrained(request["export_dir"])
    for tokenizer_file in Path(request["model_dir"]).glob("tokenizer*"):
        shutil.copy(tokenizer_file, request["export_dir"])
