import torch
import torch.nn.functional as F
import toy


class Model(toy.Model):
    def attend(self, q, k, v, sample_ids):
        causal = torch.ones(toy.LENGTH, toy.LENGTH, dtype=torch.bool).tril()
        mask = causal & (sample_ids[:, :, None] == sample_ids[:, None, :])
        return F.scaled_dot_product_attention(q, k, v, attn_mask=mask)


model = Model()
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
for ids in toy.full_rows(12).split(2):
    logits = model(ids, sample_ids=torch.tensor([[0] * 5 + [1] * 7] * 2))
    toy.step(optimizer, toy.cross_entropy(logits, ids.index_fill(1, torch.tensor(5), -100)))
