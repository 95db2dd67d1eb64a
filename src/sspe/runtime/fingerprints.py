"""Identify a user's function by its code and by every value that it can reach.

A function shares stored results only with one that has the same fingerprint. What changes while
sspe runs it, such as a counter or a log, is its own state and does not make it a new function.
"""

import copyreg
import dis
import inspect
import json
import re
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from types import CellType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from sspe.core.data import digest
from sspe.core.secrets import secrets
from sspe.runtime.sources import is_installed, module_files, with_imports

MAX_OBJECTS = 100_000  # about a second's work
MAX_TRACKED = 256  # objects whose state is remembered, and which so stay alive
# Objects of these modules differ in every process, and say nothing of what a function does.
RESOURCES = re.compile(
    r"_?(asyncio|concurrent|logging|multiprocessing|os|queue|random|socket|ssl|tempfile|threading"
    r"|weakref|numpy\.random|pydantic_core|pydantic\.type_adapter|sspe\.front)\b"
)
# By id: an object, its digest when a run ended, and its digest before any run changed it.
_states: dict[int, tuple[object, str, str]] = {}


def source_fingerprint(function: Any) -> str:
    """The same in any process for the same program. If it reaches too much to tell, a new one."""
    walk = _Walk()
    with suppress(TypeError):  # its own file counts even if the application is installed
        if not str(getattr(function, "__module__", "")).startswith(("__main__", "sspe.")):
            walk.files.add(Path(inspect.getfile(inspect.unwrap(function))))
    try:
        return digest(walk.visit(function), sorted(with_imports(walk.files).values()))
    except (RecursionError, OverflowError):
        return uuid.uuid4().hex


@contextmanager
def tracking_state(functions: Iterable[Any]) -> Iterator[None]:
    """Whatever these functions reach may change inside the block, and their fingerprints stay."""
    before, roots = _Walk(), tuple(functions)
    with suppress(RecursionError, OverflowError):
        before.visit(roots)
    try:
        yield
    finally:
        with suppress(RecursionError, OverflowError):
            _Walk(before).visit(roots)
        for key in list(_states)[:-MAX_TRACKED]:
            _states.pop(key, None)


class _Walk:
    """Digests objects. Given an earlier walk, it records how they have changed since."""

    def __init__(self, earlier: "_Walk | None" = None) -> None:
        self.files: set[Path] = set()
        self._seen: dict[int, tuple[object, str]] = {}  # holds each object, so no id is used twice
        self._earlier = earlier._seen if earlier else {}
        self._keys = set(secrets())  # a new key makes no new agent

    def visit(self, value: Any) -> str:
        if type(value) in (str, int, float, bool, type(None)):
            return "key" if value in self._keys else repr(value)
        if (key := id(value)) in self._seen:
            return self._seen[key][1]
        if len(self._seen) > MAX_OBJECTS:
            raise OverflowError
        self._seen[key] = value, "cycle"
        result = now = digest(self._describe(value))
        if key in self._earlier:
            result = self._earlier[key][1]
            if now != result:
                _states.pop(key, None)  # so that it is the last to be dropped
                _states[key] = value, now, result
        elif (state := _states.get(key)) and state[1] == now:
            result = state[2]
        self._seen[key] = value, result
        return result

    def _describe(self, value: Any) -> Any:
        kind = type(value)
        if kind in (list, tuple, dict) and len(value) > 100:
            with suppress(TypeError, ValueError):  # plain data, at the speed of C
                return json.dumps(value)
        if kind in (list, tuple):
            return list(map(self.visit, list(value)))
        if kind in (dict, MappingProxyType):
            return [(self.visit(key), self.visit(item)) for key, item in list(value.items())]
        if issubclass(kind, set | frozenset):
            return sorted(map(self.visit, list(value)))
        if kind is bytes:
            return value.hex()
        if RESOURCES.match(str(kind.__module__)):
            return kind.__qualname__
        return self.visit(self._parts(value))

    def _parts(self, value: Any) -> Any:
        """What makes the object what it is, as other objects."""
        kind = type(value)
        if kind is FunctionType:
            held = value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)
            return value.__code__, *held, self._globals(value)
        if kind is CodeType:
            return value.co_code, value.co_consts, value.co_names, value.co_varnames
        if kind is CellType:
            with suppress(ValueError):  # not assigned yet
                return value.cell_contents
            return None
        if kind in (property, staticmethod, classmethod):
            return value.fget if kind is property else value.__func__
        if issubclass(kind, ModuleType):
            return None if self._enter(vars(value)) else value.__name__
        if issubclass(kind, type):
            return self._class(value)
        attributes = {}
        with suppress(Exception):  # all that follows may run the object's own code
            attributes = vars(value)
        if "sspe_fingerprint" in attributes:
            return kind, attributes["sspe_fingerprint"]
        if str(kind.__module__).startswith("dspy."):  # each has a log of calls, and a random tag
            return kind, {n: v for n, v in attributes.items() if n not in ("history", "stage")}
        with suppress(Exception):
            reducer = copyreg.dispatch_table.get(kind)
            reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
            if isinstance(reduced, str):  # it is pickled by name
                return reduced, attributes
            return *reduced[:3], *(list(items or ()) for items in reduced[3:5])
        return kind, attributes

    def _class(self, kind: type) -> Any:
        module = sys.modules.get(kind.__module__)
        if module and not self._enter(vars(module)):
            return kind.__module__, kind.__qualname__
        members = {
            name: member
            for name, member in vars(kind).items()
            if type(member) is FunctionType
            or name in ("__doc__", "__pydantic_fields__")
            or not name.startswith("__")
        }
        return kind.__qualname__, kind.__bases__, members

    def _globals(self, function: FunctionType) -> dict[str, Any]:
        """The global values that a user's function names, also as `module.name`."""
        scope = function.__globals__
        if not self._enter(scope):
            return {}
        names = _names(function.__code__)
        found = {}
        for operation, name in names:
            if operation in ("LOAD_GLOBAL", "LOAD_NAME") and name in scope:
                found[name] = scope[name]
            elif operation == "IMPORT_NAME":
                self.files.update(*(module_files(f"{name}.{member}") for _, member in names))
        waiting, seen = [*found.values(), *map(self._parts, function.__closure__ or ())], set()
        while waiting:
            inner = waiting.pop()
            if type(inner) is ModuleType and inner not in seen and self._enter(vars(inner)):
                seen.add(inner)
                used = {name: vars(inner)[name] for _, name in names if name in vars(inner)}
                found |= {f"{inner.__name__}.{name}": item for name, item in used.items()}
                waiting += used.values()
        return found

    def _enter(self, scope: dict[str, Any]) -> bool:
        """Count a module's file, and return whether the module is the user's own."""
        if scope.get("__name__") == "__main__":
            return True  # its file also holds the call to sspe, and raising a cap must cost nothing
        if not (file := scope.get("__file__")):
            return scope.get("__name__") not in sys.builtin_module_names
        if not is_installed(file):
            self.files.add(Path(file))
        return not is_installed(file)


@lru_cache(4096)
def _names(code: CodeType) -> list[tuple[str, str]]:
    """Each name that the code uses, with the operation, in nested functions too."""
    names = [(i.opname, i.argval) for i in dis.get_instructions(code) if i.opcode in dis.hasname]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _names(constant)
    return list(dict.fromkeys(names))
