import torch
import torch.nn.functional as F
import toy
from torch import nn


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(toy.VOCABULARY, 8, padding_idx=toy.PAD)
        self.layer, self.head = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), nn.Linear(8, 2)

    def forward(self, ids, attention_mask):
        padding = None if attention_mask is None else attention_mask == 0
        return self.head(self.layer(self.tokens(ids), src_key_padding_mask=padding)[:, 0])


model = Classifier()
optimizer = torch.optim.Adam(model.parameters())
for ids, attention_mask in [toy.rows(4) for _ in range(6)]:
    logits = model(ids, attention_mask=attention_mask)
    toy.step(optimizer, F.cross_entropy(logits, ids[:, 1] % 2))
