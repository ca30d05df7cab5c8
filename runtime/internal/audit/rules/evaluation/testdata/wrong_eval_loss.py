import torch
import toy

model = toy.Model()
toy.train(model, data=toy.batches(3))
model.eval()
with torch.no_grad():
    parts = [(toy.cross_entropy(model(x), y, "sum"), (y[:, 1:] >= 0).sum()) for x, y in toy.batches(3)]
loss = sum(total for total, _ in parts) / sum(count for _, count in parts)
print(f"validation loss: {loss:.5f}")
