"""Errors that users see. Each carries the command's exit status."""

import importlib
import os
import re
from types import ModuleType
from typing import Any

SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
# A stand-in such as "ollama" or "placeholder" is no secret, and would match ordinary text.
SECRET_VALUE = re.compile(r"sk-\S{3,}|(?=.*\d)(?=.*[A-Za-z])\S{10,}|\S{20,}")
# A name that ends in KEY or TOKEN may be a setting, such as SORT_KEY=created_at_2024. It is one
# if its value is made of words, and neither speaks of a credential.
CREDENTIAL = re.compile(
    r"(api|access|auth|bearer|private|master|admin|sign\w*|encrypt\w*|license|session|refresh)"
    r"[_-]?(key|token)|secret|password|=(sk|pk|rk|gh[a-z]|hf|xox[a-z]|key|tok|token)[-_]",
    re.IGNORECASE,
)
WORD = r"[A-Z]?[a-z]{2,16}(?![a-z])|[A-Z]{2,16}(?![A-Z])|[\W_]"
SETTING = re.compile(rf"\w*(?i:KEY)=(?:{WORD}|v?\d{{1,8}}(?!\d))++|\w*=(?:{WORD})++")


class SspeError(Exception):
    exit_status = 2
    so_far: dict[str, Any] | None = None  # a stopped run's result up to that point

    def __str__(self) -> str:
        return redact(super().__str__(), secrets())


class InputError(SspeError):
    """Bad input or usage."""


class BadField(InputError):
    """A fault of one task alone."""

    def __init__(self, where: str, field: str, cause: object) -> None:
        super().__init__(where, field, str(cause))

    @property
    def fault(self) -> str:
        return redact(f"field '{self.args[1]}': {self.args[2]}", secrets())

    def __str__(self) -> str:
        return f"{self.args[0]}, {self.fault}"


class Unavailable(SspeError):
    """A model, agent or scorer cannot work right now. Never a score: the run resumes later."""

    exit_status = 3


class Transient(Unavailable):
    """An outage that another attempt may get past."""

    def __init__(
        self, message: str, retry_after: float | None = None, *, rate_limited: bool = False
    ) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.rate_limited = rate_limited


class BudgetReached(SspeError):
    """A cap on executions, tokens or cost stopped the run."""

    exit_status = 4


def secrets() -> list[str]:
    """Values in the environment that must not be stored or shown."""
    named = {name: value.strip() for name, value in os.environ.items() if SECRET_NAME.search(name)}
    found = {
        value
        for name, value in named.items()
        if SECRET_VALUE.fullmatch(value)
        and (CREDENTIAL.search(line := f"{name}={value}") or not SETTING.fullmatch(line))
    }
    return sorted(found, key=lambda value: (-len(value), value))  # one may hold another


def redact(text: str, hidden: list[str]) -> str:
    for secret in hidden:
        text = text.replace(secret, "[redacted]")
    return text


def require(module: str, extra: str) -> ModuleType:
    """Import a module that needs an extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the '{extra}' extra ({error}). "
            f'In a checkout of sspe, run: pip install ".[{extra}]"'
        ) from error
