"""Finds the modes that change a model's numbers: dropout, and eval mode where it switches something off."""

from __future__ import annotations

from torch import nn

from . import places
from .catalog import Catalog
from .forward import Call
from .recording import Record

# Modules that apply dropout themselves keep its rate under one of these names.
_RATES = ("dropout", "attention_dropout", "attn_dropout", "dropout_p", "drop_prob", "hidden_dropout")
_MOST_LISTED = 100


def switched_off(calls: list[Call], catalog: Catalog, reached: set[int]) -> list[Record]:
    """reached holds the numbers of the weights that this backward pass reaches."""
    records = []
    for call in calls:
        in_eval_mode = set(map(id, call.in_eval_mode))
        for module in call.in_eval_mode:
            effect = _effect(module)
            weight = _nearest_weight(module, catalog, reached) if effect else None
            if weight is None:
                continue
            parent, root = catalog.parents.get(id(module), module), catalog.root_of(module)
            records.append(
                {
                    "module": catalog.name_of(module),
                    "effect": effect,
                    "weight": weight,
                    "with_parent": id(parent) in in_eval_mode or not parent.training,
                    "with_model": id(root) in in_eval_mode or not root.training,
                    "at": places.describe(call.place),
                }
            )
    return records[:_MOST_LISTED]


def _effect(module: nn.Module) -> str:
    if isinstance(module, nn.modules.batchnorm._BatchNorm):
        return "batch norm" if module.track_running_stats else ""
    return "dropout" if _rates_in_use(module) else ""


def _rates_in_use(module: nn.Module) -> list[str]:
    names = ("p",) if isinstance(module, nn.modules.dropout._DropoutNd) else _RATES
    return [name for name in names if isinstance(rate := vars(module).get(name), float) and rate > 0]


def dropout_rates(model: nn.Module) -> list[tuple[nn.Module, str]]:
    """Each module that drops something, with the attribute that holds its rate."""
    return [(module, name) for module in model.modules() for name in _rates_in_use(module)]


def _nearest_weight(module: nn.Module, catalog: Catalog, reached: set[int]) -> int | None:
    """A weight that is being trained, in the smallest module around this one that has any."""
    while next(module.parameters(), None) is None and id(module) in catalog.parents:
        module = catalog.parents[id(module)]
    weights = (catalog.get(each) for each in module.parameters())
    return next((weight.number for weight in weights if weight and weight.number in reached), None)
