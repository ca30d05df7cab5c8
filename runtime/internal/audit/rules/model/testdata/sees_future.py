import torch.nn.functional as F
import toy


class Model(toy.Model):
    def attend(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)


toy.train(Model())
