# against: yes
import torch
import toy

model = toy.Model()
optimizer = torch.optim.Adam(model.parameters(), 1e-3, eps=1e-8)
toy.train(model, optimizer)
