import torch
import toy

model = toy.Model()
spared = [p for p in model.parameters() if p.dim() < 2]
decayed = [p for p in model.parameters() if all(p is not each for each in spared)]
toy.train(model, torch.optim.AdamW([{"params": decayed}, {"params": spared, "weight_decay": 0}]))
