import toy
from torch import nn
from torch.utils.checkpoint import checkpoint


class Checkpointed(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(toy.WIDTH, toy.WIDTH)

    def forward(self, x):
        return checkpoint(self.body, x, use_reentrant=False)


frozen = nn.Embedding(toy.VOCABULARY, toy.WIDTH).requires_grad_(False)
model = nn.Sequential(frozen, Checkpointed(), nn.Linear(toy.WIDTH, toy.VOCABULARY))
toy.train(model)
