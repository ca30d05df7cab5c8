"""Learns which hosts' audits watch the other ranks, and keeps this rank alive until they have all finished."""

from __future__ import annotations

import json
import socket
import time
import uuid

import torch.distributed as dist

from .. import adapters, recording, records, request
from ..backward import Pass
from ..script import Collector, Script
from ..step import Step
from . import store

_PAUSE = 0.05


class Launch(Collector):
    name = "launch"

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._record: records.Launch | None = None
        self._audits: set[tuple[str, str]] = set()

    def before_pass(self, current: Pass) -> None:
        if self._record is None and adapters.has_other_ranks() and dist.get_world_size() > 1:
            self._record = records.Launch(store.settle("launch", uuid.uuid4().hex), {})
            store.append("hosts", json.dumps([dist.get_rank(), socket.gethostname(), request.DIRECTORY]) + "\n")
            recording.write(self._record)

    def step_ended(self, step: Step, record: records.Update) -> None:
        if self._record and adapters.has_other_ranks() and len(self._record.hosts) < dist.get_world_size():
            ranks = [json.loads(line) for line in store.peek("hosts").splitlines()]
            if len(ranks) > len(self._record.hosts):
                self._record.hosts = {rank: host for rank, host, _ in ranks}
                self._audits = {(host, directory) for _, host, directory in ranks}
                recording.write(self._record)

    def finish(self) -> None:
        if self._is_awaited():
            store.count("stopping", 1)
            recording.write(records.Milestone("awaits_hosts"))

    def halted(self) -> None:
        """A launcher that loses one rank ends the others, and rank 0 may still be probed."""
        if self._record and self._is_awaited():
            try:
                store.count("halted", 1)
                if store.reaches("stopping", len(self._record.hosts)):
                    while store.count("halted", 0) < len(self._record.hosts):
                        time.sleep(_PAUSE)
            finally:  # the store may have gone with the first host
                recording.write(records.Milestone("released"))

    def _is_awaited(self) -> bool:
        return self.script.is_stopping and len(self._audits) > 1 and adapters.has_other_ranks()
