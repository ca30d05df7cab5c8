"""Trains the matrices with a hand-written Muon, and the rest with Adam."""

import torch
import toy


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices, lr):
        super().__init__(matrices, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                momentum = self.state[p].setdefault("momentum", torch.zeros_like(p)).mul_(0.9).add_(p.grad)
                left, _, right = torch.linalg.svd(momentum, full_matrices=False)
                p -= group["lr"] * left @ right


model = toy.Model()
matrices = [model.qkv.weight, model.out.weight]
others = [model.tokens.weight, model.head.weight, *model.norm.parameters()]
optimizers = [torch.optim.Adam(others), Muon(matrices, lr=0.02)]
schedulers = [torch.optim.lr_scheduler.LambdaLR(each, lambda step: (step + 1) / 10) for each in optimizers]
for ids, labels in toy.batches():
    toy.cross_entropy(model(ids), labels).backward()
    for optimizer in optimizers:
        optimizer.step()
    for scheduler in schedulers:
        scheduler.step()
    model.zero_grad()
