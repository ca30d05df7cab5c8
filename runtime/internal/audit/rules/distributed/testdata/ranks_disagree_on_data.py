# ranks: 2
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.tensor import parallel

dist.init_process_group("gloo")
mesh = dist.init_device_mesh("cpu", (1, 2), mesh_dim_names=("dp", "tp"))
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
parallel.parallelize_module(model, mesh["tp"], {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()})
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
generator = torch.Generator()
generator.manual_seed(mesh["dp"].get_local_rank())
for _ in range(6):
    x = torch.randn(4, 8, generator=generator)
    nn.functional.mse_loss(model(x), x[:, :1]).backward()
    optimizer.step()
    optimizer.zero_grad()
