# ranks: 2
import torch
import toy
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler

torch.distributed.init_process_group("gloo")
dataset = toy.full_rows(32)
loader = DataLoader(dataset, batch_size=2, sampler=DistributedSampler(dataset))
toy.train(DistributedDataParallel(toy.Model()), data=[(ids, ids) for ids in loader])
