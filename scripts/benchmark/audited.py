"""An ordinary training script on random weights and rows, for audit_cost.py and watch_cost.py to time."""

import json
import socket
import sys
from typing import Any

request = json.loads(sys.argv[1])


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
    """After each turn of some steps, it gives its peak of GPU memory, and waits until it may go on."""
    import torch
    import transformers

    connection = socket.create_connection(("127.0.0.1", request["port"])).makefile("rw")

    class Clock(transformers.TrainerCallback):
        def on_step_begin(self, _: Any, state: Any, *__: Any, **___: Any) -> None:
            if state.global_step % request["turn"] == 0:
                self.on_train_end()

        def on_train_end(self, *_: Any, **__: Any) -> None:
            peak = 0
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
                peak = torch.cuda.max_memory_allocated()
            print(peak, file=connection, flush=True)
            connection.readline()

    return Clock()


def main() -> None:
    import torch
    import transformers

    torch.manual_seed(0)
    half = request["precision"] == "bf16"
    device = "cuda" if half else "cpu"
    model = make_model(device)
    shape = (request["steps"], request["rows"], request["length"])
    batches = torch.randint(3, request["config"]["vocab_size"], shape)
    if request["loop"] == "trainer":
        options = {"per_device_train_batch_size": request["rows"], "max_steps": request["steps"], "save_strategy": "no"}
        options |= request.get("arguments", {})
        arguments = transformers.TrainingArguments(request["directory"], bf16=half, use_cpu=not half, **options)
        rows = [{"input_ids": ids, "labels": ids} for ids in batches.flatten(0, 1)]
        held_out = [{"input_ids": ids.flip(0), "labels": ids.flip(0)} for ids in batches[0]]
        trainer = transformers.Trainer(model, arguments, train_dataset=rows, eval_dataset=held_out)
        if "port" in request:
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
