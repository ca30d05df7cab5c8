"""Transformers' guide to automatic speech recognition, with a small random wav2vec 2.0, on noise."""

import torch
from transformers import Trainer, TrainingArguments, Wav2Vec2Config, Wav2Vec2ForCTC, set_seed

set_seed(0)
config = Wav2Vec2Config(
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=4,
    num_attention_heads=2,
    conv_dim=(16,) * 7,
    ctc_loss_reduction="mean",
)
rows = [{"input_values": torch.randn(16_000), "labels": torch.randint(1, config.vocab_size, (8,))} for _ in range(64)]
arguments = TrainingArguments(
    "out",
    per_device_train_batch_size=2,
    gradient_accumulation_steps=2,
    learning_rate=1e-5,
    warmup_steps=500,
    max_steps=2000,
    gradient_checkpointing=True,
)
Trainer(model=Wav2Vec2ForCTC(config), args=arguments, train_dataset=rows).train()
