"""Turn one row, from any format, into a task."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from sspe.core.data import Execution, Message, Recorded, Role, Score, Task, TaskFile, as_text
from sspe.errors import InputError
from sspe.scorers.custom import read_score
from sspe.settings import Settings

INPUT = ("input", "question", "prompt", "query", "messages")
EXPECTED = ("expected", "answer", "answers", "target", "label", "reference")
SPLITS: dict[str, Role] = {
    "stream": "stream", "train": "stream",
    "bank": "bank", "val": "bank", "validation": "bank",
    "held_out": "held_out", "test": "held_out",
}  # fmt: skip
T = TypeVar("T")


def key_of(name: object) -> str:
    """Headers match in any case and with any spacing."""
    return "_".join(str(name).casefold().replace("-", " ").split())


class Row:
    """Hands out each field once. What is left over is metadata."""

    def __init__(self, values: Mapping[str, Any], where: str) -> None:
        self.left = dict(values)
        self.names = {key_of(name): name for name in values}
        self.where = where

    def take(self, names: tuple[str, ...], read: Callable[[Any], T]) -> T | None:
        """The first of these fields that is filled in."""
        for name in (self.names.get(key_of(name)) for name in names):
            value = self.left.pop(name, None) if name else None
            if not (value is None or (isinstance(value, str) and not value.strip())):
                try:
                    return read(value)
                except (ValueError, TypeError, OSError) as error:
                    raise self.error(str(name), str(error)) from error
        return None

    def named(self, name: str, flag: str) -> tuple[str]:
        if key_of(name) not in self.names:
            raise self.error(name, f"{flag} names it, but there is only {self.listing}")
        return (name,)

    @property
    def listing(self) -> str:
        return ", ".join(map(str, self.names.values())) or "an empty object"

    def error(self, field: str, problem: str) -> InputError:
        return InputError(f"{self.where}, field '{field}': {problem.rstrip('.')}.")


def make_task(values: Any, settings: Settings, path: Path | None, line: int) -> Task:
    where = f"{path}, line {line}" if path else f"task {line}"
    if not isinstance(values, Mapping):
        raise InputError(f"{where}: a task must be an object with an 'input' field.")
    row = Row(values, where)
    given, recorded = _split_log(_input(row, settings), row)
    answer, group = settings.expected_field, settings.group_field
    return Task(
        input=given,
        recorded=recorded,
        expected=row.take(row.named(answer, "--expected-field") if answer else EXPECTED, _expected),
        expectations=row.take(("expectations",), _texts) or (),
        id=row.take(("id",), _name) or "",
        group=row.take(row.named(group, "--group-field") if group else ("group",), _name),
        split=row.take(("split",), _split),
        scorer=row.take(("scorer",), _texts) or (),
        agent=row.take(("agent",), _name),
        files=row.take(("files",), lambda v: _files(v, path.parent if path else Path())) or (),
        shared=tuple(_shared(row, settings)),
        metadata={str(name): value for name, value in row.left.items()},
        source=str(path or ""),
        line=line,
    )


def _input(row: Row, settings: Settings) -> str | tuple[Message, ...]:
    if not settings.input_field:
        given = row.take(INPUT, _prompt)
    else:
        parts = [
            row.take(row.named(name, "--input-field"), _prompt) for name in settings.input_field
        ]
        given = parts[0] if len(parts) == 1 else "\n".join(str(part) for part in parts if part)
    if not given:
        raise row.error(
            (settings.input_field or INPUT)[0],
            f"it is missing or empty (found {row.listing}). Fill it in, or name its column with --input-field",
        )
    return given


def _prompt(value: Any) -> str | tuple[Message, ...]:
    if isinstance(value, list | tuple):
        return tuple(map(Message.from_chat, value))
    if isinstance(value, Mapping):
        raise TypeError("it must be text or a list of chat messages, not an object")
    return as_text(value)


def _split_log(
    given: str | tuple[Message, ...], row: Row
) -> tuple[str | tuple[Message, ...], Recorded | None]:
    """A conversation that ends with the assistant is a recorded run of its last user turn."""
    if isinstance(given, str):
        return given, None
    turns = [index for index, message in enumerate(given) if message.role == "user"]
    if not turns:
        raise row.error("input", "the messages need a turn by the user")
    asked, trace = given[: turns[-1] + 1], given[turns[-1] + 1 :]
    alone = asked[0].content if len(asked) == 1 and not asked[0].images else asked
    if not trace:
        return alone, None
    answered = trace[-1].role == "assistant" and not trace[-1].tool_calls
    run = Execution(
        output=trace[-1].content if answered else "", trace=trace[:-1] if answered else trace
    )
    score = row.take(("score",), read_score)
    if correction := row.take(("correction",), as_text):
        score = Score(hard=False, feedback=f"The user corrected it: {correction}")
    return alone, Recorded(execution=run, score=score)


def _expected(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(value) or None
    return dict(value) if isinstance(value, Mapping) else as_text(value)


def _name(value: Any) -> str:
    if isinstance(value, list | Mapping):
        raise TypeError("it must be a single name")
    return as_text(value).strip()


def _texts(value: Any) -> tuple[str, ...]:
    listed = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str) for item in listed):
        raise TypeError("it must be text, or a list of texts")
    return tuple(listed)


def _split(value: Any) -> Role:
    if key_of(value) not in SPLITS:
        raise ValueError(f"{value!r} is not one of {', '.join(SPLITS)}")
    return SPLITS[key_of(value)]


def _files(value: Any, base: Path) -> tuple[TaskFile, ...]:
    found: dict[str, TaskFile] = {}
    for entry in _texts(value):
        path = base / entry
        if not path.exists():
            raise ValueError(f"there is no {path}. Paths are relative to the task file")
        inside = not Path(entry).is_absolute() and ".." not in Path(entry).parts
        top = Path(entry) if inside else Path(path.resolve().name)
        for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
            name = (top / file.relative_to(path)).as_posix()
            with file.open("rb") as content:
                key = hashlib.file_digest(content, "sha256").hexdigest()
            if (
                found.setdefault(
                    name, TaskFile(name=name, path=str(file.resolve()), digest=key)
                ).digest
                != key
            ):
                raise ValueError(f"two different files would both be called {name}")
    return tuple(found.values())


def _shared(row: Row, settings: Settings) -> list[str]:
    """Metadata that the agent may see. Fields that were taken, like the answer, are not metadata."""
    names = (row.names.get(key_of(name)) for name in settings.metadata or ())
    return [str(name) for name in names if name in row.left]
