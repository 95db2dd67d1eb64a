"""Turn a task file into rows, each with the line on which it starts."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from sspe.adapters.tasks import documents, sheets
from sspe.adapters.tasks.fields import INPUT
from sspe.adapters.tasks.json_text import read_json
from sspe.adapters.tasks.sizes import FILE_TOO_LARGE, MAX_FILE_BYTES, MAX_TASKS, TOO_MANY, Malformed
from sspe.adapters.tasks.tables import read_csv
from sspe.adapters.tasks.values import key_of
from sspe.core.errors import InputError
from sspe.core.options import TaskOptions

JSON = (".json", ".jsonl", ".ndjson")
JSON_START = re.compile(r"\s*[{\[]")
FENCED = re.compile(r"(`{3,})\w* *(\n.*\n)\1\s*", re.DOTALL)
OTHER_SHEETS = (".xls", ".xlsb", ".ods", ".numbers")


def read_rows(
    path: Path, settings: TaskOptions, notify: Callable[[str], None]
) -> list[tuple[int, Any]]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Malformed(FILE_TOO_LARGE)
        rows = list(islice(_rows(path, settings, notify), MAX_TASKS + 1))
        if len(rows) > MAX_TASKS:
            raise Malformed(TOO_MANY)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except Malformed as error:
        raise error.located(path) from error
    return rows


def _rows(
    path: Path, settings: TaskOptions, notify: Callable[[str], None]
) -> Iterable[tuple[int, Any]]:
    suffix = path.suffix.lower()
    inputs = dict.fromkeys(map(key_of, settings.input_field or INPUT))
    if suffix in (".xlsx", ".xlsm"):
        return sheets.read_excel(path, inputs, notify)
    if suffix == ".parquet":
        return sheets.read_parquet(path)
    if suffix in OTHER_SHEETS:
        raise Malformed(f"{suffix} files cannot be read. Save it as .xlsx or CSV")
    text = _unfenced(_text(path, settings.encoding))
    if suffix in (".yaml", ".yml"):
        from sspe.adapters.tasks.yaml_text import read_yaml

        values = read_yaml(text)
    elif suffix in JSON or (suffix not in (".csv", ".tsv") and JSON_START.match(text)):
        values = read_json(text, partial(documents.is_task, inputs=inputs))
    else:
        return read_csv(text, inputs, "\t" if suffix == ".tsv" else ",")
    return (row for line, value in values for row in documents.rows_in(line, value, inputs))


def _unfenced(text: str) -> str:
    """Without the code fence of a file that was copied from a chat. Lines keep their numbers."""
    return fenced[2] if (fenced := FENCED.fullmatch(text)) else text


def _text(path: Path, encoding: str) -> str:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)  # a pipe has no size to ask for
    if len(content) > MAX_FILE_BYTES:
        raise Malformed(FILE_TOO_LARGE)
    cure = "Save it as UTF-8, or name its encoding with --encoding, such as cp1252 or utf-16"
    try:
        text = content.decode(encoding)
    except LookupError as error:
        raise InputError(f"--encoding {encoding} is unknown. Try cp1252 or utf-16.") from error
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise Malformed(f"this is not {encoding} text. {cure}", line) from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise Malformed(f"a zero byte shows that this is not {encoding} text. {cure}", line)
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
