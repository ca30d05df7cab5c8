"""An ordinary training script on random weights and rows, for audit_cost.py and watch_cost.py to time."""

import atexit
import json
import sys
import time
from pathlib import Path
from typing import Any

request = json.loads(sys.argv[1])


@atexit.register
def write_peak() -> None:
    """It is registered before torch is imported, so that it runs after an audit's probes."""
    cuda = sys.modules["torch"].cuda
    Path(request["directory"], "peak").write_text(str(cuda.max_memory_allocated() if cuda.is_initialized() else 0))


def make_model(device: str) -> Any:
    import torch
    import transformers

    with torch.device(device):
        config = transformers.AutoConfig.for_model(**request["config"], use_cache=False)
        dtype = torch.bfloat16 if request["lora"] else torch.float32
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    if not request["lora"]:
        return model
    import peft

    model.gradient_checkpointing_enable({"use_reentrant": False})
    return peft.get_peft_model(model, peft.LoraConfig(target_modules="all-linear"))


def make_clock() -> Any:
    """Writes the time at which each step begins."""
    import transformers

    class Clock(transformers.TrainerCallback):
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            times.append(time.monotonic())

        def on_train_end(self, *_: Any, **__: Any) -> None:
            Path(request["directory"], "times").write_text(json.dumps([*times, time.monotonic()]))

    times: list[float] = []
    return Clock()


def main() -> None:
    import torch
    import transformers

    torch.manual_seed(0)
    half = request["precision"] == "bf16"
    device = "cuda" if half else "cpu"
    model = make_model(device)
    if not request["replay"]:
        model.config.model_type = "unknown"
    shape = (request["steps"], request["rows"], request["length"])
    batches = torch.randint(3, request["config"]["vocab_size"], shape)
    if request["loop"] == "trainer":
        options = {"per_device_train_batch_size": request["rows"], "max_steps": request["steps"], "save_strategy": "no"}
        options |= request.get("arguments", {})
        arguments = transformers.TrainingArguments(request["directory"], bf16=half, use_cpu=not half, **options)
        rows = [{"input_ids": ids, "labels": ids} for ids in batches.flatten(0, 1)]
        held_out = [{"input_ids": ids.flip(0), "labels": ids.flip(0)} for ids in batches[0]]
        trainer = transformers.Trainer(model, arguments, train_dataset=rows, eval_dataset=held_out)
        trainer.add_callback(make_clock())
        trainer.train()
        return
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], 5e-5, fused=True)
    for ids in batches.to(device):
        with torch.autocast(device, torch.bfloat16, enabled=half):
            loss = model(input_ids=ids, labels=ids).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        print(loss.item())


if __name__ == "__main__":
    main()
