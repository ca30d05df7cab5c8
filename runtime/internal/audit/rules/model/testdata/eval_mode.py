import torch
import toy

model = toy.Model()
optimizer = torch.optim.Adam(model.parameters(), 1e-3)


@torch.no_grad()
def evaluate(model):
    model(toy.batch()[0])


for _ in range(3):
    toy.train(model, optimizer, toy.batches(2))
    model.eval()
    evaluate(model)
    model.train()
