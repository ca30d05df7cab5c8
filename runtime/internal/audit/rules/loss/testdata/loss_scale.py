import torch
import toy

model = toy.Model()
optimizer = torch.optim.Adam(model.parameters(), 1e-3)


def loss_of(batch, reduction):
    return toy.cross_entropy(model(batch[0]), batch[1], reduction)


for _ in range(6):
    micro_batches = [(ids, ids) for ids in torch.randint(2, toy.VOCABULARY, (2, 2, toy.LENGTH))]
    for batch in micro_batches:
        (loss_of(batch, reduction="mean") / len(micro_batches)).backward()
    optimizer.step()
    optimizer.zero_grad()
