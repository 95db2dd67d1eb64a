"""Load and call a user's Python: py:<module or file>:<name>."""

import asyncio
import importlib
import inspect
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from sspe.core.data import digest
from sspe.errors import InputError, SspeError


def load_object(spec: str) -> Any:
    where, _, name = spec.removeprefix("py:").rpartition(":")
    if not where or not name:
        raise InputError(f"Write {spec!r} as py:<module or file>:<name>, such as py:agent.py:run.")
    try:
        module = _load_module(where)
    except SspeError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot import {where}: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        raise InputError(f"{where} defines no {name!r}. Check the name after the last colon.")
    return getattr(module, name)


def _load_module(where: str) -> ModuleType:
    if not where.endswith(".py"):
        _make_importable(os.getcwd())
        return importlib.import_module(where)
    path = Path(where).resolve()
    source = path.read_bytes()
    name = f"sspe_plugin_{digest(str(path), source.hex())}"
    if name not in sys.modules:
        _make_importable(str(path.parent))
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _make_importable(folder: str) -> None:
    if folder not in sys.path:
        sys.path.insert(0, folder)


def source_fingerprint(function: Any) -> str:
    """Changes when the function's file does; in a notebook or a script, when its own code does."""
    target = inspect.unwrap(getattr(function, "func", function))
    target = target if inspect.isroutine(target) else type(target)
    module = sys.modules.get(target.__module__ or "")
    with suppress(OSError, TypeError):
        if module and module.__name__ != "__main__":
            return digest(target.__qualname__, Path(inspect.getfile(module)).read_bytes().hex())
    with suppress(OSError, TypeError):
        return digest(inspect.getsource(target))
    code = getattr(target, "__code__", None)
    constants = [c for c in code.co_consts if isinstance(c, str | int | float)] if code else []
    return digest(target.__qualname__, code and code.co_code.hex(), constants)


async def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a sync or async function without blocking the loop."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    future: Future[Any] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*arguments))
            except (SystemExit, StopIteration) as error:  # asyncio cannot carry these
                future.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                future.set_exception(error)

    # A daemon, not a pool: a function that never returns must not hold up the process's exit.
    threading.Thread(target=work, daemon=True).start()
    result = await asyncio.wrap_future(future)
    return await result if inspect.isawaitable(result) else result
