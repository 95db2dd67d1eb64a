"""Names such as `benchmark:NAME`, whose tasks, agents and scorers a higher layer provides."""

import importlib
from types import ModuleType

_providers: dict[str, str] = {}


def register(scheme: str, module: str) -> None:
    """The module has `load_all`, `make_agent` and `make_scorer`, and is imported on first use."""
    _providers[scheme] = module


def provider(scheme: str) -> ModuleType | None:
    return importlib.import_module(_providers[scheme]) if scheme in _providers else None
