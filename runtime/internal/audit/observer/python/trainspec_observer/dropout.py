"""Finds the rates at which modules drop out."""

from torch import nn

# Modules that apply dropout themselves keep its rate under one of these names.
RATES = ("dropout", "attention_dropout", "attn_dropout", "dropout_p", "drop_prob", "hidden_dropout")


def rates_in_use(module: nn.Module) -> list[str]:
    """The attributes that hold a rate above 0."""
    names = ("p",) if isinstance(module, nn.modules.dropout._DropoutNd) else RATES
    return [name for name in names if isinstance(rate := vars(module).get(name), float) and rate > 0]
