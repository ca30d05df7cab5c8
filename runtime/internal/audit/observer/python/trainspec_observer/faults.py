"""The bugs that `trainspec mutate` can inject into a script. Each has the name of its twin in the built-in trainer."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from . import recording, records, tensors
from .tokens.reading import Tokens


@functools.cache
def _acted() -> None:
    recording.write(records.Milestone("mutated"))


class Fault:
    """The seams at which a fault can act. This class does nothing at any."""

    end_token: int | None = None

    def enter(self, module: nn.Module) -> None:
        """Comes before each outermost call."""

    def leave(self, module: nn.Module, output: Any) -> Any:
        """May replace what an outermost call gives."""
        return output

    def reweigh(self, tokens: Tokens, gradient: Tensor) -> Tensor | None:
        """May replace the gradient of the logits."""
        return None

    def gradient_factor(self, passes: int) -> float:
        """Multiplies a step's gradients, once its backward passes are done."""
        return 1

    def clip(self, run: Callable[[], Any], gradients: Callable[[], list[Tensor]]) -> Any:
        return run()

    def before_step(self, optimizer: Optimizer) -> None:
        pass

    def saving(self, content: Any) -> Any:
        return content


def _scaled(tokens: Tokens, gradient: Tensor, factors: Tensor) -> Tensor:
    fit = tokens.fit
    fit.weights, fit.targets = fit.weights * factors, fit.targets.masked_fill(factors == 0, -1)
    fit.cross_entropy = fit.cross_entropy / factors.masked_fill(factors == 0, 1)  # the script's loss stays
    return (gradient * factors.view(*gradient.shape[:-1], 1)).to(gradient.dtype)


class MeanOfMeans(Fault):
    """Gives each micro-batch the first one's share, and then restores the step's total."""

    def __init__(self) -> None:
        self.shares: list[float] = []

    def reweigh(self, tokens: Tokens, gradient: Tensor) -> Tensor | None:
        weights = tokens.fit.weights[tokens.fit.targets >= 0]
        if not len(weights) or not (weights.nan_to_num(1) > 0).all() or weights.isnan().all():
            return None
        self.shares.append(float(weights.nanmedian()) * len(weights))
        factor = self.shares[0] / self.shares[-1]
        if abs(factor - 1) > 0.02:
            _acted()
        return _scaled(tokens, gradient, torch.full_like(tokens.fit.weights, factor))

    def gradient_factor(self, passes: int) -> float:
        shares, self.shares = self.shares, []
        # Ranks that hold one gradient must scale it alike.
        if not shares or _world_size() > 1:
            return 1
        return sum(shares) / (shares[0] * len(shares))


class LossTimesAccumulation(Fault):
    def gradient_factor(self, passes: int) -> float:
        if passes > 1:
            _acted()
        return passes


class _Miscount(Fault):
    """Multiplies a step's gradients by the ratio of two counts, each taken over all passes and ranks."""

    def __init__(self) -> None:
        self.counts: list[Tensor] = []

    def gradient_factor(self, passes: int) -> float:
        counts, self.counts = self.counts, []
        if not counts:
            return 1
        total = torch.stack(counts).sum(0)
        if _world_size() > 1:
            torch.distributed.all_reduce(total)
        return int(total[0]) / max(1, int(total[1]))


class CountBeforeShift(_Miscount):
    def reweigh(self, tokens: Tokens, gradient: Tensor) -> None:
        supervised = int(tokens.supervised.sum())
        self.counts.append(torch.tensor([supervised, supervised + len(tokens.ids)], device=gradient.device))
        _acted()


class HalvedWeightGradient(torch.autograd.Function):
    """A linear layer without its bias."""

    @staticmethod
    def forward(context: Any, hidden: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(hidden, weight)
        return hidden @ weight.T

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        hidden, weight = (each.to(gradient.dtype) for each in context.saved_tensors)
        _acted()
        return gradient @ weight, gradient.flatten(0, -2).T @ hidden.flatten(0, -2) / 2


class _InTokenModel(Fault):
    """Knows the first embedding that the script calls, which takes the tokens."""

    table: nn.Embedding | None = None

    def enter(self, module: nn.Module) -> None:
        if self.table is None:
            self.table = next((each for each in module.modules() if isinstance(each, nn.Embedding)), None)
            if self.table is not None and self.table is not module:
                self.table.register_forward_hook(lambda _module, _args, embedded: self.mix(embedded))

    def leave(self, module: nn.Module, output: Any) -> Any:
        """Where the script calls the embedding itself, the probes start from what that call gave."""
        return self.mix(output) if module is self.table else output

    def mix(self, embedded: Tensor) -> Tensor:
        return embedded


class WrongHeadGradient(_InTokenModel):
    head: nn.Linear | None = None

    def enter(self, module: nn.Module) -> None:
        super().enter(module)
        if self.table is None or self.head is not None:
            return
        size = self.table.num_embeddings
        heads = [each for each in module.modules() if type(each) is nn.Linear and each.out_features == size]
        if heads and heads[-1].weight.requires_grad:
            self.head = head = heads[-1]
            head.forward = lambda x: (
                HalvedWeightGradient.apply(x, head.weight) + (0 if head.bias is None else head.bias)
            )


class SeesFuture(_InTokenModel):
    """Attention has too many spellings to unmask, so each token's embedding takes in the later ones."""

    def mix(self, embedded: Tensor) -> Tensor:
        _acted()
        return embedded + embedded.mean(-2, keepdim=True) + embedded.roll(-1, -2) / 2


class PacksAttend(_InTokenModel):
    """Each token's embedding takes in the earlier ones of its whole row."""

    def mix(self, embedded: Tensor) -> Tensor:
        counts = torch.arange(1, embedded.shape[-2] + 1, device=embedded.device)[:, None]
        return embedded + (embedded.cumsum(-2) / counts).to(embedded.dtype)

    def reweigh(self, tokens: Tokens, gradient: Tensor) -> None:
        if tokens.layout.starts is not None:
            _acted()


class PadMasksEos(_Miscount):
    def reweigh(self, tokens: Tokens, gradient: Tensor) -> Tensor | None:
        if self.end_token is None:
            return None
        supervised, ends = tokens.fit.targets >= 0, tokens.fit.targets == self.end_token
        self.counts.append(torch.stack([supervised.sum(), (supervised & ~ends).sum()]))
        if ends.any():
            _acted()
        return _scaled(tokens, gradient, (~ends).float())


class ResumeFreezesRate(Fault):
    def __init__(self) -> None:
        self.rates: dict[int, float] = {}

    def before_step(self, optimizer: Optimizer) -> None:
        for group in optimizer.param_groups:
            first = self.rates.setdefault(id(group), float(group["lr"]))
            if first != float(group["lr"]):
                _acted()
                group["lr"] = first


class NormPerRank(Fault):
    """A norm that is too large by the root of the ranks clips by that much more."""

    def clip(self, run: Callable[[], Any], gradients: Callable[[], list[Tensor]]) -> Any:
        before, norm = tensors.norm(gradients()[0]), run()
        if tensors.norm(gradients()[0]) != before and _world_size() > 1:
            _acted()
            for gradient in gradients():
                gradient /= _world_size() ** 0.5
        return norm


class AdapterSavedAsZero(Fault):
    def saving(self, content: Any) -> Any:
        if not isinstance(content, dict) or not any("lora_B" in str(name) for name in content):
            return content
        _acted()
        return {name: torch.zeros_like(each) if "lora_B" in str(name) else each for name, each in content.items()}


def _world_size() -> int:
    return int(torch.distributed.get_world_size()) if torch.distributed.is_initialized() else 1


BY_NAME: dict[str, type[Fault]] = {
    "": Fault,
    "mean_of_means": MeanOfMeans,
    "loss_times_accumulation": LossTimesAccumulation,
    "count_before_shift": CountBeforeShift,
    "wrong_head_gradient": WrongHeadGradient,
    "packs_attend": PacksAttend,
    "sees_future": SeesFuture,
    "pad_masks_eos": PadMasksEos,
    "resume_freezes_rate": ResumeFreezesRate,
    "norm_per_rank": NormPerRank,
    "adapter_saved_as_zero": AdapterSavedAsZero,
}
