"""Switches PyTorch's context parallelism off for a while, so that one rank can run the model on whole rows."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch

from ..catalog import Catalog
from .unsharding import without_sharding_hooks

_HOMES = (
    "torch.distributed.tensor.experimental._context_parallel._attention",
    "torch.distributed.tensor.experimental._attention",
)


@contextlib.contextmanager
def switched_off(catalog: Catalog) -> Iterator[None]:
    """The script may be stopped inside its own context_parallel, and an experiment enters that again."""
    home = next((sys.modules[each] for each in _HOMES if each in sys.modules), None)
    with contextlib.ExitStack() as restore:
        if home is not None and catalog.mesh.context:
            stand_ins = {"_context_parallel_buffers": _whole, "_distribute_function": lambda *_, **__: None}
            restore.enter_context(mock.patch.dict(vars(home), stand_ins))
            for name, original in getattr(home, "_replaced_functions", {}).values():
                restore.enter_context(mock.patch.object(torch.nn.functional, name, original))
            for module in {each: None for model in catalog.models for each in model.modules()}:
                restore.enter_context(mock.patch.dict(vars(module), without_sharding_hooks(module)))
        yield


def _whole(mesh: Any, buffers: list[Any], *_: Any, **__: Any) -> list[Any]:
    return list(buffers)
