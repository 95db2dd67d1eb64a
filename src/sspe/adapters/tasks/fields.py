"""Turn one row, from any format, into a task."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path
from typing import Any, TypeVar

from sspe.adapters.scorers.custom import read_score
from sspe.adapters.tasks.attachments import attachments
from sspe.adapters.tasks.sizes import MAX_TASK_SIZE, Malformed
from sspe.adapters.tasks.values import decimal, is_blank, key_of, plain, room_after, typed_text
from sspe.core.data import Execution, Message, Recorded, Role, Score, Task, TaskFile
from sspe.core.errors import InputError
from sspe.core.options import TaskOptions

__all__ = ["FIELDS", "INPUT", "SPLITS", "SkillCase", "key_of", "make_task"]

INPUT = ("input", "question", "prompt", "query", "messages")
EXPECTED = ("expected", "answer", "answers", "target", "label", "reference")
FIELDS = (*INPUT, *EXPECTED, "expectations", "id", "group", "split", "scorer", "agent", "files")
SPLITS: dict[str, Role] = {
    "stream": "stream", "train": "stream",
    "bank": "bank", "val": "bank", "validation": "bank",
    "held_out": "held_out", "test": "held_out",
}  # fmt: skip
T = TypeVar("T")


class SkillCase(dict[str, Any]):
    """A row whose `files` are relative to the skill's root."""


class Row:
    """Hands out each field once. What is left over is metadata."""

    def __init__(self, values: Mapping[str, Any], where: str) -> None:
        self.where = where
        self.names: dict[str, str] = {}
        self.left: dict[str, Any] = {}
        room = MAX_TASK_SIZE
        for given, value in values.items():
            name = str(given).strip()
            if (key := key_of(name)) in self.names:
                raise self.error(name, f"it repeats '{self.names[key]}'. Rename one")
            try:
                # Most names and values are plain text, which needs no closer look.
                if type(value) is str and value.isascii() and name.isascii() and len(value) < room:
                    room -= len(value)
                else:
                    room = room_after(value, room_after(name, room))
            except ValueError as error:
                raise self.error(name, str(error)) from error
            self.names[key], self.left[key] = name, value

    def take(self, keys: tuple[str, ...], read: Callable[[Any], T]) -> T | None:
        """The first of these fields that is filled in."""
        for key in keys:
            if key in self.left and not is_blank(value := self.left.pop(key)):
                try:
                    return read(value)
                except (ValueError, TypeError, OSError) as error:
                    raise self.error(self.names[key], str(error)) from error
        return None

    def named(self, name: str, flag: str) -> tuple[str]:
        if key_of(name) not in self.names:
            raise self.error(name, f"{flag} names it, but there is only {self.listing}")
        return (key_of(name),)

    @property
    def listing(self) -> str:
        return ", ".join(self.names.values())[:300] or "an empty object"

    def error(self, field: str, problem: str) -> InputError:
        return Malformed(problem, field=field).located(self.where)


def make_task(values: Any, settings: TaskOptions, path: Path | None, line: int) -> Task:
    where = f"{path}, line {line}" if path else f"task {line}"
    if not isinstance(values, Mapping):
        raise InputError(f"{where}: a task must be an object with an 'input' field.")
    row = Row(values, where)
    given, recorded = _split_log(_input(row, settings), row)
    trigger = row.take(("should_trigger",), _trigger)
    scorer = row.take(("scorer",), _texts) or (() if trigger is None else ("trigger",))
    expected = _expected(row, settings, as_json="json" in (scorer or settings.scorer or ()))
    group = settings.group_field

    def files(value: Any) -> tuple[TaskFile, ...]:
        return attachments(_texts(value), path, in_skill=isinstance(values, SkillCase))

    return Task(
        input=given,
        recorded=recorded,
        expected=expected if trigger is None else trigger,
        should_trigger=trigger,
        expectations=row.take(("expectations",), _texts) or (),
        id=row.take(("id",), _name) or "",
        group=row.take(row.named(group, "--group-field") if group else ("group",), _name),
        split=row.take(("split",), _split),
        scorer=scorer,
        agent=row.take(("agent",), _name),
        files=row.take(("files",), files) or (),
        shared=_shared(row, settings),
        metadata={row.names[key]: plain(v) for key, v in row.left.items() if not is_blank(v)},
        source=str(path or ""),
        line=line,
    )


def _input(row: Row, settings: TaskOptions) -> str | tuple[Message, ...]:
    columns = [row.named(name, "--input-field") for name in settings.input_field or ()]
    if "messages" in row.left:
        row.left["messages"] = _list_in_cell(row.left["messages"])
    if len(columns) > 1:
        given: Any = "\n".join(filter(None, (row.take(column, typed_text) for column in columns)))
    else:
        given = row.take(columns[0] if columns else INPUT, _prompt)
    if not given:
        present = (row.names[key] for key in INPUT if key in row.names)
        raise row.error(
            settings.input_field[0] if settings.input_field else next(present, INPUT[0]),
            f"it is missing or empty (found {row.listing}). Fill it in, or name its column "
            "with --input-field",
        )
    return given  # type: ignore[no-any-return]


def _prompt(value: Any) -> str | tuple[Message, ...]:
    if isinstance(value, list | tuple):
        return tuple(map(_message, value))
    if isinstance(value, Mapping):
        raise TypeError("it must be text or a list of chat messages, not an object")
    return typed_text(value)


def _message(value: Any) -> Message:
    message = plain(value)
    if isinstance(value, Mapping) and isinstance(value.get("content"), str | int | float):
        message["content"] = typed_text(value["content"])
    return Message.from_chat(message)


def _split_log(
    given: str | tuple[Message, ...], row: Row
) -> tuple[str | tuple[Message, ...], Recorded | None]:
    """A conversation that ends with the assistant is a recorded run of its last user turn."""
    if isinstance(given, str):
        return given, None
    turns = [index for index, message in enumerate(given) if message.role == "user"]
    if not turns or not (given[turns[-1]].content.strip() or given[turns[-1]].images):
        raise row.error(
            row.names.get("messages", "input"), "it needs a turn by the user, with text"
        )
    asked, trace = given[: turns[-1] + 1], given[turns[-1] + 1 :]
    if trace:  # its system message is the skill of that day, which audits must replace
        asked = tuple(dropwhile(lambda message: message.role == "system", asked))
    alone = asked[0].content if len(asked) == 1 and not asked[0].images else asked
    if not trace:
        return alone, None
    answered = trace[-1].role == "assistant" and not trace[-1].tool_calls
    run = Execution(
        output=trace[-1].content if answered else "", trace=trace[:-1] if answered else trace
    )
    score = row.take(("score",), _score)
    if correction := row.take(("correction",), typed_text):
        score = Score(hard=False, feedback=f"The user corrected it: {correction}")
    return alone, Recorded(execution=run, score=score)


def _score(value: Any) -> Score:
    if isinstance(value, str):  # a table's cell
        with suppress(ValueError, RecursionError):
            value = json.loads(value.lower() if value.isalpha() else value)
    return read_score(value)


def _expected(row: Row, settings: TaskOptions, *, as_json: bool) -> Any:
    """Answers are text as typed. An object, or a list for the JSON scorer, keeps JSON's types."""

    def read(value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return _answer(value)
        return plain(value) if as_json else [_answer(v) for v in value if v is not None] or None

    if "answers" in row.left:
        row.left["answers"] = _list_in_cell(row.left["answers"])
    column = settings.expected_field
    return row.take(row.named(column, "--expected-field") if column else EXPECTED, read)


def _answer(value: Any) -> Any:
    return plain(value) if isinstance(value, list | tuple | Mapping) else typed_text(value)


def _list_in_cell(value: Any) -> Any:
    """A table's cell holds a list as JSON."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            listed = json.loads(value, parse_float=decimal)
            room_after(listed, MAX_TASK_SIZE)
            return listed
    return value


def _name(value: Any) -> str:
    if isinstance(value, list | dict):
        raise TypeError("it must be a single name")
    return typed_text(value).strip()


def _texts(value: Any) -> tuple[str, ...]:
    """A list, or one text. In a text, a list of them as JSON."""
    value = _list_in_cell(value)
    listed = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str | Path) for item in listed):
        raise TypeError("it must be text, or a list of texts")
    return tuple(filter(None, (str(item).strip() for item in listed)))


def _trigger(value: Any) -> bool | str:
    name = _name(value)
    words = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
    return words.get(name.lower(), name)


def _split(value: Any) -> Role:
    if (key := key_of(typed_text(value))) not in SPLITS:
        raise ValueError(f"{value!r:.80} is not one of {', '.join(SPLITS)}")
    return SPLITS[key]


def _shared(row: Row, settings: TaskOptions) -> tuple[str, ...]:
    """Metadata that the agent may see, under the names that --metadata gives."""
    for name in settings.metadata or ():
        key = key_of(name)
        if key in row.names and key not in row.left:
            raise row.error(
                row.names[key],
                "--metadata names it, but it is the task's answer or another of its own fields, "
                "not metadata. Leave it out of --metadata",
            )
        if key in row.names:
            row.names[key] = name
    return tuple(name for name in settings.metadata or () if key_of(name) in row.left)
