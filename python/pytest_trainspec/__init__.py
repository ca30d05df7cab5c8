"""Collects each case of a trainspec suite as a test.

pytest loads this in every project of the environment, so it imports the rest only on seeing an HCL file.
"""

from __future__ import annotations

import os

import pytest

USES_PATHLIB = hasattr(pytest, "version_tuple")  # both came in pytest 7


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("trainspec")
    group.addoption(
        "--trainspec-device", choices=["auto", "cpu", "cuda"], default="auto", help="where the built-in trainer runs"
    )
    group.addoption("--trainspec-out", metavar="DIR", default=".trainspec", help="where runs keep their files")
    group.addoption("--trainspec-update", action="store_true", help="record snapshots in place of comparing with them")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "trainspec: a case of a trainspec suite")


def _collect(path: os.PathLike[str], parent: pytest.Collector) -> pytest.Collector | None:
    if os.path.splitext(path)[1].lower() != ".hcl":
        return None
    from pytest_trainspec.nodes import collect_file

    return collect_file(path, parent)


def _collect_by_pathlib(file_path: os.PathLike[str], parent: pytest.Collector) -> pytest.Collector | None:
    return _collect(file_path, parent)


# pytest does not start if a hook names an argument that it lacks, and version 7 renamed this one's.
pytest_collect_file = _collect_by_pathlib if USES_PATHLIB else _collect
