"""Halts the script where it stands, with its logs whole, so that trainspec can kill it.

Raising SystemExit would run its `finally` blocks, which may save or upload a barely trained model.
"""

from __future__ import annotations

import contextlib
import io
import os
import stat
import sys
import tarfile
import threading
import time
import traceback
import zipfile
from collections.abc import Callable
from typing import NoReturn

from . import heap, recording, records, request
from .windows import guard

_LONGEST_WAIT_FOR_THREADS = 30


class our_own_work:
    """An exception here is trainspec's fault, and must not reach the script as its own.

    Every weight enters it in every pass, for which a generator would be too slow.
    """

    def __enter__(self) -> None: ...

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> bool:
        if not isinstance(error, Exception):
            return False
        if not request.EVERY:
            halt(records.Failure(traceback.format_exc()))
        if guard.is_from_signal(error):
            return False
        guard.give_up(traceback.format_exc())
        return True


def halt(
    record: records.Failure | records.Refusal | records.Milestone | records.Recut,
    then: Callable[[], None] = lambda: None,
) -> NoReturn:
    """Records why, once the script's files are whole, and waits to be killed."""
    _wait_for_busy_threads()
    _close_files()
    recording.write(record)
    then()
    while True:
        time.sleep(60)


def _wait_for_busy_threads() -> None:
    """One may be writing a checkpoint."""
    deadline = time.monotonic() + _LONGEST_WAIT_FOR_THREADS
    while time.monotonic() < deadline and any(map(_is_busy, threading.enumerate())):
        time.sleep(0.05)


def _is_busy(thread: threading.Thread) -> bool:
    frame = sys._current_frames().get(thread.ident or 0)
    if frame is None or thread.daemon or thread in (threading.current_thread(), threading.main_thread()):
        return False
    return frame.f_code.co_name not in ("wait", "_wait_for_tstate_lock", "join", "select", "_worker")


def _close_files() -> None:
    # Outermost first: an archive or a compressed stream writes its end to the file beneath it.
    layers = (zipfile.ZipFile, tarfile.TarFile, io.TextIOBase, io.BufferedIOBase)
    files = heap.instances(lambda kind: issubclass(kind, layers))
    for layer in layers:
        for file in files:
            with contextlib.suppress(Exception):  # it is closed already, or only for reading
                if isinstance(file, (io.TextIOBase, io.BufferedWriter, io.BufferedRandom)):
                    file.flush()
                    # trainspec takes a file that stays open for a save under way, and waits for it.
                    if isinstance(file, io.TextIOWrapper) and file.writable() and _is_on_disk(file):
                        file.close()
                elif isinstance(file, layer) and not isinstance(file, (io.BufferedReader, io.BytesIO)):
                    file.close()


def _is_on_disk(file: io.TextIOWrapper) -> bool:
    return file.fileno() > 2 and stat.S_ISREG(os.fstat(file.fileno()).st_mode)
