"""Transformers' guide to translation, with a small random T5."""

import transformers

transformers.set_seed(0)
tokenizer = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
config = transformers.T5Config(d_model=32, d_kv=16, d_ff=64, num_layers=2, num_heads=2, decoder_start_token_id=0)
model = transformers.T5ForConditionalGeneration(config)
rows = [
    tokenizer(f"{i} cats" + " and a dog" * (i % 4), text_target=f"{i} chats" + " et un chien" * (i % 4))
    for i in range(64)
]
transformers.Seq2SeqTrainer(
    model=model,
    args=transformers.Seq2SeqTrainingArguments("out", learning_rate=2e-5, weight_decay=0.01),
    train_dataset=rows,
    data_collator=transformers.DataCollatorForSeq2Seq(tokenizer, model),
    processing_class=tokenizer,
).train()
