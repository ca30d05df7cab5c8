"""What one pytest session knows of its suites."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import pytest

from pytest_trainspec.discovery import hcl_files, is_suite
from pytest_trainspec.server import Server


class InvalidSuite(Exception):
    """Its text is trainspec's diagnostics."""


class Suites:
    def __init__(self, config: pytest.Config) -> None:
        self._directory = Path(config.invocation_params.dir)
        flags = [f"--device={config.option.trainspec_device}", f"--out={config.option.trainspec_out}"]
        self._server = Server([*flags, f"--update={config.option.trainspec_update}"], self._directory)
        config.add_cleanup(self._server.close)
        self._is_suite: dict[Path, bool] = {}
        self._invalid: set[Path] = set()
        self._valid_files: list[str] = []

    def holds(self, file: Path) -> bool:
        if file.parent not in self._is_suite:
            self._is_suite[file.parent] = is_suite(hcl_files(file.parent))
        return self._is_suite[file.parent]

    def cases_of(self, file: Path) -> list[dict[str, Any]]:
        """Loads the whole directory, since its files share one namespace."""
        if file.parent in self._invalid:
            raise InvalidSuite("Another error shows why this file's suite is invalid.")
        name = self._name(file)
        listing = self._server.ask(files=[self._name(each) for each in hcl_files(file.parent)], file=name)
        if listing["status"] != "pass":
            self._invalid.add(file.parent)
            raise InvalidSuite(listing["text"])
        if name not in self._valid_files:
            self._valid_files.append(name)
        return listing["cases"] or []

    def run(self, file: Path, place: int, name: str) -> dict[str, Any]:
        # All files make one plan, in which identical jobs are trained once.
        return self._server.ask(files=self._valid_files, file=self._name(file), run={"place": place, "name": name})

    def _name(self, file: Path) -> str:
        return os.path.relpath(file, self._directory)


# pytest 6 has no stash.
_SUITES: WeakKeyDictionary[pytest.Config, Suites] = WeakKeyDictionary()


def suites_of(config: pytest.Config) -> Suites:
    if config not in _SUITES:
        _SUITES[config] = Suites(config)
    return _SUITES[config]
