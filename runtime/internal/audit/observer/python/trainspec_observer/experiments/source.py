"""Finds, in a function's source, the statements that lead to a backward pass."""

from __future__ import annotations

import ast
import copy
import functools
import linecache
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

_LOOPS = (ast.For, ast.While)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
# These take the next item of something, and may wait for it.
_CONSUMING = {"next", "__next__", "get", "recv", "pop", "popleft", "step", "reset", "input", "sleep"}


@dataclass
class Binding:
    """Names that are given a value together, and the statements from there to the backward pass."""

    names: list[str]
    # Whether they take the items of one value, or else one name takes all of it.
    unpacks: bool
    statements: list[ast.stmt]
    other_parameters: list[str]


class Route:
    """The way through one function, from the line that calls the model to the line that goes backward."""

    def __init__(self, code: CodeType, forward_line: int, backward_line: int) -> None:
        self._function = _definition(code)
        forward = _path(self._function.body, forward_line)
        backward = _path(self._function.body, backward_line, last=True)
        # Each block that holds both lines, outermost first, with the indices of the statements that hold them.
        self._blocks = [(a[0], a[1], b[1]) for a, b in zip(forward, backward) if a[0] is b[0]]
        if not self._blocks or forward_line > backward_line and self._blocks[-1][1] != self._blocks[-1][2]:
            raise LookupError("the forward pass does not come before the backward pass")

    def from_forward(self) -> list[ast.stmt]:
        block, first, last = self._blocks[-1]
        return block[first : last + 1]

    def from_preparations(self) -> list[ast.stmt]:
        """Also takes the statements before, as far back as running them twice does the same as running them once."""
        best = self.from_forward()
        between: list[ast.stmt] = []
        for depth in reversed(range(len(self._blocks))):
            block, first, last = self._blocks[depth]
            if depth < len(self._blocks) - 1 and not isinstance(block[first], ast.With):
                break
            for start in reversed(range(first)):
                if not _is_plain(block[start]):
                    return best
                between.insert(0, block[start])
                if _is_repeatable(between):
                    best = block[start : last + 1]
        return best

    def bindings(self) -> Iterator[Binding]:
        """The places at which a batch may get its name: the innermost loop, or else the call, and what follows."""
        loops = [i for i, (block, first, _) in enumerate(self._blocks[:-1]) if isinstance(block[first], _LOOPS)]
        for depth in reversed(loops):
            block, first, _ = self._blocks[depth]
            body, _, last = self._blocks[depth + 1]
            yield from _patterns(getattr(block[first], "target", None), body[: last + 1])
        if not loops and not isinstance(self._function, ast.Module):
            body, _, last = self._blocks[0]
            names = [each.arg for each in ast.walk(self._function.args) if isinstance(each, ast.arg)]
            for name in names:
                yield Binding([name], False, body[: last + 1], [other for other in names if other != name])
        for block, first, last in self._blocks[loops[-1] + 1 if loops else 0 :]:
            for index in range(first):
                for each in ast.walk(block[index]):
                    if isinstance(each, ast.Assign):
                        yield from _patterns(each.targets[0], block[index + 1 : last + 1])


@functools.cache
def _parse(file: str) -> ast.Module:
    return ast.parse("".join(linecache.getlines(file)))


def _definition(code: CodeType) -> Any:
    module = _parse(code.co_filename)
    if code.co_name == "<module>":
        return module
    for each in (node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)):
        if each.name == code.co_name and [*each.decorator_list, each][0].lineno == code.co_firstlineno:  # type: ignore[attr-defined]
            return each
    raise LookupError("the function's source was not found")


def path_to(code: CodeType, line: int) -> list[tuple[list[ast.stmt], int]]:
    """Each block of a function around a line, outermost first, with the index of the statement that holds it."""
    return _path(_definition(code).body, line)


def _path(block: list[ast.stmt], line: int, last: bool = False) -> list[tuple[list[ast.stmt], int]]:
    """A line may hold several statements."""
    for index, statement in sorted(enumerate(block), reverse=last):
        if _holds(statement, line):
            inner = (_path(getattr(statement, field, []), line, last) for field in ("body", "orelse", "finalbody"))
            return [(block, index), *next(filter(None, inner), [])]
    return []


def _patterns(target: ast.expr | None, statements: list[ast.stmt]) -> Iterator[Binding]:
    if isinstance(target, ast.Name):
        yield Binding([target.id], False, statements, [])
    elif isinstance(target, (ast.Tuple, ast.List)):
        if len(names := [each.id for each in target.elts if isinstance(each, ast.Name)]) == len(target.elts):
            yield Binding(names, True, statements, [])
        for each in target.elts:
            yield from _patterns(each, statements)


def _is_plain(statement: ast.stmt) -> bool:
    for each in ast.walk(statement):
        if isinstance(each, ast.stmt) and not isinstance(each, (ast.Assign, ast.AnnAssign, ast.Expr, ast.With, ast.If)):
            return False
        if isinstance(each, ast.Call) and getattr(each.func, "attr", getattr(each.func, "id", "")) in _CONSUMING:
            return False
    return True


def _is_repeatable(statements: list[ast.stmt]) -> bool:
    """Whether they change nothing that they read from before them."""
    assigned: set[str] = set()
    taken: set[str] = set()
    changed: set[str] = set()
    for statement in _unnested(statements):
        taken |= names_in([statement], ast.Load) - assigned
        changed |= names_in([statement], ast.Store)
        for each in ast.walk(statement):
            writes_into = isinstance(each, (ast.Subscript, ast.Attribute)) and isinstance(each.ctx, ast.Store)
            if writes_into or isinstance(each, ast.Attribute) and each.attr.endswith("_"):
                changed.add(_root(each))
        if not isinstance(statement, ast.If):
            assigned |= names_in([statement], ast.Store)
    return not taken & changed


def _unnested(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    for each in statements:
        yield from _unnested(each.body) if isinstance(each, ast.With) else [each]


def names_in(nodes: Iterable[ast.AST], use: type = ast.expr_context) -> set[str]:
    return {
        each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, use)
    }


def _root(node: Any) -> str:
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def compile_alone(statements: list[ast.stmt], file: str, last_line: int, is_torch: Callable[[str], bool]) -> CodeType:
    """Leaves out the calls of methods on what the loss does not use, such as a log or an optimiser."""
    module: Any = ast.parse("for __once in [0]: pass")  # a loop, for continue and break to leave
    module.body[0].body = copy.deepcopy(statements)
    calls = [each for each in ast.walk(module) if _is_method_call(each) and not _holds(each, last_line)]
    within_calls = {part for each in calls for part in ast.walk(each)}
    used = {each.id for each in ast.walk(module) if isinstance(each, ast.Name) and each not in within_calls}
    needless = {each for each in calls if not ((name := _root(each.value)) in used or is_torch(name))}  # type: ignore[attr-defined]
    return compile(ast.fix_missing_locations(_Trimmer(needless).visit(module)), file, "exec", dont_inherit=True)


def _holds(statement: Any, line: int) -> bool:
    return bool(statement.lineno <= line <= statement.end_lineno)


def _is_method_call(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and isinstance(node.value.func, ast.Attribute)
    )


class _Trimmer(ast.NodeTransformer):
    def __init__(self, needless: set[ast.AST]) -> None:
        self._needless = needless

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, _SCOPES):
            return node
        if isinstance(node, ast.Return):
            return [ast.copy_location(each, node) for each in (ast.Expr(node.value or ast.Constant(None)), ast.Break())]
        if node in self._needless or isinstance(node, (ast.Nonlocal, ast.Global)):
            return ast.copy_location(ast.Pass(), node)
        return self.generic_visit(node)
