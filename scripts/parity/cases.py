"""The small models and training settings whose curves are recorded."""

from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

VOCABULARY = 97

# Uneven lengths, accumulation, a short last step, warmup, decay and active clipping.
SETTINGS: Json = {
    "max_steps": 20,
    "micro_batch_size": 2,
    "gradient_accumulation_steps": 2,
    "optimizer": "adamw",
    "learning_rate": 2e-3,
    "lr_scheduler": "linear",
    "warmup_steps": 3,
    "weight_decay": 0.1,
    "max_grad_norm": 0.5,
}


@dataclass
class Case:
    config: Json
    settings: Json = field(default_factory=dict)
    rows: str = "short"


SHAPE: Json = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 128,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
GROUPED: Json = SHAPE | {"num_key_value_heads": 2}
LLAMA: Json = GROUPED | {"model_type": "llama"}
QWEN2: Json = GROUPED | {"model_type": "qwen2"}
NEOX: Json = SHAPE | {"model_type": "gpt_neox", "rotary_pct": 0.5}
GPT2: Json = {
    "model_type": "gpt2",
    "vocab_size": VOCABULARY,
    "n_embd": 32,
    "n_layer": 2,
    "n_head": 4,
    "n_positions": 128,
    "embd_pdrop": 0,
    "resid_pdrop": 0,
    "attn_pdrop": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
QWEN1: Json = SHAPE | {"model_type": "qwen", "intermediate_size": 96, "kv_channels": 8, "seq_length": 128}
# Wide enough for 8-bit state, and for several blocks of NF4 scales.
WIDE: Json = LLAMA | {"hidden_size": 128, "intermediate_size": 160, "num_hidden_layers": 1}
LORA: Json = {"r": 4, "alpha": 8}


def rope(key: str, **values: Any) -> Case:
    return Case(LLAMA | {key: values}, {"max_steps": 4})


def neox_option(**options: Any) -> Case:
    config = NEOX | {"model_type": "trainspec_gpt_neox", "rotary_pct": 1, "use_parallel_residual": False}
    return Case(config | options, {"max_steps": 6}, rows="long")


LLAMA3_ROPE: Json = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}
LONG_ROPE: Json = {
    "short_factor": [1.0, 1.5, 2.0, 4.0],
    "long_factor": [2.0] * 4,
    "original_max_position_embeddings": 64,
}
SPARSE = ["local", "sparse_fixed", "sparse_variable", "bigbird", "bslongformer", "gmlp"]

CASES: dict[str, Case] = {
    "llama": Case(LLAMA | {"tie_word_embeddings": True, "pad_token_id": 5, "rope_theta": 1000.0}),
    "llama_biased": Case(
        LLAMA | {"attention_bias": True, "mlp_bias": True, "head_dim": 16},
        {"lr_scheduler": "cosine", "warmup_steps": 0, "warmup_ratio": 0.12, "adam_beta2": 0.95, "adam_epsilon": 1e-6},
    ),
    "llama_sgd": Case(LLAMA, {"optimizer": "sgd", "learning_rate": 0.5, "weight_decay": 0, "lr_scheduler": "constant"}),
    "llama_sm3": Case(LLAMA, {"optimizer": "sm3", "max_steps": 10}),
    "llama_8bit": Case(WIDE, {"optimizer": "adamw_8bit", "max_steps": 10, "weight_decay": 0, "learning_rate": 5e-4}),
    "qwen2": Case(QWEN2 | {"rope_parameters": {"rope_type": "default", "rope_theta": 500.0}}),
    "qwen2_window": Case(
        QWEN2 | {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1}, {"max_steps": 4}
    ),
    "qwen3": Case(GROUPED | {"model_type": "qwen3", "head_dim": 16, "tie_word_embeddings": True}),
    "qwen": Case(QWEN1, {"weight_decay": 0}),
    "mistral": Case(GROUPED | {"model_type": "mistral", "sliding_window": 7}),
    "gpt2": Case(GPT2),
    "gpt2_depth_scaled": Case(
        GPT2 | {"scale_attn_by_inverse_layer_idx": True, "activation_function": "relu"}, {"max_steps": 4}
    ),
    "gpt_neox": Case(NEOX),
    "rope_linear": rope("rope_scaling", type="linear", factor=4.0),
    "rope_dynamic": rope("rope_scaling", type="dynamic", factor=2.0),
    "rope_llama3": rope("rope_scaling", rope_type="llama3", factor=8.0, **LLAMA3_ROPE),
    "rope_yarn": rope(
        "rope_parameters", rope_type="yarn", rope_theta=100.0, factor=4.0, original_max_position_embeddings=32
    ),
    "rope_longrope": rope("rope_parameters", rope_type="longrope", **LONG_ROPE),
    "lora": Case(LLAMA, {"lora": LORA}),
    "lora_untied": Case(
        LLAMA | {"tie_word_embeddings": True},
        {
            "lora": LORA
            | {"target_modules": ["q_proj", "mlp.down_proj"], "modules_to_save": ["embed_tokens", "lm_head"]}
        },
    ),
    "lora_gpt2": Case(GPT2, {"lora": LORA, "max_steps": 10}),
    "qlora": Case(WIDE, {"lora": LORA | {"quantize": "nf4"}, "max_steps": 10}),
    "neox_unbiased": neox_option(attention_bias=False, use_bias_in_norms=False, use_parallel_residual=True),
    **{f"neox_{name}": neox_option(pos_emb=name) for name in ["learned", "sinusoidal", "rpe", "alibi", "none"]},
    **{f"neox_{name}": neox_option(attention_config=[name, name]) for name in SPARSE},
    "neox_mixed": neox_option(attention_config=["flash", "local"]),
}
