"""Turn a task file into rows, each with the line on which it starts."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sspe.errors import InputError
from sspe.settings import Settings


def read_rows(path: Path, settings: Settings) -> Iterator[tuple[int, Any]]:
    try:
        text = path.read_text(encoding=settings.encoding).removeprefix("\ufeff")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield number, json.loads(line)
            except ValueError as error:
                raise InputError(f"{path}, line {number}: not valid JSON ({error}).") from error
