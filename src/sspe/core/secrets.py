"""Which values of the environment are keys, and text without them."""

import os
import re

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
