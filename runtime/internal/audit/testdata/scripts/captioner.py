"""Trains LLaVA to describe images."""

import torch
import toy
import transformers

IMAGE, PATCHES = toy.VOCABULARY, 4
shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
config = transformers.LlavaConfig(
    vision_config=transformers.CLIPVisionConfig(image_size=8, patch_size=4, **shape),
    text_config=transformers.LlamaConfig(vocab_size=IMAGE + 1, eos_token_id=toy.EOS, **shape),
    image_token_index=IMAGE,
)
model = transformers.LlavaForConditionalGeneration(config)
model.model.vision_tower.requires_grad_(False)
optimizer = torch.optim.Adam(model.parameters())
for ids in toy.full_rows(12).split(2):
    ids[:, 1 : 1 + PATCHES] = IMAGE
    labels = ids.masked_fill(ids == IMAGE, -100)
    toy.step(optimizer, model(input_ids=ids, pixel_values=torch.randn(2, 3, 8, 8), labels=labels).loss)
