"""Refuses to hand a training to a Ray cluster on which it would run to its end, unwatched and unprotected."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from .. import records, stopping
from ..importing import after_import


def install() -> None:
    after_import("ray.train.base_trainer", lambda module: _ask_before_fit(module.BaseTrainer))
    after_import("ray.train.v2.api.data_parallel_trainer", lambda module: _ask_before_fit(module.DataParallelTrainer))


def _ask_before_fit(trainer: Any) -> None:
    original = trainer.fit

    @functools.wraps(original)
    def fit(*args: Any, **kwargs: Any) -> Any:
        if hosts := _unwatched_hosts(sys.modules["ray"]):
            stopping.halt(
                records.Refusal(
                    f"it would train on a Ray cluster that runs outside trainspec on {', '.join(hosts[:8])}. "
                    "Let the script start Ray itself, or run `ray start` under an audit on each host"
                )
            )
        return original(*args, **kwargs)

    trainer.fit = fit


def _unwatched_hosts(ray: Any) -> list[str]:
    if not ray.is_initialized():
        ray.init()  # as fit would
    ask = ray.remote(lambda: "TRAINSPEC_OBSERVER" in os.environ)
    on_node = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
    nodes = [each for each in ray.nodes() if each["Alive"]]
    asked = [ask.options(num_cpus=0, scheduling_strategy=on_node(each["NodeID"], False)).remote() for each in nodes]
    return sorted({node["NodeManagerHostname"] for node, is_watched in zip(nodes, ray.get(asked)) if not is_watched})
