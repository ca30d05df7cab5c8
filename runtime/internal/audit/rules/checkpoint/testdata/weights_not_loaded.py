import torch
import toy

torch.save({"module." + name: value for name, value in toy.Model().state_dict().items()}, "pretrained.pt")
model, saved = toy.Model(), torch.load("pretrained.pt")
model.load_state_dict({name.removeprefix("module."): value for name, value in saved.items()})
toy.train(model)
