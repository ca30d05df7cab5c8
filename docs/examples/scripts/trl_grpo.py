"""Rewards a small random Llama for writing digits, with TRL's GRPO. It downloads nothing."""

import sys

import datasets
import transformers
import trl


def count_digits(completions: list[str], **_: object) -> list[float]:
    return [float(sum(map(str.isdigit, each))) for each in completions]


transformers.set_seed(0)
tokenizer = transformers.ByT5Tokenizer(extra_ids=0)  # one token for each byte
shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
config = transformers.LlamaConfig(vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **shape)
rows = datasets.Dataset.from_list([{"prompt": f"{n} and {n} make"} for n in range(200)])

arguments = trl.GRPOConfig(
    output_dir=sys.argv[1],
    per_device_train_batch_size=16,
    num_generations=4,
    max_completion_length=24,
    beta=0.04,
    learning_rate=1e-3,
    bf16=False,
    report_to=[],
)
folder = f"{sys.argv[1]}/start"
transformers.LlamaForCausalLM(config).save_pretrained(folder)
trl.GRPOTrainer(folder, count_digits, arguments, train_dataset=rows, processing_class=tokenizer).train()
