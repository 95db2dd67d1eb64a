"""Ways to update a skill from a batch: SSPE and its baselines."""

from typing import Any

from sspe import plugins
from sspe.errors import InputError
from sspe.methods.algorithm import Sspe
from sspe.methods.step import Method

SSPE_METHODS = ("sspe", "sspe-nohistory")


def make_method(spec: Any) -> Method:
    """Build a method from its name, a class, or an object with the Method protocol."""
    if spec in SSPE_METHODS:
        return Sspe(history=spec == "sspe")
    if isinstance(spec, str):
        if not spec.startswith("py:"):
            raise InputError(
                f"Unknown method {spec!r}. Use {', '.join(SSPE_METHODS)} or py:FILE:NAME."
            )
        spec = plugins.load_object(spec)
    method = spec() if isinstance(spec, type) else spec
    if not hasattr(method, "step"):
        raise InputError("A method needs `async def step(self, step)`. See docs/research.md.")
    return method  # type: ignore[no-any-return]
