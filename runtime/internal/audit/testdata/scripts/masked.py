"""Trains BERT to fill in hidden tokens, with two micro-batches in a step."""

import torch
import toy
import transformers

MASK = toy.VOCABULARY
shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
model = transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=MASK + 1, **shape))
optimizer = torch.optim.Adam(model.parameters())


def hide():
    ids, attention_mask = toy.rows(4)
    hidden = (torch.rand(ids.shape) < 0.25) & attention_mask.bool()
    inputs = ids.masked_fill(hidden, MASK)
    return {"input_ids": inputs, "attention_mask": attention_mask, "labels": ids.masked_fill(~hidden, -100)}


for _ in range(6):
    batches = [hide(), hide()]
    counts = [(batch["labels"] >= 0).sum() for batch in batches]
    for batch, count in zip(batches, counts, strict=True):
        (model(**batch).loss * count / sum(counts)).backward()
    optimizer.step()
    optimizer.zero_grad()
