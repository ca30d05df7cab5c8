"""Runs a function when the script imports a module."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

Hook = Callable[[ModuleType], None]


def before_import(name: str, then: Hook) -> None:
    """The module is given empty."""
    _await(_finder.before, name, then)


def after_import(name: str, then: Hook) -> None:
    _await(_finder.after, name, then)


def _await(hooks: dict[str, Hook], name: str, then: Hook) -> None:
    if name in sys.modules:
        _run(then, sys.modules[name])
        return
    hooks[name] = then
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def _run(then: Hook, module: ModuleType) -> None:
    from . import stopping

    with stopping.our_own_work():
        then(module)


class _Finder:
    """Lets the usual finders locate a module, and adds a call to its loading."""

    def __init__(self) -> None:
        self.before: dict[str, Hook] = {}
        self.after: dict[str, Hook] = {}
        self.searching: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name not in self.before and name not in self.after or name in self.searching:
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
            if then := self.before.pop(module.__name__, None):
                _run(then, module)
            load(module)
            if then := self.after.pop(module.__name__, None):
                _run(then, module)

        loader.exec_module = exec_module


_finder = _Finder()
