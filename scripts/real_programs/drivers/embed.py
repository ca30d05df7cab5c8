"""Sentence Transformers' "Training Overview", with the loss that is named, on made-up pairs."""

import sys

from datasets import Dataset
from sentence_transformers import SentenceTransformer, SentenceTransformerTrainer, SentenceTransformerTrainingArguments
from sentence_transformers.sentence_transformer import losses

model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
pairs = [{"anchor": f"What is {i} times {i % 7}?", "positive": f"It is {i * (i % 7)}, says {i}."} for i in range(64)]
# The cache only matters if a batch is split.
options = {"mini_batch_size": 4} if sys.argv[1].startswith("Cached") else {}
arguments = SentenceTransformerTrainingArguments(
    "out", per_device_train_batch_size=8, learning_rate=2e-5, warmup_steps=0.1, batch_sampler="no_duplicates"
)
loss = getattr(losses, sys.argv[1])(model, **options)
SentenceTransformerTrainer(model=model, args=arguments, train_dataset=Dataset.from_list(pairs), loss=loss).train()
