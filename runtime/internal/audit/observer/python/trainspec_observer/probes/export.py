"""Writes a live transformers model, and its LoRA adapter, as the built-in trainer reads them."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from .. import adapters, catalog, heap, records, sketches
from ..rerun import CannotProbe
from ..weight import Weight

_DECORATION = re.compile(r"\.base_layer(?=\.)|(?<=\.lora_[AB])\.[^.]+(?=\.)|\.modules_to_save\.[^.]+(?=\.)")


def weights(model: nn.Module) -> dict[str, Tensor]:
    """By the names that they have without wrappers. peft keeps the original of a module that it trains whole."""
    named = [(name, each) for name, each in model.named_parameters() if ".original_module." not in name]
    found = {plain_name(name): each for name, each in named}
    if len(found) < len(named):
        raise CannotProbe("the model has several adapters")
    return found


def as_in_a_checkpoint(weights: Iterable[Weight], known: catalog.Catalog) -> dict[str, Tensor]:
    """Leaves out of each name whatever is wrapped around a model of transformers'."""
    named = {}
    for weight in weights:
        prefix, module = "", weight.owner
        while module is not None:
            prefix = known.name_of(module) + "." if heap.derives_from(type(module), "PreTrainedModel") else prefix
            module = known.parents.get(id(module))
        name = plain_name(weight.name.removeprefix(prefix))
        is_ambiguous = not name or sum(each.name == weight.name for each in known.weights) > 1
        named[f"{name}#{weight.number}" if is_ambiguous else name] = _whole(weight, known)
    return named


def _whole(weight: Weight, known: catalog.Catalog) -> Tensor:
    """Gathers a weight that lies in a flat buffer, with its gradient. Every rank must ask."""
    if (span := weight.span) is None:
        return weight.tensor
    whole = span.gather(span.values, torch.float32, known.device)
    whole.grad = span.gather(span.within(span.stored.grad), torch.float32, known.device)
    return whole


@functools.lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """As it is without wrappers and without the name of peft's adapter."""
    return _DECORATION.sub("", f".{adapters.without_wrappers(name)}.").strip(".")


def lora(model: nn.Module) -> records.LoRA | None:
    """The adapter as its config declares it, which the layers may not follow."""
    layers = {plain_name(name): each for name, each in model.named_modules() if "lora_A" in each._modules}
    if not layers:
        return None
    configs: list[Any] = list(getattr(model, "peft_config", {}).values())
    if len(configs) != 1 or any(each.merged or each.disable_adapters for each in layers.values()):
        raise CannotProbe("the model's adapters are not one LoRA of peft's that is switched on")
    config = configs[0]
    if config.rank_pattern or config.alpha_pattern or any(getattr(each, "lora_variant", 0) for each in layers.values()):
        raise CannotProbe("the built-in trainer has only plain LoRA, of one rank and alpha")
    return records.LoRA(
        r=config.r,
        alpha=config.lora_alpha * (config.r**0.5 if config.use_rslora else 1),
        target_modules=list(layers),
        modules_to_save=[
            plain_name(name) for name, each in model.named_modules() if "modules_to_save" in each._modules
        ],
    )


def write(model: Any, adapter: records.LoRA | None, directory: str) -> None:
    named = weights(model)
    config = json.loads(model.config.to_json_string(use_diff=False))
    config["tie_word_embeddings"] = model.get_output_embeddings().weight is model.get_input_embeddings().weight
    # The Trainer copies the tokenizer's pad token into the config, long after the embedding has read it.
    config["pad_token_id"] = getattr(model.get_input_embeddings(), "padding_idx", config.get("pad_token_id"))
    _write_json(directory, "config.json", config)
    base = {name: each for name, each in named.items() if ".lora_" not in name}
    # A head that shares the embedding which peft has set aside has no name of its own among the weights.
    head = next(plain_name(name) for name, each in model.named_modules() if each is model.get_output_embeddings())
    if not config["tie_word_embeddings"]:
        base.setdefault(head + ".weight", model.get_output_embeddings().weight)
    sketches.write(os.path.join(directory, "model.safetensors"), base)
    if adapter is not None:
        saved = tuple(module + "." for module in adapter.modules_to_save)
        trained = {name: each for name, each in named.items() if name not in base or name.startswith(saved)}
        _write_json(directory, "adapter_config.json", {"r": adapter.r, "lora_alpha": adapter.alpha})
        sketches.write(os.path.join(directory, "adapter_model.safetensors"), trained)


def _write_json(directory: str, name: str, content: dict[str, Any]) -> None:
    with open(os.path.join(directory, name), "w", encoding="utf-8") as file:
        json.dump(content, file)
