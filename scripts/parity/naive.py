"""What transformers lacks, written from the formulas with loops and no care for speed."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from cases import Json
from torch import Tensor, nn
from torch.nn import functional


def bigbird_block(layer: int, block: int) -> int:
    """The block that trainspec draws: FNV-1a of the name, then SplitMix64 along the path."""
    mask = 2**64 - 1
    name = 0xCBF29CE484222325
    for byte in b"bigbird":
        name = (name ^ byte) * 0x100000001B3 & mask
    key = 0
    for number in (name, layer, block):
        key = key + (number + 1) * 0x9E3779B97F4A7C15 & mask
        key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9 & mask
        key = (key ^ key >> 27) * 0x94D049BB133111EB & mask
        key ^= key >> 31
    return key % (block + 1)


def sees(kind: str, layer: int, i: int, j: int) -> bool:
    row, column = i // 16, j // 16
    longformer = row - column <= 1 or column == 0
    return (
        j <= i
        and {
            "global": True,
            "flash": True,
            "local": row - column <= 2,
            "sparse_fixed": row // 4 == column // 4 or column % 4 == 3,
            "sparse_variable": row // 4 == column // 4 or column == 0,
            "bslongformer": longformer,
            "bigbird": longformer or (kind == "bigbird" and column == bigbird_block(layer, row)),
        }[kind]
    )


def bucket(distance: int) -> int:
    if distance < 16:
        return max(distance, 0)
    return min(31, 16 + math.floor(16 * math.log(distance / 16) / math.log(8)))


def angles(length: int, width: int) -> Tensor:
    return torch.tensor([[p * 10000 ** (-2 * k / width) for k in range(width // 2)] for p in range(length)])


def modules(**children: nn.Module) -> Any:
    return nn.ModuleDict(children)


class NeoX(nn.Module):
    """GPT-NeoX with the options of its own repository."""

    def __init__(self, config: Json) -> None:
        super().__init__()
        self.options = config
        self.heads, self.width = config["num_attention_heads"], config["hidden_size"]
        self.positions = config.get("pos_emb", "rotary")
        self.kinds = config.get("attention_config", ["global"] * config["num_hidden_layers"])
        self.gpt_neox = modules(
            embed_in=nn.Embedding(config["vocab_size"], self.width),
            layers=nn.ModuleList(self.make_layer(kind) for kind in self.kinds),
            final_layer_norm=self.make_norm(self.width),
        )
        if self.positions == "learned":
            self.gpt_neox["position_embeddings"] = nn.Embedding(config["max_position_embeddings"], self.width)
        if self.positions == "rpe":
            self.gpt_neox["relative_positions"] = nn.Embedding(32, self.heads)
        self.embed_out = nn.Linear(self.width, config["vocab_size"], bias=False)

    def make_norm(self, width: int) -> nn.Module:
        return nn.LayerNorm(width, bias=self.options.get("use_bias_in_norms", True))

    def make_layer(self, kind: str) -> Any:
        width, inner, longest = self.width, self.options["intermediate_size"], self.options["max_position_embeddings"]
        if kind == "gmlp":
            return modules(
                norm=self.make_norm(width),
                input_linear=nn.Linear(width, 2 * inner),
                sgu=modules(norm=self.make_norm(inner), proj=nn.Linear(longest, longest)),
                output_linear=nn.Linear(inner, width),
            )
        bias = self.options.get("attention_bias", True)
        return modules(
            input_layernorm=self.make_norm(width),
            post_attention_layernorm=self.make_norm(width),
            attention=modules(query_key_value=nn.Linear(width, 3 * width, bias), dense=nn.Linear(width, width, bias)),
            mlp=modules(dense_h_to_4h=nn.Linear(width, inner), dense_4h_to_h=nn.Linear(inner, width)),
        )

    def attend(self, number: int, x: Tensor) -> Tensor:
        (rows, length, _), size = x.shape, self.width // self.heads
        attention = self.gpt_neox.layers[number].attention
        q, k, v = attention.query_key_value(x).view(rows, length, self.heads, 3, size).permute(3, 0, 2, 1, 4)
        if self.positions == "rotary":
            turn = torch.exp(1j * angles(length, size))
            turned = (torch.complex(*t.chunk(2, -1)) * turn for t in (q, k))
            q, k = (torch.cat([t.real, t.imag], -1) for t in turned)
        scores = q @ k.mT / math.sqrt(size)
        tokens = range(length)
        if self.positions == "alibi":
            slopes = [2 ** (-8 * head / self.heads) for head in range(1, self.heads + 1)]
            scores = scores + torch.tensor([[[-slope * (i - j) for j in tokens] for i in tokens] for slope in slopes])
        if self.positions == "rpe":
            buckets = torch.tensor([[bucket(i - j) for j in tokens] for i in tokens])
            scores = scores + math.sqrt(size) * self.gpt_neox.relative_positions(buckets).permute(2, 0, 1)
        allowed = torch.tensor([[sees(self.kinds[number], number, i, j) for j in tokens] for i in tokens])
        mixed = scores.masked_fill(~allowed, -math.inf).softmax(-1) @ v
        return attention.dense(mixed.transpose(1, 2).flatten(2))

    def layer(self, number: int, x: Tensor) -> Tensor:
        layer, length = self.gpt_neox.layers[number], x.shape[1]
        if self.kinds[number] == "gmlp":
            u, v = functional.gelu(layer.input_linear(layer.norm(x))).chunk(2, -1)
            mixer = layer.sgu.proj
            gate = mixer.weight[:length, :length].tril() @ layer.sgu.norm(v) + mixer.bias[:length, None]
            return x + layer.output_linear(u * gate)
        attended = x + self.attend(number, layer.input_layernorm(x))
        normed = layer.post_attention_layernorm(x if self.options["use_parallel_residual"] else attended)
        return attended + layer.mlp.dense_4h_to_h(functional.gelu(layer.mlp.dense_h_to_4h(normed)))

    def forward(self, input_ids: Tensor, labels: Tensor | None = None, **more: Any) -> dict[str, Tensor]:
        x, length = self.gpt_neox.embed_in(input_ids), input_ids.shape[1]
        if self.positions == "learned":
            x = x + self.gpt_neox.position_embeddings.weight[:length]
        if self.positions == "sinusoidal":
            x = x + torch.cat([angles(length, self.width).sin(), angles(length, self.width).cos()], -1)
        for number in range(len(self.kinds)):
            x = self.layer(number, x)
        logits = self.embed_out(self.gpt_neox.final_layer_norm(x))
        if labels is None:
            return {"logits": logits}
        total = functional.cross_entropy(logits[:, :-1].mT, labels[:, 1:], reduction="sum")
        return {"loss": total / more["num_items_in_batch"], "logits": logits}


class SM3(torch.optim.Optimizer):
    """SM3 without momentum, and with decoupled weight decay."""

    def __init__(self, params: Iterable[Any], lr: float) -> None:
        super().__init__(params, {"lr": lr})

    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                shape = weight.view(len(weight), -1).shape
                gradient = weight.grad.view(shape)
                state = self.state[weight]
                rows = state.get("rows", torch.zeros(shape[0], 1))
                columns = state.get("columns", torch.zeros(1, shape[1]))
                squares = torch.minimum(rows, columns) + gradient**2
                state.update(rows=squares.amax(1, keepdim=True), columns=squares.amax(0, keepdim=True))
                weight.data.mul_(1 - group["lr"] * group["weight_decay"])
                weight.data.sub_(group["lr"] * (gradient / (squares + 1e-30).sqrt()).view_as(weight))
