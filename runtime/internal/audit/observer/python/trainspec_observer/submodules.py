"""Lists a model's modules, as every pass needs several times. Module.modules is slower."""

from __future__ import annotations

from torch import nn


def submodules(*models: nn.Module) -> list[nn.Module]:
    """Each comes once and before its children, and the models are among them."""
    found: dict[int, nn.Module] = {}
    pending: list[nn.Module | None] = list(reversed(models))
    while pending:
        if (module := pending.pop()) is not None and id(module) not in found:
            found[id(module)] = module
            if children := module._modules:
                pending += reversed(children.values())
    return list(found.values())
