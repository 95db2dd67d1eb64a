"""Gates, by the names that users give them."""

import importlib

from sspe.methods.gates.base import Gate


def gate_named(name: str) -> type[Gate]:
    """`--gate careful` is the class `Careful` in `careful.py`."""
    gate: type[Gate] = getattr(importlib.import_module(f"{__name__}.{name}"), name.title())
    return gate
