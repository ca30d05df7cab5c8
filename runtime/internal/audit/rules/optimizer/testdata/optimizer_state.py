import torch
import toy

model = toy.Model()
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
toy.train(model, optimizer, toy.batches(2))
torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "checkpoint.pt")

model = toy.Model()
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
checkpoint = torch.load("checkpoint.pt")
model.load_state_dict(checkpoint["model"])
optimizer.load_state_dict(checkpoint["optimizer"])
toy.train(model, optimizer)
