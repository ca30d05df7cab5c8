"""Passes small messages between ranks through PyTorch's key-value store, so that no collective is disturbed."""

from __future__ import annotations

import time
from typing import Any

import torch.distributed as dist

_PREFIX = "trainspec/"
# The ranks stop at the same step, but one may still be logging or saving.
_SECONDS_TO_ARRIVE = 30


def _store() -> Any:
    return dist.distributed_c10d._get_default_store()


def put(key: str, value: str) -> None:
    _store().set(_PREFIX + key, value)


def append(key: str, value: str) -> None:
    _store().append(_PREFIX + key, value)


def settle(key: str, value: str) -> str:
    """Gives the value of the first rank that asks."""
    return str(_store().compare_set(_PREFIX + key, "", value).decode())


def peek(key: str) -> str:
    """It is empty until some rank has put a value, and never waits for one."""
    return settle(key, "")


def count(key: str, increase: int) -> int:
    return int(_store().add(_PREFIX + key, increase))


def reaches(key: str, ranks: int) -> bool:
    """Waits a while for so many to have counted. All get the same answer."""
    deadline = time.monotonic() + _SECONDS_TO_ARRIVE
    while (arrived := count(key, 0)) < ranks and time.monotonic() < deadline:
        time.sleep(0.02)
    return settle(key + "/reached", str(arrived >= ranks)) == "True"
