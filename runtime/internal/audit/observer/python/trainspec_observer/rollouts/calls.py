"""A call of a language model that gets no gradient, and the network that it ran."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from .. import adapters, places, records, rerun, tensors
from ..catalog import Catalog
from ..forward import name_tensors
from ..precision import is_half
from ..tokens import packs
from ..tokens.heads import is_near_vocabulary, is_norm
from ..versions import current_autocast

_WEIGHTS_IN_DIGEST = 8


def ids_of(module: nn.Module, args: Any, kwargs: Any) -> Tensor | None:
    """A decoder's tokens would mean nothing without its encoder's."""
    first = kwargs.get("input_ids", next(iter(tensors.within((args, kwargs))), None))
    is_ids = type(first) is Tensor and tensors.is_integer(first) and first.dim() == 2 and first.numel()
    is_decoder = any(name.startswith(("decoder_", "encoder_outputs")) for name in kwargs)
    return first if is_ids and not is_decoder and vocabularies(module) else None


@functools.lru_cache(16)
def vocabularies(module: nn.Module) -> list[int]:
    return [each.num_embeddings for each in module.modules() if isinstance(each, nn.Embedding)]


def is_vocabulary(width: int, module: nn.Module) -> bool:
    return any(is_near_vocabulary(width, rows) for rows in vocabularies(module))


def _is_head(layer: nn.Linear, model: nn.Module) -> bool:
    """A layer of another kind may be as wide as the vocabulary, but then it is not the only one."""
    alike = (
        each for each in model.modules() if isinstance(each, nn.Linear) and each.out_features == layer.out_features
    )
    return is_vocabulary(layer.out_features, model) and sum(1 for _ in alike) == 1


def logits_in(output: Any, module: nn.Module, ids: Tensor) -> Tensor | None:
    """They may be only those of the last positions."""
    for each in tensors.within(output):
        is_laid_out = each.dim() in (2, 3) and len(each) == len(ids) and type(each) is Tensor
        # A fused loss gives a number for each position, and there may be as many positions as tokens in the vocabulary.
        is_laid_out = is_laid_out and (each.dim() == 3 or abs(each.shape[1] - ids.shape[1]) > 1)
        if is_laid_out and each.is_floating_point() and is_vocabulary(each.shape[-1], module):
            logits = each.detach().reshape(len(ids), -1, each.shape[-1])
            return logits if logits.shape[1] <= ids.shape[1] else None
    return None


def _parts_that_run(module: nn.Module) -> Iterator[nn.Module]:
    is_switched_off = getattr(module, "disable_adapters", None) is True and "base_layer" in module._modules
    for each in [module.base_layer] if is_switched_off else module.children():
        yield from (each, *_parts_that_run(each))


class Untrained:
    def __init__(self, module: nn.Module, ids: Tensor, args: Any, kwargs: Any, steps: int) -> None:
        self.module, self.ids, self.steps, self.place = module, ids.clone(), steps, places.caller()
        named = name_tensors(module, args, kwargs)
        self.has_mask = len(tensors.within((args, kwargs))) > 1 and any("pos" not in name for name in list(named)[1:])
        self.layout = packs.find(self.ids, named, [], lambda each: each.reshape(ids.shape))
        self.used: dict[nn.Module, None] = {}
        self.hidden: Tensor | None = None
        # A wrapper, such as one with a value head, may not return them.
        self._inner_logits: Tensor | None = None
        self.autocast = current_autocast()
        self._normalised = 0
        self._states = rerun.random_states()

    def saw(self, module: nn.Module, output: Any) -> None:
        self.used[module] = None
        for each in tensors.within(output, depth=1)[:1]:
            if each.dim() == 3 and each.shape[:2] == self.ids.shape and type(each) is Tensor:
                self.hidden, self.autocast = each.detach(), self.autocast or current_autocast()
                self._normalised = each.data_ptr() if is_norm(module) else self._normalised
                if isinstance(module, nn.Linear) and _is_head(module, self.module):
                    self._inner_logits = self.hidden

    def logits(self, output: Any) -> Tensor | None:
        returned, inner, self._inner_logits = logits_in(output, self.module, self.ids), self._inner_logits, None
        return inner if returned is None or returned.data_ptr() == self._normalised else returned

    def end(self) -> None:
        self.used[self.module] = None
        self._draws_noise = self._states != rerun.random_states()
        # Inside torch.compile, no module is seen to be called.
        closed = (each for each in self.used if each._modules and self.used.keys().isdisjoint(each.children()))
        self._unseen = [part for each in closed for part in _parts_that_run(each)]
        weights = [each for module in (*self.used, *self._unseen) for each in module.parameters(recurse=False)]
        self._is_half = bool(self.autocast) or any(map(is_half, weights))
        weights = [each for each in weights if each.numel() and tensors.is_readable(each)]
        chosen = weights[:: -(-len(weights) // _WEIGHTS_IN_DIGEST) or 1]
        self._digest = sum(int(tensors.digest(tensors.sample(each))) for each in chosen) % (1 << 62)

    def identity(self, catalog: Catalog) -> tuple[nn.Module, bool]:
        return adapters.unwrap(self.module), self.trained_share(catalog) > 0.5

    def head(self, catalog: Catalog) -> nn.Linear | None:
        """The layer that a fused loss multiplies by, without calling it. It may lie beside the module."""
        parents = [each for each in catalog.found("Module") if self.module in vars(each).get("_modules", {}).values()]
        for each in [*self.module.modules(), *(child for parent in parents for child in parent.children())]:
            if isinstance(each, nn.Linear) and each not in self.used and is_vocabulary(each.out_features, self.module):
                is_whole = type(each.weight.data) is Tensor and each.weight.dim() == 2
                if is_whole and self.hidden is not None and each.weight.shape[1] == self.hidden.shape[-1]:
                    return each
        return None

    def may_hide_policy(self, catalog: Catalog) -> bool:
        """Whether it is the policy then turns on modules that a switch of the script's may have left out."""
        return bool(self._unseen) and self.trained_share(catalog) <= 0.5 < self.trained_share(catalog, self._unseen)

    def trained_share(self, catalog: Catalog, more: Iterable[nn.Module] = ()) -> float:
        owners = {each.owner for each in catalog.weights if each.number in catalog.held and each.tensor.requires_grad}
        return len(owners.intersection((*self.used, *more))) / max(1, len(owners))

    def record(self, number: int, catalog: Catalog) -> records.Network:
        name, at = type(adapters.unwrap(self.module)).__name__, places.describe(self.place)
        return records.Network(
            number, name, at, self.trained_share(catalog), self._digest, self._is_half, self._draws_noise
        )


def centred(logits: Tensor, tokens: Tensor) -> Tensor:
    """Each token's logit, less the mean. A temperature only scales that, so it shows whether two networks are one."""
    return pick(logits - logits.nan_to_num(neginf=0).mean(1, keepdim=True), tokens)


def pick(values: Tensor, tokens: Tensor) -> Tensor:
    return torch.gather(values, 1, tokens.clamp(0, values.shape[1] - 1).to(values.device)[:, None])[:, 0]
