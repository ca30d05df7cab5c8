"""Lets the probes at the model once it has trained, however it is spread over the ranks."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from torch import Tensor

from . import adapters, attention
from .rerun import CannotProbe
from .script import Collector, Script
from .sharding import context
from .sharding.team import Team
from .sharding.unsharding import Unsharded

Borrowing = Callable[[Iterable[Tensor]], contextlib.AbstractContextManager[None]]


@dataclass
class Access:
    # Whether this is the first of the ranks that hold the same model, or the same stage of it.
    is_first: bool
    # Why the whole model cannot be run here, and why not even a part of it can. Each is empty if it can.
    why_not_whole: str = ""
    why_not_in_parts: str = ""
    # Gives some parameters their elements for a while.
    borrowing: Borrowing = lambda _: contextlib.nullcontext()
    was_sharded: bool = False

    def insist_on_whole(self) -> None:
        if self.why_not_whole:
            raise CannotProbe(self.why_not_whole)


def probe(script: Script) -> None:
    catalog, is_first = script.catalog, script.catalog.is_first
    if catalog.layout.hides_weights:
        return _without_model(script, is_first, f"{catalog.layout.name} keeps the weights where they cannot be found")
    if not catalog.has_spread_weights:
        return _alone(script, Access(is_first))
    if not adapters.has_other_ranks() or not (team := Team(catalog)).assemble():
        return _without_model(script, is_first, "the model is sharded, and its ranks did not all stop at the same step")
    if catalog.is_sharded:
        script.tell(Collector.probe_together)
    if not team.leads:
        return team.serve()
    with contextlib.ExitStack() as restore:
        restore.callback(team.dismiss)
        if is_first:
            was_sharded, plain = catalog.is_sharded, Unsharded(catalog, team, restore)
            access = Access(is_first, borrowing=plain.borrowing, was_sharded=was_sharded)
            if plain.fits():
                restore.enter_context(plain.borrowing(each.tensor for each in catalog.weights))
            else:
                access.why_not_whole = "the model is too large to be run again on one rank"
            _alone(script, access)


def _alone(script: Script, access: Access) -> None:
    with context.switched_off(script.catalog), attention.without_cudnn():
        script.tell(Collector.probe, access)


def _without_model(script: Script, is_first: bool, reason: str) -> None:
    script.tell(Collector.probe, Access(is_first, reason, reason))
