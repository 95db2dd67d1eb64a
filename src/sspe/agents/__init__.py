"""Agents, by the names that users give them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sspe import plugins
from sspe.errors import InputError
from sspe.models import CLIENTS
from sspe.protocols import Agent
from sspe.settings import Settings, refuse_lost_object

if TYPE_CHECKING:
    from sspe.models.patient import Patient

TOOLS_WARNING = (
    "Your agent runs many times, and several at once. Its tools must be safe to repeat: "
    "point them at test accounts and copies."
)


def make_agent(spec: Any, settings: Settings, executor: Callable[[], "Patient"]) -> Agent:
    """Build an agent from its name, a function or an object with the Agent protocol."""
    refuse_lost_object(spec, "agent")
    if isinstance(spec, str):
        kind, _, rest = spec.partition(":")
        if kind == "cmd":
            from sspe.agents.command import CommandAgent

            return CommandAgent(rest, settings)
        if kind in CLIENTS:
            from sspe.agents.clients import ClientAgent

            return ClientAgent(spec, settings)
        if kind == "benchmark":
            from sspe.benchmarks import make_benchmark_agent

            return make_benchmark_agent(rest, settings, executor())
        if kind != "py":
            raise InputError(
                f"Unknown agent {spec!r}. Use py:<module or file>:<function>, cmd:<command>, "
                "claude or codex."
            )
        spec = plugins.load_object(spec)
    if hasattr(spec, "run") and hasattr(spec, "fingerprint"):
        return spec  # type: ignore[no-any-return]
    from sspe.agents.function import FunctionAgent

    return FunctionAgent(spec, settings)
