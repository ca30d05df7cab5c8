"""A spec file as a collector, and its cases as tests."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_trainspec.compatibility import path_argument, require_supported_pytest
from pytest_trainspec.markers import marker_for
from pytest_trainspec.suites import InvalidSuite, suites_of


class SpecWarning(UserWarning):
    """A warning of a case, such as a bound that may flake or a check that could not be made."""


def collect_file(path: os.PathLike[str], parent: pytest.Collector) -> SpecFile | None:
    file = Path(path)
    if file.name.startswith(".") or not (parent.session.isinitpath(path) or suites_of(parent.config).holds(file)):
        return None
    require_supported_pytest(file)
    return SpecFile.from_parent(parent, file=file, **path_argument(path))


class SpecFile(pytest.File):
    def __init__(self, *, file: Path, **options: Any) -> None:
        super().__init__(**options)
        self._file = file

    def collect(self) -> Iterator[SpecCase]:
        try:
            cases = suites_of(self.config).cases_of(self._file)
        except InvalidSuite as error:
            raise self.CollectError(str(error)) from None
        for place, case in enumerate(cases):
            yield SpecCase.from_parent(self, name=case["name"], file=self._file, place=place, case=case)


class SpecCase(pytest.Item):
    def __init__(self, *, file: Path, place: int, case: dict[str, Any], **options: Any) -> None:
        super().__init__(**options)
        self._file, self._place, self._line = file, place, case["location"]["line"]
        self.add_marker("trainspec")
        for tag in case.get("tags", []):
            self.add_marker(marker_for(tag, self.config))
        if case["skipped"]:
            self.add_marker(pytest.mark.skip(reason=case.get("skip_reason", "")))

    def runtest(self) -> None:
        reply = suites_of(self.config).run(self._file, self._place, self.name)
        if reply["status"] == "skip":
            pytest.skip(reply["text"])
        if reply["status"] != "pass":
            pytest.fail(reply["text"], pytrace=False)
        self.add_report_section("call", "trainspec", reply["text"])
        for text in reply["warnings"] or []:
            warnings.warn_explicit(text, SpecWarning, str(self._file), self._line)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self._file, self._line - 1, self.name
