"""Transformers' guide to masked language modelling, with a small random BERT."""

import transformers

transformers.set_seed(0)
tokenizer = transformers.AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
config = transformers.BertConfig(hidden_size=32, intermediate_size=64, num_hidden_layers=2, num_attention_heads=2)
rows = [tokenizer(" ".join(f"{i} and {j} make {i + j}." for j in range(2 + i % 4))) for i in range(64)]
transformers.Trainer(
    model=transformers.BertForMaskedLM(config),
    args=transformers.TrainingArguments("out", learning_rate=2e-5, weight_decay=0.01),
    train_dataset=rows,
    data_collator=transformers.DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.15),
    processing_class=tokenizer,
).train()
