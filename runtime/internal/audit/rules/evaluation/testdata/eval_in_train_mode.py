import torch
import toy

model = toy.Model()
optimizer = torch.optim.Adam(model.parameters(), 1e-3)


@torch.no_grad()
def evaluate(model):
    ids, labels = toy.batch()
    toy.cross_entropy(model(ids), labels)


for _ in range(3):
    toy.train(model, optimizer, toy.batches(2))
    evaluate(model.eval())
    model.train()
