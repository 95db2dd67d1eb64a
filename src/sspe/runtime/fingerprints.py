"""Tell when a user's function has changed, so that its stored results are not reused."""

import ast
import inspect
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from sspe.core.data import digest

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def source_fingerprint(function: Any) -> str:
    """Covers the function's file; in the running script, only the code that it reaches.

    The script also holds the call to sspe, and raising a cap there must cost nothing.
    """
    target: Any = inspect.unwrap(getattr(function, "func", function))
    target = target if inspect.isroutine(target) else type(target)
    source = _source_digest(target)
    if target.__name__ != "<lambda>":
        return source
    code = target.__code__  # lambdas share a name, and may share a line
    return digest(source, code.co_firstlineno, code.co_code.hex(), code.co_names, _constants(code))


def _constants(code: CodeType) -> list[str | float]:
    return [constant for constant in code.co_consts if isinstance(constant, str | int | float)]


def _source_digest(target: Any) -> str:
    module = sys.modules.get(target.__module__ or "")
    with suppress(OSError, TypeError):
        if module and module.__name__ != "__main__":
            return digest(target.__qualname__, Path(inspect.getfile(module)).read_bytes().hex())
    with suppress(OSError, TypeError):
        source = inspect.getsource(target)
        return digest(source, *(_reached(source, module) if module else ()))
    code = getattr(target, "__code__", None)
    return digest(
        target.__qualname__, code and code.co_code.hex(), _constants(code) if code else []
    )


def _reached(source: str, script: ModuleType) -> list[str]:
    """The script's definitions and assignments that this code uses, directly or not."""
    try:
        waiting = _free_names(ast.parse(textwrap.dedent(source)))
        tree = ast.parse(inspect.getsource(script))
    except (OSError, TypeError, SyntaxError):  # a notebook, or a lambda amid a longer statement
        return []
    bindings = defaultdict(list)
    for name, statement in _bindings(tree):
        bindings[name].append(statement)
    reached = set()
    while waiting:
        for statement in bindings.pop(waiting.pop(), []):
            reached.add(ast.unparse(statement))
            waiting |= _free_names(statement)
    return sorted(reached)


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, DEFINITIONS):
            yield child.name, child
        elif isinstance(child, ast.Assign | ast.AnnAssign):
            yield from ((name, child) for name in _assigned(child))
        else:
            yield from _bindings(child)


def _assigned(node: ast.AST) -> set[str]:
    names = (inner for inner in ast.walk(node) if isinstance(inner, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _free_names(node: ast.AST) -> set[str]:
    used = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
    parameters = {inner.arg for inner in ast.walk(node) if isinstance(inner, ast.arg)}
    return used - parameters - _assigned(node)
