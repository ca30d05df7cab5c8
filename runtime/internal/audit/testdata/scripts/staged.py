"""Cuts one of transformers' models into two stages of a pipeline.

torchrun --nproc-per-node 2 staged.py [stale_scale]
"""

import sys

import tiny
import torch
import torch.distributed as dist
import torch.nn.functional as F
import transformers
from torch import nn
from torch.distributed import pipelining


class Stage(nn.Module):
    def __init__(self, model, is_first):
        super().__init__()
        self.model, self.takes = model, "input_ids" if is_first else "inputs_embeds"
        if is_first:
            del model.model.layers[2:]
            model.model.norm, model.lm_head = nn.Identity(), nn.Identity()
        else:
            del model.model.layers[:2]
            model.model.embed_tokens = None

    def forward(self, given):
        return self.model(**{self.takes: given}, use_cache=False).logits


dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
# Only some of its layers rotate their queries and keys.
config = tiny.make_config(
    "smollm3",
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=4,
    num_attention_heads=4,
    no_rope_layers=[1, 1, 1, 0],
    initializer_range=0.2,
    tie_word_embeddings=False,
)
model = transformers.AutoModelForCausalLM.from_config(config)
if "stale_scale" in sys.argv:
    model.model.layers[3].self_attn.scaling *= 2
own = Stage(model, is_first=rank == 0)
schedule = pipelining.Schedule1F1B(
    pipelining.PipelineStage(own, rank, 2, torch.device("cpu")),
    2,
    loss_fn=lambda logits, targets: F.cross_entropy(logits.flatten(0, 1), targets.flatten()),
)
optimizer = torch.optim.AdamW(own.parameters(), 1e-3, weight_decay=0)
for batch in torch.randint(3, config.vocab_size, (8, 4, 17)):
    schedule.step(batch[:, :-1].clone()) if rank == 0 else schedule.step(target=batch[:, 1:])
    optimizer.step()
    optimizer.zero_grad()
