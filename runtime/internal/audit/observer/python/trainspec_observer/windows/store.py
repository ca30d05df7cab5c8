"""Keeps the latest windows on disk for the judge, who may be slow or gone. Go's package follow is the other half."""

from __future__ import annotations

import collections
import contextlib
import os
import shutil
import socket
import time
import zlib

from .. import request

_MOST_FILES, _MOST_BYTES, _FEWEST_FILES = 256, 64 << 20, 4
# The script's own checkpoints come first.
_BYTES_LEFT_FREE = 256 << 20


class Store:
    def __init__(self) -> None:
        self._files: collections.deque[tuple[str, int]] = collections.deque()
        self._written = 0
        self._has_warned = False
        self._progress = (time.monotonic(), 0)

    def put(self, kind: str, after: int, rank: int, ranks: int, lines: list[str]) -> None:
        text, self._written = "".join(lines), self._written + 1
        name = f"{_launch(ranks)}-{kind}-{after}-{rank}-{ranks}-{os.getpid()}-{self._written}.jsonl"
        while len(self._files) >= _MOST_FILES or (
            len(self._files) >= _FEWEST_FILES and sum(size for _, size in self._files) + len(text) > _MOST_BYTES
        ):
            with contextlib.suppress(OSError):
                os.remove(os.path.join(request.DIRECTORY, self._files.popleft()[0]))
        try:
            if shutil.disk_usage(request.DIRECTORY).free < len(text) + _BYTES_LEFT_FREE:
                raise OSError("the disk is nearly full")
            write(name, text)
            self._files.append((name, len(text)))
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                say(f"some steps go unchecked, because they cannot be recorded: {error}")

    def tell_progress(self, steps: int, at_once: bool = False) -> bool:
        """Does so once in a second, and says whether it did."""
        then, steps_then = self._progress
        if (now := time.monotonic()) < then + 1 and not at_once:
            return False
        self._progress = now, steps
        with contextlib.suppress(OSError):
            write(f"{os.getpid()}.steps", f"{steps} {(steps - steps_then) / max(now - then, 1e-3)}")
        return True


def write(name: str, text: str) -> None:
    """The file appears whole, or not at all."""
    path = os.path.join(request.DIRECTORY, name)
    try:
        with open(path + ".part", "w", encoding="utf-8") as file:
            file.write(text)
        os.replace(path + ".part", path)
    except OSError:
        with contextlib.suppress(OSError):
            os.remove(path + ".part")
        raise


def say(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, f"trainspec: {text}\n".encode())


def _launch(ranks: int) -> str:
    """The same for the ranks of one training, on any host, and different for any other that runs meanwhile."""
    names = ("MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT")
    parts = [os.environ.get(name, "") for name in names]
    if ranks == 1 or not parts[0]:
        parts += [request.DIRECTORY, str(os.getpid()) if ranks == 1 else ""]
    elif parts[0] in ("localhost", "::1") or parts[0].startswith("127."):
        parts.append(socket.gethostname())
    return f"{zlib.crc32(repr(parts).encode()):08x}"
