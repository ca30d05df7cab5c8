"""`trainspec audit` and `trainspec run`, as functions."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Union

from trainspec import _program
from trainspec._report import Report, read_report

StrPath = Union[str, "os.PathLike[str]"]
Device = Literal["auto", "cpu", "cuda"]

# Passed, failed, and could not be carried out.
STATUSES_WITH_A_VERDICT = (0, 1, 3)


def audit(
    command: Sequence[StrPath],
    *,
    steps: int | None = None,
    allow: Sequence[str] = (),
    dataset: StrPath | None = None,
    format: str | None = None,
    tokenizer: StrPath | None = None,
    timeout: float | None = None,
    hang_timeout: float | None = None,
    keep_writes: Sequence[StrPath] = (),
    device: Device | None = None,
    out: StrPath | None = None,
    cwd: StrPath | None = None,
) -> Report:
    """Watches a few steps of a PyTorch script. The options are the command's flags, with times in seconds."""
    flags = _flags(steps=steps, timeout=_seconds(timeout), hang_timeout=_seconds(hang_timeout), device=device)
    flags += _flags(dataset=_path(dataset), format=format, tokenizer=_path(tokenizer), out=_path(out))
    flags += [f"--keep-writes={path}" for path in _words("keep_writes", keep_writes)]
    flags += [f"--allow={rule}" for rule in _words("allow", allow)]
    return _call(["audit", *flags], _words("command", command), cwd)


def run(
    *paths: StrPath,
    filter: str | None = None,
    tags: Sequence[str] = (),
    variables: Mapping[str, object] | None = None,
    device: Device | None = None,
    out: StrPath | None = None,
    cwd: StrPath | None = None,
) -> Report:
    """Runs the specs at `paths`. The options are the command's flags."""
    flags = _flags(filter=filter, device=device, out=_path(out))
    flags += [f"--tag={tag}" for tag in _words("tags", tags)]
    flags += [f"--var={name}={_literal(value)}" for name, value in (variables or {}).items()]
    return _call(["run", *flags], _words("paths", paths), cwd)


def _flags(**values: object) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items() if value is not None]


def _seconds(seconds: float | None) -> str | None:
    return None if seconds is None else f"{seconds:f}s"


def _path(path: StrPath | None) -> str | None:
    return None if path is None else os.fspath(path)


def _words(name: str, words: Sequence[StrPath]) -> list[str]:
    if isinstance(words, (str, os.PathLike)):
        raise TypeError(f"{name} takes a list of words, not one string")
    return [os.fspath(word) for word in words]


def _literal(value: object) -> str:
    if isinstance(value, (str, os.PathLike)):
        return os.fspath(value)
    # JSON is HCL, but for the marks that start a template.
    return json.dumps(value, ensure_ascii=False, default=os.fspath).replace("${", "$${").replace("%{", "%%{")


def _call(arguments: list[str], operands: list[str], cwd: StrPath | None) -> Report:
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json").absolute()
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with _program.start([*arguments, f"--json={report}", "--", *operands], cwd=cwd, **streams) as process:
            try:
                text, _ = process.communicate()
            finally:
                _program.stop(process)
        if process.returncode in STATUSES_WITH_A_VERDICT and report.exists():
            content = json.loads(report.read_bytes())
            if content["cases"]:
                return read_report(content, text)
    raise _program.Error(f"trainspec ended with status {process.returncode}:\n{text}")
