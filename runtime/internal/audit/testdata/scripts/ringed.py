"""Trains one of transformers' models with context parallelism.

torchrun --nproc-per-node 2 ringed.py [stale_scale]
"""

import sys

import ring
import tiny
import torch
import torch.distributed as dist
import torch.nn.functional as F
import transformers
from torch.distributed.tensor.experimental import context_parallel

dist.init_process_group("gloo")
mesh = dist.init_device_mesh("cpu", (2,))
ring.allow_on_cpu(mesh)
torch.manual_seed(0)
config = tiny.make_config("llama", num_hidden_layers=2, initializer_range=0.2, use_cache=False)
model = transformers.AutoModelForCausalLM.from_config(config)
if "stale_scale" in sys.argv:
    model.model.layers[1].self_attn.scaling *= 2
wrapped = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters(), 1e-3, weight_decay=0)
for batch in torch.randint(3, config.vocab_size, (8, 4, 17)):
    ids, targets, positions = batch[:, :-1].clone(), batch[:, 1:].clone(), torch.arange(16).repeat(4, 1)
    with context_parallel(mesh, buffers=[ids, targets, positions], buffer_seq_dims=[1, 1, 1]):
        # Without a mask, transformers would take the gap in a rank's positions for the start of a sample.
        logits = wrapped(input_ids=ids, position_ids=positions, attention_mask=torch.ones_like(ids)).logits
        F.cross_entropy(logits.flatten(0, 1), targets.flatten()).backward()
    optimizer.step()
    optimizer.zero_grad()
