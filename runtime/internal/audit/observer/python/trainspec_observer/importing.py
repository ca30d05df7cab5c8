"""Runs a function once the script has imported a module."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

Hook = Callable[[ModuleType], None]


def after_import(name: str, then: Hook) -> None:
    if name in sys.modules:
        _run(then, sys.modules[name])
        return
    _finder.awaited[name] = then
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def _run(then: Hook, module: ModuleType) -> None:
    from . import stopping

    with stopping.our_own_work():
        then(module)


class _Finder:
    """Lets the usual finders locate a module, and adds a call to its loading."""

    def __init__(self) -> None:
        self.awaited: dict[str, Hook] = {}
        self.searching: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name not in self.awaited or name in self.searching:
            return None
        self.searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching.remove(name)
        if spec and spec.loader:
            self._extend(spec.loader)
        return spec

    def _extend(self, loader: Any) -> None:
        load = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            load(module)
            if then := self.awaited.pop(module.__name__, None):
                _run(then, module)

        loader.exec_module = exec_module


_finder = _Finder()
