"""Finds the script's objects, which it hands to nobody: its models, optimisers, tokenizer and open files."""

from __future__ import annotations

import functools
import gc
import itertools
from collections.abc import Callable
from typing import Any


def instances(wanted: Callable[[type], bool]) -> list[Any]:
    """Goes by types alone, because isinstance would wake lazy proxies."""
    objects = gc.get_objects()
    kinds = list(map(type, objects))  # each pass over a million objects takes a tenth of a second
    chosen = set(filter(wanted, set(kinds)))
    return list(itertools.compress(objects, map(chosen.__contains__, kinds)))


def derives_from(kind: type, *names: str) -> bool:
    """Asks by name, so that no library has to be imported."""
    return not _base_names(kind).isdisjoint(names)


@functools.lru_cache(maxsize=1024)
def _base_names(kind: Any) -> frozenset[str]:
    return frozenset(base.__name__ for base in kind.__mro__)
