"""Takes micro-batches through the script's model again, and sketches what each part of it computes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from .. import records, rerun, sketches, tensors
from ..adapters import unwrap
from ..forward import Call, dtypes_of
from ..rerun import CannotProbe
from ..tokens import packs, targets
from ..tokens.reading import Tokens
from ..versions import current_autocast
from . import excerpt, export


@dataclass
class MicroBatch:
    tokens: Tokens
    # The number that the script differentiated, if it was one.
    loss: Tensor | None


@dataclass
class _Seen:
    """What one call showed. Inside torch.compile that is only its output."""

    output: Any = None
    inputs: dict[str, Any] | None = None
    layers: dict[int, Tensor] = field(default_factory=dict)
    hidden: Tensor | None = None


class Repeat:
    def __init__(self, model: Any, listen: Callable[[Any], Any], compiled: bool) -> None:
        self.model, self.compiled = model, compiled
        self.rows: list[records.ReplayRow] = []
        self.own_mask = False
        self.last_position = 0
        self.dtypes: set[torch.dtype] = set()
        self._excerpt, self._listen = excerpt.Excerpt(model), listen
        stack = next(each for each in model.base_model.children() if isinstance(each, nn.ModuleList))
        self._layers = {id(layer): number for number, layer in enumerate(stack)}
        self._log_probabilities: list[Tensor] = []
        self._activations: dict[int, list[Tensor]] = {}
        self._gradients: dict[str, Tensor] = {}

    def sketches(self) -> dict[str, Tensor]:
        found = {"log_probability tokens": torch.cat(self._log_probabilities)}
        for number, parts in self._activations.items():
            if len(parts) == len(self._log_probabilities):
                found[f"activation layer {number}"] = sketches.fold(torch.cat(parts))
        return sketches.fetched(found | {f"gradient {name}": each for name, each in self._gradients.items()})

    def add(self, micro_batch: MicroBatch) -> None:
        tokens = micro_batch.tokens
        call, ids, wanted = tokens.lookup.call, tokens.ids, tokens.as_rows(tokens.fit.targets)
        supervised, weights = tokens.supervised, _token_weights(tokens)
        kept = self._excerpt.choose(supervised, _real(tokens.layout, ids))
        if not kept.any():
            return
        if (supervised & ~kept).any() and not self.compiled and self._excerpt.can_cut(call, ids.shape):
            call, part = excerpt.cut(call, kept), excerpt.bounds(kept)
            ids, wanted, weights, kept = ids[part], wanted[part], weights[part], kept[part]
            supervised = supervised[part] & kept
        is_fused = tokens.is_fused or tokens.width != self.model.config.vocab_size
        if not is_fused and not self.compiled:  # some loss kernels overwrite the logits
            call = replace(call, kwargs={name: each for name, each in call.kwargs.items() if name != "labels"})
        if self.compiled and not self.rows:
            with rerun.without_compiler():  # a compiled call hides an autocast that lies within it
                self._forward(call)
        seen = self._forward(call)
        layout, positions = self._layout(seen, ids)
        self.last_position = max(self.last_position, int(positions.max()))
        kept &= _real(layout, ids)  # a wrapper may make the mask
        trained = kept & supervised
        if not trained.any():
            return
        kept &= trained.any(1, keepdim=True)
        with torch.enable_grad(), rerun.autocast_as(call.autocast):
            logits = self._logits(seen, trained)
            log_probabilities = (
                logits.float().log_softmax(1).gather(1, wanted[trained][:, None].to(logits.device))[:, 0]
            )
            own_loss = getattr(seen.output, "loss", None)
            if is_fused and own_loss is not None and trained.equal(supervised) and self._is_plain(micro_batch):
                weights = torch.full_like(weights, float(weights[trained].median()))
                loss = own_loss * float(weights[0, 0] * -log_probabilities.detach().sum() / own_loss.detach())
            else:
                loss = -(weights[trained].to(logits.device) * log_probabilities).sum()
        loss.backward()
        self._take(seen, kept, log_probabilities)
        self._add_rows(ids, positions, layout, kept, wanted, weights)

    def _forward(self, call: Call) -> _Seen:
        seen = _Seen()

        def listener(original: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
            output = original(module, *args, **kwargs)
            if module is self.model:
                seen.output = output
            elif module is self.model.base_model:
                seen.inputs = excerpt.arguments(replace(call, module=module, args=args, kwargs=kwargs))
                seen.hidden = output[0]
            elif id(module) in self._layers:
                seen.layers[self._layers[id(module)]] = tensors.within(output)[0].detach()
            elif isinstance(output, Tensor):
                self.dtypes.update(dtypes_of(module, output, current_autocast()))
            return output

        before = rerun.random_states()
        with torch.enable_grad(), self._listen(listener), rerun.autocast_as(call.autocast):
            fresh = rerun.with_arguments(call, torch.clone)
            output = (call.module if self.compiled else unwrap(call.module))(*fresh.args, **fresh.kwargs)
        if before != rerun.random_states():
            raise CannotProbe("the model draws random numbers for something other than dropout")
        self.dtypes.update(call.autocast.values())
        if excerpt.is_direct(call, self.model):
            seen.output, seen.inputs = output, seen.inputs or excerpt.arguments(call)
        return seen

    def _layout(self, seen: _Seen, ids: Tensor) -> tuple[packs.Layout, Tensor]:
        """Also gives each token's position."""
        if seen.inputs is None or not isinstance(seen.inputs.get("input_ids"), Tensor):
            raise CannotProbe("the model is not given token ids")
        if seen.inputs["input_ids"].shape != ids.shape or not seen.inputs["input_ids"].to(ids).equal(ids):
            raise CannotProbe("the model is given other token ids when it is run again")
        if seen.inputs.get("token_type_ids") is not None and self.model.config.model_type == "gpt2":
            raise CannotProbe("the built-in trainer takes no token types")
        mask, positions = seen.inputs.get("attention_mask"), seen.inputs.get("position_ids")
        self.own_mask |= mask is not None and not (isinstance(mask, Tensor) and mask.shape == ids.shape)
        named = {name: each for name, each in seen.inputs.items() if isinstance(each, Tensor)}
        positions = torch.arange(ids.shape[1]) if positions is None else positions
        return packs.find(ids, named, [], lambda each: each.reshape(ids.shape)), positions.to(ids).expand_as(ids)

    def _logits(self, seen: _Seen, trained: Tensor) -> Tensor:
        logits = getattr(seen.output, "logits", None)
        if isinstance(logits, Tensor) and logits.requires_grad and logits.shape[:2] == trained.shape:
            return logits[trained.to(logits.device)]
        if seen.hidden is None:
            raise CannotProbe("neither the logits nor the last hidden state can be seen")
        logits = self.model.get_output_embeddings()(seen.hidden[trained.to(seen.hidden.device)])
        cap = getattr(self.model.config, "final_logit_softcapping", None)
        return logits if cap is None else cap * (logits / cap).tanh()

    def _is_plain(self, micro_batch: MicroBatch) -> bool:
        """Whether the loss was a mere cross entropy of equal weights, so that its fused kernel can be tried."""
        tokens = micro_batch.tokens
        if micro_batch.loss is None or any("experts" in name for name, _ in self.model.named_parameters()):
            return False
        tolerance = 1e-2 if self.dtypes - {torch.float32} else 1e-4
        weights = _token_weights(tokens)[tokens.supervised]
        usual = weights.median()
        share = float(usual * tokens.fit.cross_entropy.sum()) / float(micro_batch.loss)
        return abs(share - 1) < tolerance and float((weights / usual - 1).abs().quantile(0.9)) < 5 * tolerance

    def _take(self, seen: _Seen, kept: Tensor, log_probabilities: Tensor) -> None:
        self._log_probabilities.append(log_probabilities.detach())
        for number, output in seen.layers.items():
            # A few tokens of a trained model are a hundred times as large as the rest.
            scaled = nn.functional.normalize(output[kept.to(output.device)].float(), dim=1)
            self._activations.setdefault(number, []).append(scaled)
        for whole_name, weight in export.weights(self.model).items():
            if weight.grad is not None:
                for name, gradient in sketches.unfused(whole_name, tensors.local(weight.grad)):
                    self._gradients[name] = sketches.fold(gradient) + self._gradients.get(name, 0)
                weight.grad = None

    def _add_rows(
        self, ids: Tensor, positions: Tensor, layout: packs.Layout, kept: Tensor, wanted: Tensor, weights: Tensor
    ) -> None:
        starts = torch.zeros_like(kept) if layout.starts is None else layout.starts
        columns = {"ids": ids, "positions": positions, "samples": starts.cumsum(1), "targets": wanted}
        columns["weights"] = weights.masked_fill(wanted == targets.NO_TARGET, 0)
        for row, chosen in enumerate(kept):
            if chosen.any():
                self.rows.append(records.ReplayRow(**{name: each[row][chosen] for name, each in columns.items()}))


def _real(layout: packs.Layout, ids: Tensor) -> Tensor:
    return torch.ones_like(ids, dtype=torch.bool) if layout.real is None else layout.real


def _token_weights(tokens: Tokens) -> Tensor:
    """A token whose weight did not show gets that of the rest of its row. Both sides take the same, so any will do."""
    weights = tokens.as_rows(tokens.fit.weights).masked_fill(~tokens.supervised, torch.nan)
    usual = weights.nanmedian(1, keepdim=True).values.nan_to_num(float(weights.nanmedian().nan_to_num(1)))
    return torch.where(weights.isnan(), usual, weights)
