"""Alpaca and Dolly: an `instruction`, with an `input` or `context` that may be empty."""

from sspe.adapters.tasks.row import Row
from sspe.adapters.tasks.values import typed_text

MARKS = ("instruction",)


def read(row: Row) -> bool:
    given = row.left.get(row.input_keys[0]) if row.input_keys else None
    if row.reading.settings.input_field or isinstance(given, list | tuple | dict):
        return False
    if not row.first(MARKS) or (row.input_keys and "instruction" in row.reading.shown):
        return False
    rest = row.input_keys or ([] if "context" in row.reading.shown else ["context"])
    parts = [row.take(key, typed_text) for key in ("instruction", *rest)]
    row.input_keys = [row.put("input", "\n\n".join(filter(None, parts)))]
    return True
