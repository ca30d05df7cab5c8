"""Python runs this file at start-up, because trainspec puts its folder first on PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import sys


def run_shadowed_sitecustomize() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    elsewhere = [folder for folder in sys.path if os.path.abspath(folder) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", elsewhere)
    if spec and spec.loader:
        sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


# An older Python is left alone, since it may be only a launcher's. trainspec says so if it trains.
if sys.version_info >= (3, 9):  # noqa: UP036
    from trainspec_observer import startup

    startup.begin()
run_shadowed_sitecustomize()
