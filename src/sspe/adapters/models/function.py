"""A Python function as a model: text in, text out, sync or async."""

import asyncio
import dis
import inspect
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Any

from sspe.adapters.models.command import plain_prompt
from sspe.core.data import digest
from sspe.core.errors import InputError, Transient
from sspe.core.protocols import Reply, Request
from sspe.runtime import plugins
from sspe.runtime.fingerprints import source_fingerprint

DEPTH = 4  # of functions that hold functions


class FunctionModel:
    def __init__(self, function: Callable[[str], Any], timeout: float) -> None:
        try:
            with suppress(ValueError):  # a built-in has no signature
                inspect.signature(function).bind("prompt")
        except TypeError as error:
            raise InputError(f"A model must be a function of one text: {error}.") from error
        self.function, self.timeout = function, timeout
        label = getattr(function, "__name__", type(function).__name__)
        # Replies are stored by the model's name, so it must tell any two functions apart.
        self.name = f"py:{label}@{digest(_identity(function, DEPTH))[:10]}"

    async def complete(self, request: Request) -> Reply:
        prompt = plain_prompt(request, self.name)
        try:
            async with asyncio.timeout(self.timeout):
                text = await plugins.call(self.function, prompt)
        except TimeoutError as error:
            raise Transient(
                f"{self.name} did not answer within {self.timeout:g} seconds (--timeout)."
            ) from error
        if not isinstance(text, str):
            raise InputError(
                f"The model {self.name} returned {type(text).__name__}. Return the reply's text."
            )
        return Reply(text=text)


def _identity(value: Any, depth: int) -> Any:
    """A function's code, and the constants bound to it, such as the name of the model it calls.

    Lists, dicts and counters stay out: a log of its calls must not make it a new model.
    """
    if isinstance(value, str | bytes | int | float | Enum | PurePath):
        return repr(value)
    if not depth or inspect.ismodule(value) or inspect.isclass(value):
        return None
    held: list[Any]
    if isinstance(value, tuple):
        held = list(value)
    elif isinstance(value, partial):
        held = [value.func, *value.args, *sorted(value.keywords.items())]
    elif inspect.ismethod(value):
        held = [value.__func__, value.__self__]
    elif inspect.isfunction(value):
        code = value.__code__
        defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).items()]
        held = [source_fingerprint(value), code.co_names, *defaults, *_closed_over(value)]
        held += [constant for constant in code.co_consts if isinstance(constant, str | tuple)]
    elif inspect.isroutine(value):
        held = [getattr(value, "__qualname__", "")]
    else:
        texts = [v for v in getattr(value, "__dict__", {}).values() if isinstance(v, str)]
        held = [source_fingerprint(value) if callable(value) else None, *texts]
    return [_identity(item, depth - 1) for item in held]


def _closed_over(function: Any) -> list[Any]:
    counters = {i.argval for i in dis.get_instructions(function) if i.opname == "STORE_DEREF"}
    values = []
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            values += [] if name in counters else [cell.cell_contents]
    return values
