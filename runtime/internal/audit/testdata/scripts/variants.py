"""Trains transformers' models in a plain loop, some of them patched with a bug.

    python variants.py [--source MODEL] VARIANT

A variant is a family, or words of this file joined by "+", and a number for a seed.
"""

import contextlib
import os
import sys

import peft
import tiny
import torch
import torch._dynamo
import transformers
from torch.nn import functional as F
from transformers.models.llama import modeling_llama

DEVICE = "cuda" if os.environ.get("TRAINSPEC_TEST_DEVICE") == "cuda" and "RANK" not in os.environ else "cpu"
SHAPE = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
WIDE = SHAPE | {"hidden_size": 512, "intermediate_size": 1536, "vocab_size": 49152}
FAMILIES = {
    "mistral": {"sliding_window": 4},
    "gemma2": {"head_dim": 8, "sliding_window": 4, "attn_logit_softcapping": 0.05, "query_pre_attn_scalar": 1},
    "gemma3_text": {"head_dim": 8, "sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]},
    "mixtral": {"num_local_experts": 4},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "granite": {"embedding_multiplier": 12.0, "logits_scaling": 8.0, "attention_multiplier": 0.3},
    "qwen3": {"head_dim": 8},
    **{name: {} for name in ("llama", "qwen2", "gpt2", "gpt_neox", "phi3", "smollm3", "olmo")},
}


def stale_rope(model):
    model.config.rope_parameters["rope_theta"] = 500_000.0  # too late: the frequencies have been worked out


def wide_window(model):
    module = sys.modules[type(model).__module__]
    right = module.create_sliding_window_causal_mask

    def one_wider(config, **others):
        wider = type(config)(**config.to_dict() | {"sliding_window": config.sliding_window + 1})
        wider._attn_implementation = config._attn_implementation
        return right(config=wider, **others)

    module.create_sliding_window_causal_mask = one_wider


def no_soft_cap(model):
    for layer in model.model.layers:
        layer.self_attn.attn_logit_softcapping = None


def stale_scale(model):
    model.model.layers[1].self_attn.scaling = model.config.hidden_size**-0.5


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x.sigmoid()

    @staticmethod
    def backward(ctx, g):
        return g * ctx.saved_tensors[0].sigmoid()


def wrong_backward(model):
    model.model.layers[0].mlp.act_fn.forward = Swish.apply


def slightly_wrong_backward(model):
    """It is within the noise of bf16."""
    layer = model.model.layers[0].mlp.up_proj
    layer.forward = lambda x: F.linear(x, layer.weight.detach() + 0.97 * (layer.weight - layer.weight.detach()))


def detached_branch(model):
    model.model.layers[1].mlp.register_forward_hook(lambda module, args, output: output.detach())


def spoil_last_layer(model, way):
    """The layers before it are right, and none of these ways changes the forward pass by more than rounding."""

    def tensor_hook(x):
        if x.requires_grad:
            x.register_hook(lambda gradient: gradient / 2)
        return F.silu(x)

    def node_hook(x):
        if x.requires_grad:
            x.grad_fn.register_prehook(lambda gradients: (gradients[0] / 2,))
        return F.silu(x)

    def through_data(x):
        output = x.clone()
        output.data = F.silu(x)
        return output

    def without_gradients(x):
        with torch.no_grad():
            gate = x.sigmoid()
        return x * gate

    ways = {each.__name__: each for each in (tensor_hook, node_hook, through_data, without_gradients)}
    ways |= {"function": Swish.apply, "detach": lambda x: x * x.sigmoid().detach(), "nothing": F.silu}
    model.model.layers[-1].mlp.act_fn.forward = ways[way]


def wrong_head_gradient(model):
    weight = model.lm_head.weight
    model.lm_head.forward = lambda x: F.linear(x, weight / 2 + weight.detach() / 2)


def patched_rotation(model):
    def rotate_half(x):
        return torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2)

    sys.modules[type(model).__module__].rotate_half = rotate_half


def patched_norm(model):
    def forward(self, x):
        return self.weight * F.layer_norm(x, x.shape[-1:])

    type(model.model.norm).forward = forward


def stale_multiplier(model):
    model.model.embedding_multiplier = 1.0


class RoundedProduct(torch.autograd.Function):
    """Like some quantised kernels, it rounds its input, and misreads fp64."""

    @staticmethod
    def forward(ctx, x, matrix):
        ctx.save_for_backward(matrix)
        return F.linear(x.view(torch.float32)[..., : x.shape[-1]].bfloat16().to(x.dtype), matrix)

    @staticmethod
    def backward(ctx, g):
        return g @ ctx.saved_tensors[0], None


class Quantised(torch.nn.Module):
    def __init__(self, linear):
        super().__init__()
        self.in_features, self.bias = linear.in_features, None
        self.register_buffer("scale", linear.weight.detach().abs().amax(1, keepdim=True) / 127)
        self.weight = torch.nn.Parameter((linear.weight / self.scale).round().to(torch.int8), requires_grad=False)

    def forward(self, x):
        return RoundedProduct.apply(x, self.weight * self.scale)


def quantised(model):
    for layer in model.model.layers:
        layer.mlp.down_proj = Quantised(layer.mlp.down_proj)


def new_head(model):
    model.lm_head = torch.nn.Sequential(torch.nn.Linear(32, 32), model.lm_head)
    model.get_output_embeddings = lambda: None


def large(model):
    """It is taken for a model that fits neither in fp32 nor on one rank."""
    observer = "trainspec_observer."
    sys.modules[observer + "probes.replay"]._MOST_PARAMETERS = 0
    sys.modules[observer + "probes.whole_model"].MOST_PARAMETERS = 0
    sys.modules[observer + "sharding.unsharding"]._MOST_BYTES_ON_CPU = 0


def shard(model, words):
    from torch.distributed import fsdp

    torch.distributed.init_process_group("gloo")
    if "fsdp1" in words:
        policy = fsdp.wrap.ModuleWrapPolicy([type(model.model.layers[0])])
        return fsdp.FullyShardedDataParallel(model, auto_wrap_policy=policy, device_id=torch.device("cpu"))
    mesh = torch.distributed.init_device_mesh("cpu", (2,))
    for module in (*model.model.layers, model):
        fsdp.fully_shard(module, mesh=mesh)
    return model


def late_pad_token(model):
    model.config.pad_token_id = model.config.eos_token_id  # as the Trainer does for a tokenizer that pads with it


def dropout(model):
    for module in model.modules():
        if isinstance(module, modeling_llama.LlamaAttention):
            module.attention_dropout = 0.3


def checkpointing(model):
    model.gradient_checkpointing_enable()


def eager(model):
    model.set_attn_implementation("eager")


def bf16_weights(model):
    model.to(torch.bfloat16)


def inner_autocast(model):
    model.forward = torch.autocast(DEVICE, torch.bfloat16)(model.forward)  # as Accelerate does


def own_head(model):
    """No nn.Linear is then called in GPT-2, as under a fused loss."""
    weight = model.lm_head.weight
    model.lm_head.__class__ = type("Head", (torch.nn.Module,), {"forward": lambda _, x: F.linear(x, weight)})


def tf32(model):
    torch.set_float32_matmul_precision("high")


def newer_tf32(model):
    torch.backends.fp32_precision = "tf32"  # as the Trainer does for tf32=True


def liger(model):
    from liger_kernel.transformers import apply_liger_kernel_to_llama  # it needs a GPU

    apply_liger_kernel_to_llama(model=model)


PATCHES = [stale_rope, wide_window, no_soft_cap, stale_scale, wrong_head_gradient]
PATCHES += [wrong_backward, slightly_wrong_backward, detached_branch]
PATCHES += [patched_rotation, patched_norm, stale_multiplier, quantised, new_head, large]
PATCHES += [
    late_pad_token,
    dropout,
    checkpointing,
    eager,
    bf16_weights,
    inner_autocast,
    own_head,
    tf32,
    newer_tf32,
    liger,
]


def make_model(words, seed, source):
    family = next((word for word in words if word in FAMILIES), "llama")
    if source:
        model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    else:
        config = tiny.make_config(family, **(WIDE if "wide" in words else SHAPE), **FAMILIES[family])
        config.initializer_range = 1.0 if "noisy" in words else config.initializer_range
        config.num_hidden_layers = 4 if "large" in words else config.num_hidden_layers
        if "long" in words and family == "mistral":
            config.sliding_window = 224
        torch.manual_seed(seed)
        model = transformers.AutoModelForCausalLM.from_config(config)
    model.config.use_cache = False
    model.train()  # a change of mode would undo a patched forward
    for patch in PATCHES:
        if patch.__name__ in words:
            patch(model)
    for word in (word for word in words if word.startswith("last=")):
        spoil_last_layer(model, word.removeprefix("last="))
    if "lora" in words:
        model = peft.get_peft_model(model, peft.LoraConfig(r=2, target_modules="all-linear", lora_dropout=0.1))
    if "lora_scale" in words:
        model.base_model.model.model.layers[1].mlp.up_proj.scaling["default"] *= 2
    model.to(DEVICE).train()
    if "fsdp1" in words or "fsdp2" in words:
        return shard(model, words)
    if "traced" in words:  # it hides the inner modules, and compiles far sooner than the default backend
        return torch.compile(model, backend="eager")
    return torch.compile(model, dynamic=True) if "compiled" in words else model


def train(variant, source):
    words = variant.split("+")
    seed = int(next((word for word in words if word.isdigit()), 0))
    model, tokenizer = make_model(words, seed, source), tiny.make_tokenizer()
    if source:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, pad_token="<|im_end|>")
    rows = [tiny.encode(tokenizer, chat) for chat in tiny.make_chats(12 + seed, turns=2)[seed:]]
    for row in rows if os.environ.get("RANK") == "1" else []:  # other rows, with as many targets
        row["input_ids"][1] = row["input_ids"][2]
    for row in rows[::4]:  # so that the micro-batches are uneven
        row["labels"][-8:] = [-100] * 8
    for row in rows if "long" in words else []:  # a prompt that is longer than a replay of the wide model affords
        row["input_ids"], row["labels"] = ([5, 6, 7] * 60 + row["input_ids"] * 4), [-100] * 180 + row["labels"] * 4
    packs = "packed" in words
    collate = transformers.DataCollatorWithFlattening() if packs else transformers.DataCollatorForSeq2Seq(tokenizer)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5 if source else 1e-2, weight_decay=0)
    half = torch.autocast(DEVICE, torch.bfloat16) if "bf16" in words else contextlib.nullcontext()
    for first in range(0, len(rows), 4):
        batches = [collate(rows[start : start + 2]) for start in (first, first + 2)]
        counts = [int((batch["labels"][:, 1:] != -100).sum()) for batch in batches]
        for batch, count in zip(batches, counts, strict=True):
            with half:
                loss = model(**{name: each.to(DEVICE) for name, each in batch.items()}).loss
            (loss / len(batches) if "mean_of_means" in words else loss * count / sum(counts)).backward()
        optimizer.step()
        optimizer.zero_grad()


train(sys.argv[-1], sys.argv[2] if sys.argv[1] == "--source" else None)
