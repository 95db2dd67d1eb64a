"""Gates, by the names that users give them."""

import importlib

from sspe.methods.gates.base import Gate
from sspe.methods.memory import Memory
from sspe.methods.step import Step


def make_gate(step: Step, memory: Memory) -> Gate:
    """`--gate careful` is the class `Careful` in `careful.py`."""
    name = step.settings.gate
    gate: Gate = getattr(importlib.import_module(f"{__name__}.{name}"), name.title())(step, memory)
    return gate
