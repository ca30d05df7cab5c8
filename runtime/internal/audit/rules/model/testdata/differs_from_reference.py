import tiny
import torch
import toy
from transformers import AutoModelForCausalLM

config = tiny.make_config("llama", vocab_size=toy.VOCABULARY)
config.rope_parameters["rope_theta"] = 500_000.0
model = AutoModelForCausalLM.from_config(config)
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
for ids in toy.full_rows(12).split(2):
    toy.step(optimizer, model(input_ids=ids, labels=ids).loss)
