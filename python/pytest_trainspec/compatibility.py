"""What differs in pytest before 7, which has py.path where later ones have pathlib."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import pytest

from pytest_trainspec import USES_PATHLIB

OLDEST = (6, 2)


def require_supported_pytest(file: Path) -> None:
    version = tuple(int(number) for number in re.findall(r"\d+", pytest.__version__)[:2])
    if version < OLDEST:
        raise pytest.Collector.CollectError(
            f"trainspec's specs, such as {file}, need pytest {OLDEST[0]}.{OLDEST[1]} or later, and this is "
            f"{pytest.__version__}. Upgrade pytest, or pass `-p no:trainspec` and run them with `trainspec run`."
        )


def path_argument(path: Any) -> dict[str, Any]:
    """Gives a collector the path that pytest gave the hook."""
    return {"path" if USES_PATHLIB else "fspath": path}
