"""What every Python process under the script does first. Nothing here imports torch."""

from __future__ import annotations

import faulthandler
import functools
import importlib.machinery
import mmap
import os
import re
import sys
import time
import traceback
from types import ModuleType
from typing import Any

from . import places, records
from .importing import after_import, before_import

# For each module of a library, the function of hooks.py that watches it.
_INSTALLERS = {
    "accelerate.accelerator": "accelerate",
    "deepspeed.runtime.engine": "deepspeed",
    "deepspeed.runtime.zero.stage_1_and_2": "zero",
    "deepspeed.runtime.zero.stage3": "zero",
    "lightning.pytorch.trainer.trainer": "lightning",
    "pytorch_lightning.trainer.trainer": "lightning",
    "safetensors.torch": "safetensors",
    "timm.scheduler.scheduler": "timm",
    "torch.distributed.checkpoint.state_dict_saver": "sharded_saver",
    "torch.distributed.fsdp.fully_sharded_data_parallel": "fsdp1",
    "torch.distributed.pipelining.schedules": "pipelining",
    "torch.distributed.tensor._api": "dtensor",
    "torch.distributed.tensor.experimental._attention": "context_parallel",
    "torch.distributed.tensor.experimental._context_parallel._attention": "context_parallel",
    "transformers.trainer": "trainer",
}

_mark: mmap.mmap | None = None


def begin() -> None:
    if "TRAINSPEC_OBSERVER" not in os.environ:
        return
    from . import request

    if not request.EVERY:
        _begin_audit()
    after_import("torch", _watch)
    # These are awaited from the start, since any of them may be the one that imports torch.
    after_import("safetensors", _await_tensor_files)
    for name, installer in _INSTALLERS.items():
        after_import(name, functools.partial(_install, installer))


def _install(installer: str, module: ModuleType) -> None:
    getattr(_hooks(), f"install_in_{installer}")(module)


def _begin_audit() -> None:
    """A real run gets none of this, since nothing about it may change."""
    from . import haste, recording, request, seeding
    from .layers import launch
    from .protection import ray_clusters, trackers, uploads

    mark_as_watched()
    haste.install()
    _keep_bytecode_out_of_users_folders()
    # Descriptor 2 is standard error, whatever the script does to sys.stderr.
    faulthandler.register(request.STACK_SIGNAL, file=2, all_threads=False)
    os.register_at_fork(after_in_child=recording.start_anew)
    _record_crash()
    recording.begin()
    if request.COMPARES:
        after_import("numpy.random", seeding.seed_numpy)
    if request.REPLAYS_LAYERS:
        before_import("transformers", launch.start_early)
    trackers.install()
    uploads.install()
    ray_clusters.install()


def mark_as_watched() -> None:
    """trainspec looks for this mapping. A fork keeps it, as it does the hooks, and a new program has neither."""
    global _mark
    with open(os.environ["TRAINSPEC_OBSERVER"], "rb") as file:
        _mark = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _watch(torch: ModuleType) -> None:
    from . import recording, request, seeding, stopping
    from .windows import guard

    recording.write(records.Milestone("imported_torch"))
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < (2, 2):
        reason = f"it uses PyTorch {torch.__version__}, and trainspec needs 2.2 or later"
        return guard.give_up(reason) if request.EVERY else stopping.halt(records.Refusal(reason))
    _hooks().install()
    if request.COMPARES:
        seeding.seed(torch)


def _await_tensor_files(module: Any) -> None:
    """safetensors is also used without torch, and its users take safe_open by name before they import that."""
    original = module.safe_open

    class StandIn(type):
        """safe_open is a class that cannot be derived from, and must stay one for annotations."""

        def __call__(cls, filename: Any, *args: Any, **kwargs: Any) -> Any:
            opened = original(filename, *args, **kwargs)
            if file_opened := getattr(sys.modules.get(f"{__package__}.hooks"), "file_opened", None):
                file_opened(os.path.abspath(filename))
            return opened

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, original)

    module.safe_open = StandIn("safe_open", (), {})


def _hooks() -> ModuleType:
    from . import hooks

    return hooks


def _record_crash() -> None:
    """A launcher's own report pushes a rank's error out of the end of the output."""
    from . import recording

    show = sys.excepthook

    def record_and_show(kind: Any, error: Any, trace: Any) -> None:
        message = "".join(traceback.format_exception_only(kind, error)).strip()[:1000]
        place = places.describe(places.innermost_own(reversed(list(traceback.walk_tb(trace)))))
        recording.write(records.Crash(time.time(), message, place))
        show(kind, error, trace)

    sys.excepthook = record_and_show


def _keep_bytecode_out_of_users_folders() -> None:
    """PYTHONDONTWRITEBYTECODE would also leave the installed packages slow to import."""
    loader: Any = importlib.machinery.SourceFileLoader
    write = loader.set_data

    def set_data(self: Any, path: str, *args: Any, **kwargs: Any) -> None:
        if places.is_installed(path):
            write(self, path, *args, **kwargs)

    loader.set_data = set_data
