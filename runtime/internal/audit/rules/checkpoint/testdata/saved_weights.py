import copy

import torch
import toy

model = toy.Model()
initial_model = copy.deepcopy(model)
toy.train(model, data=toy.batches(3))
torch.save(model.state_dict(), "model.pt")
