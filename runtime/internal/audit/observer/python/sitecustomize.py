"""Python runs this file at start-up, because trainspec puts its folder first on PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import sys

from trainspec_observer import startup


def run_shadowed_sitecustomize() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    elsewhere = [folder for folder in sys.path if os.path.abspath(folder) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", elsewhere)
    if spec and spec.loader:
        sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


startup.begin()
run_shadowed_sitecustomize()
