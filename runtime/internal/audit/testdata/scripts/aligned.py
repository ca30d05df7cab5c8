"""One of TRL's trainers for reinforcement learning, preferences or distillation."""

import datasets
import peft
import tiny
import transformers
import trl

chats, others = tiny.make_chats(64), tiny.make_chats(128)[64:]
pairs = [
    {"prompt": chat[:1], "chosen": chat[1:], "rejected": other[1:]} for chat, other in zip(chats, others, strict=True)
]
labelled = [{"prompt": chat[:1], "completion": chat[1:], "label": i % 3 == 0} for i, chat in enumerate(chats)]
prompts = [{"prompt": chat[:1]} for chat in chats]
shared = {"max_steps": 8, "learning_rate": 1e-3, "report_to": [], "use_cpu": tiny.ON_CPU, "bf16": False}
shared |= {"output_dir": "out", "per_device_train_batch_size": 8, "gradient_accumulation_steps": 2}
sampling = {"num_generations": 4, "max_completion_length": 12, "temperature": 0.7, "beta": 0.04}
model, tokenizer, lora = tiny.make_model(initializer_range=0.2), tiny.make_tokenizer(), peft.LoraConfig()


def reward(completions, **_):
    return [len(set(each[0]["content"].split())) + len(each[0]["content"]) / 50 for each in completions]


def train(kind, config, rows, **more):
    dataset = datasets.Dataset.from_list(rows)
    trainer = kind(model=model, args=config, train_dataset=dataset, processing_class=tokenizer, **more)
    trainer.train()


def make_scorer():
    return transformers.AutoModelForSequenceClassification.from_pretrained(model.name_or_path, num_labels=1)


train(trl.GRPOTrainer, trl.GRPOConfig(**shared, **sampling), prompts, reward_funcs=reward)
