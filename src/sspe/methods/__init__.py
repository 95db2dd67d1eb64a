"""Ways to update a skill from a batch: SSPE and its baselines."""

import inspect
from typing import TYPE_CHECKING, Any

from sspe.core.errors import InputError
from sspe.core.options import SSPE_METHODS, refuse_lost_object

if TYPE_CHECKING:
    from sspe.methods.step import Method

__all__ = ["SSPE_METHODS", "make_method"]


def make_method(spec: Any) -> "Method":
    """Build a method from its name, a class, or an object with the Method protocol."""
    # Not at the top: a command that only reads the state would load every method.
    from sspe.methods.algorithm import Sspe
    from sspe.runtime import plugins

    refuse_lost_object(spec, "method")
    if spec in SSPE_METHODS:
        return Sspe(history=spec == "sspe")
    if isinstance(spec, str):
        from sspe.methods.baselines import BASELINES  # most runs need none of them

        if spec in BASELINES:
            return BASELINES[spec]()
        if not spec.startswith("py:"):
            names = ", ".join([*SSPE_METHODS, *BASELINES])
            raise InputError(f"Unknown method {spec!r}. Use {names} or py:FILE:NAME.")
        spec = plugins.load_object(spec)
    try:
        method: Method = spec() if isinstance(spec, type) else spec
    except TypeError as error:
        raise InputError(
            f"Cannot make the method {spec.__name__}: {error}. "
            "Name a class that takes no arguments, or an instance."
        ) from error
    if not inspect.iscoroutinefunction(getattr(method, "step", None)):
        raise InputError("A method needs `async def step(self, step)`. See docs/research.md.")
    return method
