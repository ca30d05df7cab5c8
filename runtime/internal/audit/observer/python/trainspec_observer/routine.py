"""Spares a step's later micro-batches the hooks on modules of which its first has shown all that there is to know."""

from __future__ import annotations

from collections.abc import Iterable

from torch import Tensor, nn

# The ids of the modules whose calls are not followed just now.
passed_over: set[int] = set()


class Routine:
    """What one model's calls go through. Its first call in a step is followed whole."""

    def __init__(self) -> None:
        # Holding the modules keeps their ids from being used again.
        self._modules: dict[int, nn.Module] = {}
        self._needed: set[int] = set()
        self._is_known = self._may_pass_over = False

    def call_begins(self) -> None:
        self._may_pass_over = self._is_known

    def follow_whole(self) -> None:
        """Holds for the call that has just begun."""
        self._may_pass_over = False

    def saw(self, module: nn.Module, output: Tensor) -> None:
        if not self._is_known:
            self._modules[id(module)] = module
        elif isinstance(module, nn.Embedding) and id(module) not in self._modules:
            # With other tokens, any module may give their logits.
            self._may_pass_over = False
            passed_over.clear()
        elif self._may_pass_over and output.requires_grad:  # until then, the model may serve as a frozen reference
            self._may_pass_over = False
            passed_over.update(self._modules.keys() - self._needed)

    def need(self, module: nn.Module) -> None:
        self._needed.add(id(module))

    def need_all(self) -> None:
        self._needed.update(self._modules)

    def call_ended(self, outputs: Iterable[Tensor]) -> None:
        self._is_known |= any(each.requires_grad for each in outputs)
