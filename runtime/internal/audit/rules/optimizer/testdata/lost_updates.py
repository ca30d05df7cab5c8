import torch
import toy

model = toy.Model()
model.forward = torch.autocast("cpu", torch.bfloat16)(model.forward)
toy.train(model)
