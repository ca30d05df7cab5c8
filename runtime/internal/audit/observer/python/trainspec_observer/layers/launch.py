"""Starts the reference's process, which takes seconds to import transformers. Nothing here imports torch."""

from __future__ import annotations

import functools
import json
import multiprocessing
import os
import socket
import subprocess
import sys
from types import ModuleType

_PROGRAM = """
import gc, json, sys
sys.path[:] = json.loads(sys.argv[1])
# transformers imports these if it finds them, which takes seconds, and no model needs them.
sys.modules.update(dict.fromkeys(["accelerate", "deepspeed", "peft", "sklearn", "torchao"]))
from trainspec_observer import haste, startup
startup.mark_as_watched()
haste.install()
from trainspec_observer.layers import reference
gc.freeze()  # spares every later collection the modules
haste.training_begins()
reference.serve(int(sys.argv[2]))
"""


def start_early(_: ModuleType) -> None:
    """A data loader's worker imports the script's libraries too."""
    is_first_rank = os.environ.get("RANK", os.environ.get("SLURM_PROCID", "0")) == "0"
    if is_first_rank and multiprocessing.current_process().name == "MainProcess":
        connection()


def connection() -> socket.socket:
    return _start(os.getpid())


@functools.cache
def _start(owner: int) -> socket.socket:
    """-S keeps out what start-up files would patch. It also hides editable installs, so their folders are added."""
    files = [getattr(sys.modules.get(name), "__file__", None) for name in ("transformers", "torch")]
    path = [*map(str, sys.path), *(os.path.dirname(os.path.dirname(each)) for each in files if each)]
    ours, theirs = socket.socketpair()
    ours.settimeout(None)
    with theirs:
        arguments = [sys.executable, "-S", "-c", _PROGRAM, json.dumps(path), str(theirs.fileno())]
        # Only PyTorch's usual allocator shares its memory everywhere.
        env = {name: each for name, each in os.environ.items() if not name.endswith("_ALLOC_CONF")}
        quiet = subprocess.DEVNULL
        _children.append(
            subprocess.Popen(arguments, env=env, stdin=quiet, stdout=quiet, stderr=quiet, pass_fds=[theirs.fileno()])
        )
    return ours


# Python warns of a child that is forgotten while it runs. This one ends when its connection does.
_children: list[subprocess.Popen[bytes]] = []
