"""Imports modules once, and then forks for each command. It trains nothing itself, so each fork starts clean.

python -c SOURCE MODULE...

Its standard input is a socket, with one line of JSON for each message. server.go is its other half.
"""

import atexit
import ctypes
import gc
import importlib
import importlib.util
import json
import os
import runpy
import select
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypedDict

POLL_SECONDS = 0.02
# Without this variable, asking PyTorch whether there is a card opens CUDA, which a fork cannot then use.
LEAVES_CUDA_CLOSED = "PYTORCH_NVML_BASED_CUDA_CHECK"


class Command(TypedDict):
    args: list[str]  # what follows "python"
    dir: str
    log: str


def preload(modules: list[str]) -> None:
    """A module that is not installed is left for a run to miss."""
    environment = dict(os.environ)
    os.environ[LEAVES_CUDA_CLOSED] = "1"
    gc.disable()  # looking for garbage among modules is a fifth of their import
    for name in modules:
        if importlib.util.find_spec(name.partition(".")[0]):
            importlib.import_module(name)
    if LEAVES_CUDA_CLOSED not in environment:
        del os.environ[LEAVES_CUDA_CLOSED]
    if has_opened_cuda():
        raise RuntimeError("an import opened CUDA, which a fork cannot use")
    gc.freeze()  # or each fork's collector would copy every page
    gc.enable()


def has_opened_cuda() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)


def stamps(paths: list[str]) -> list[int]:
    return [os.stat(path).st_mtime_ns if os.path.exists(path) else 0 for path in paths]


def imported_files() -> list[str]:
    """Asking a lazy module for an attribute could import more, so this reads only what each holds."""
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    return [file for file in files if isinstance(file, str)]


def send(channel: socket.socket, **message: Any) -> None:
    channel.sendall(json.dumps(message).encode() + b"\n")


def fork_session() -> int:
    """Returns once the fork has its session, by which it is found and ended."""
    waiting, done = os.pipe()
    if not (pid := os.fork()):
        os.setsid()
    os.close(done)
    os.read(waiting, 1)
    os.close(waiting)
    return pid


def serve(channel: socket.socket) -> Command:
    """Returns only in a fork. The next command never comes before the answer to the last."""
    files = imported_files()
    imported = stamps(files)
    children: set[int] = set()
    send(channel, ready=True)
    with suppress(OSError), channel, channel.makefile() as commands:
        while True:
            while children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                children.discard(ended[0])
                send(channel, ended=ended[0], status=ended[1])
            if not select.select([channel], [], [], POLL_SECONDS if children else None)[0]:
                continue
            if not (line := commands.readline()):
                break
            command: Command = json.loads(line)
            if stamps(files) != imported:
                send(channel, stale=True)
            elif pid := fork_session():
                children.add(pid)
                send(channel, started=pid)
            else:
                return command
    for pid in children:
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
    os._exit(0)


def become(command: Command) -> None:
    """Does what starting a Python with these arguments would."""
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    log = os.open(command["log"], os.O_WRONLY)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.chdir(command["dir"])
    os.environ["PWD"] = command["dir"]
    sys.dont_write_bytecode = True  # a run's directory is for its results
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed()  # Python's own generator does this by itself

    args = command["args"]
    script = next(arg for arg in args if arg.endswith(".py") and os.path.isabs(arg))
    sys.path.insert(0, os.path.dirname(script))
    if args[:2] != ["-m", "torch.distributed.run"]:
        sys.argv = args
        runpy.run_path(script, run_name="__main__")
        return
    # torchrun gives each rank one thread by a variable, which PyTorch has read already.
    # Each rank sets its own: autograd's threads would race to replace a pool that was made before the fork.
    if "OMP_NUM_THREADS" not in os.environ:
        os.register_at_fork(after_in_child=lambda: importlib.import_module("torch").set_num_threads(1))
    os.environ[LEAVES_CUDA_CLOSED] = "1"  # torchrun asks for cards before it forks the ranks
    sys.argv = ["torchrun", "--start-method", "fork", "--run-path", *args[2:]]
    importlib.import_module("torch.distributed.run").main()


def exit_after(work: Callable[[Command], None], command: Command) -> None:
    """Ends as Python would, but without taking PyTorch's modules apart, which takes a second."""
    status = 1
    try:
        work(command)
        status = 0
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            status = stop.code or 0
        else:
            print(stop.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    atexit._run_exitfuncs()
    gc.collect()  # which flushes the files that were left open
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def main() -> None:
    sys.path[:] = [path for path in sys.path if path]  # the working directory is no place to import from
    channel = socket.socket(fileno=os.dup(0))
    try:
        preload(sys.argv[1:])
    except Exception as error:
        send(channel, failed=f"{type(error).__name__}: {error}")
        os._exit(1)
    exit_after(become, serve(channel))


if __name__ == "__main__":
    main()
