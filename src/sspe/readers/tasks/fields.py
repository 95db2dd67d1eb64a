"""Turn rows, from any format, into tasks."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sspe.core.data import Message, Role, Task, TaskFile, digest
from sspe.core.errors import InputError
from sspe.core.options import TaskOptions
from sspe.core.text import counted
from sspe.readers.records import Located
from sspe.readers.tasks.attachments import attachments
from sspe.readers.tasks.names import EXPECTED, FIELDS, INPUT, SPLITS, tells_the_answer
from sspe.readers.tasks.row import FileContext, Row
from sspe.readers.tasks.shapes import LOGS, SHAPES, Shape, reshape
from sspe.readers.tasks.shapes.promptfoo_files import Test
from sspe.readers.tasks.times import read_times
from sspe.readers.tasks.unpack import SkillCase
from sspe.readers.tasks.values import (
    as_lines,
    is_blank,
    is_chat,
    key_of,
    list_in_cell,
    plain,
    typed_text,
)

TRUTHS = {
    **dict.fromkeys(("true", "yes", "y", "1", "on", "t", "x", "✓", "✔"), True),
    **dict.fromkeys(("false", "no", "n", "0", "off", "f", "none"), False),
}


def make_task(values: Any, settings: TaskOptions, placeholders: Sequence[str] = ()) -> Task:
    """Read a task in our own fields, as an application reports it."""
    file = FileContext(settings, lambda _: None, placeholders)
    [task] = make_tasks([Located("", 1, values)], file, [LOGS])
    return task.model_copy(update={"row": "", "source_input": None})  # it is never read again


def make_tasks(
    entries: Iterable[Located], file: FileContext, shapes: Iterable[Shape] = SHAPES
) -> list[Task]:
    """Turn one file's rows into tasks. Only a whole column tells what its numbers mean."""
    rows = [Row(entry, file) for entry in entries]
    reshape(rows, shapes)
    read_times(rows)
    blanks = {key: "" for row in rows for key in row.variables if key in file.shared}
    for row in rows:
        row.variables = blanks | row.variables  # JSON leaves out what a table leaves empty
    tasks = [_task(row) for row in rows if not row.left_out]
    for why, count in Counter(row.left_out for row in rows if row.left_out).items():
        where = next(row.entry.where for row in rows if row.left_out == why)
        if not tasks:
            raise InputError(f"{where}: {why}.")
        file.notify(f"Left out {counted(count, 'task')}, the first at {where}: {why}.")
    return _grouped_by_skill(tasks)


def _task(row: Row) -> Task:
    settings = row.settings
    given = _input(row)
    trigger = row.take("should_trigger", _trigger)
    scorer = row.take("scorer", _texts) or ()
    if not scorer and trigger is not None:
        scorer = ("trigger",)
        if row.is_judged or row.answer_key:
            row.note(
                "a task with should_trigger tests only whether the skill loads. To grade its "
                "reply, put it in a file without that field."
            )
    elif not (scorer or settings.scorer or row.is_judged) and row.scorer:
        scorer = (row.scorer,)
    expected = _expected(row, as_json="json" in (scorer or settings.scorer or ()))
    group = row.require(settings.group_field, "--group-field") if settings.group_field else "group"
    filling = _placeholder_values(row, expected)
    split, pinned = row.take("split", _split), bool(row.take("pinned", _boolean))
    if pinned and split == "held_out":
        raise row.error("pinned", "a pinned task is never held out. Unpin it, or empty its `split`")

    def files(value: Any) -> tuple[TaskFile, ...]:
        in_skill = isinstance(row.entry.value, SkillCase)
        return attachments(_texts(value), row.entry.path, in_skill=in_skill)

    if expected is None and not (scorer or row.recorded or row.is_judged):
        _suggest_an_answer(row)
    attached = row.take("files", files) or ()
    return Task(
        input=given,
        recorded=row.recorded,
        expected=expected if trigger is None else trigger,
        should_trigger=trigger,
        expectations=row.take("expectations", _texts) or (),
        id=row.take("id", _name) or "",
        group=row.take(group, _name),
        split=split,
        pinned=pinned,
        scorer=scorer,
        agent=row.take("agent", _name),
        files=attached,
        shared=tuple(dict.fromkeys((*_shared(row), *filling))),
        metadata={row.names[k]: plain(row.cells[k]) for k in row.cells if row.has(k)} | filling,
        time=row.time,
        source=row.entry.source,
        line=row.entry.line,
        row=digest(plain(row.content), [file.digest for file in attached]),
        source_input=_source_input(row, given, filled=bool(filling)),
    )


def _input(row: Row) -> str | tuple[Message, ...]:
    for name in row.settings.input_field or ():
        row.require(name, "--input-field")
    given: str | tuple[Message, ...] | None
    if len(row.input_keys) > 1:
        given = "\n".join(filter(None, (row.take(key, typed_text) for key in row.input_keys)))
    elif row.input_keys:
        given = row.take(row.input_keys[0], _prompt)
    else:  # the skill is a template, and its columns are all that there is
        named = [name for name in row.file.placeholders if key_of(name) != row.answer_key]
        given = as_lines({name: row.variables.get(key_of(name)) for name in named})
    if not given:
        present = [key for key in (*row.input_keys, *INPUT) if key in row.names]
        cause = (
            "it is empty. Fill it in, delete the row if it is no task"
            if present
            else f"it is missing (found {row.listing}). Add it"
        )
        name = (row.settings.input_field or present or INPUT)[0]
        raise row.error(name, f"{cause}, or name another column with --input-field")
    return given


def _source_input(row: Row, shown: str | tuple[Message, ...], *, filled: bool) -> str | None:
    """Return the input's columns as they stood, if the agent gets anything else."""
    if not isinstance(shown, str) and any(map(is_chat, map(list_in_cell, row.input_cells))):
        return "\n".join(map(str, shown)) if filled else None
    text = "\n".join(typed_text(cell) for cell in row.input_cells if not is_blank(cell))
    return text if filled or text != shown else None


def _prompt(value: Any) -> str | tuple[Message, ...]:
    if isinstance(value, list | tuple):  # by now, of messages
        return value[0].content if len(value) == 1 and not value[0].images else tuple(value)
    if isinstance(value, Mapping):
        raise TypeError(
            "it must be text or a list of chat messages, not an object. Name the text within it, "
            f"as in --input-field FIELD.{next(iter(value), 'text')!s:.80}"
        )
    return typed_text(value)


def _expected(row: Row, *, as_json: bool) -> Any:
    """Take the answer: text as typed, but JSON's types for an object or the JSON scorer's list."""

    def read(value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return _answer(value)
        return plain(value) if as_json else [_answer(v) for v in value if v is not None] or None

    if "answers" in row.cells:
        row.cells["answers"] = list_in_cell(row.cells["answers"])
    if row.settings.expected_field:
        row.require(row.settings.expected_field, "--expected-field")
    row.variables.pop(row.answer_key or "", None)
    return row.take(row.answer_key, read)


def _suggest_an_answer(row: Row) -> None:
    if row.has_own_scorer or "judge" in row.scorers or not row.names.keys().isdisjoint(EXPECTED):
        return
    others = [key for key in row.cells if key not in FIELDS and key not in row.file.shared]
    likely = [key for key in others if tells_the_answer(key) or "answer" in key]
    if names := " or ".join(row.names[key] for key in (likely or others)[:5]):
        cure = f"If it is {names}, name it with --expected-field."
        row.note(f"no column has an answer's usual name. {cure}")


def _answer(value: Any) -> Any:
    return plain(value) if isinstance(value, list | tuple | Mapping) else typed_text(value)


def _name(value: Any) -> str:
    if isinstance(value, list | dict):
        raise TypeError("it must be a single name")
    return typed_text(value).strip()


def _texts(value: Any) -> tuple[str, ...]:
    """Read one text or a list of them, which a cell may hold as JSON."""
    value = list_in_cell(value)
    listed = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str | Path) for item in listed):
        raise TypeError("it must be text, or a list of texts")
    return tuple(filter(None, (str(item).strip() for item in listed)))


def _truth(value: Any) -> bool | None:
    word = unicodedata.normalize("NFKC", _name(value)).lower()
    return TRUTHS.get(word.removesuffix(".0").rstrip("."))


def _boolean(value: Any) -> bool:
    if (truth := _truth(value)) is None:
        raise ValueError(f"{value!r:.80} is not true or false")
    return truth


def _trigger(value: Any) -> bool | str:
    name, truth = _name(value), _truth(value)
    if truth is None and not re.fullmatch(r"(?=.*[^\W\d])[\w.:-]+", name):
        raise ValueError(f"{name!r:.80} is not true, false or the name of a skill")
    return name if truth is None else truth


def _grouped_by_skill(tasks: list[Task]) -> list[Task]:
    """Group trigger tasks by skill, so that taking a neighbour's requests is forgetting."""
    if not any(isinstance(task.should_trigger, str) for task in tasks):
        return tasks
    names: dict[object, str] = {True: "any skill", False: "no skill"}
    return [
        task
        if task.group or (wanted := task.should_trigger) is None
        else task.model_copy(update={"group": names.get(wanted, wanted)})
        for task in tasks
    ]


def _split(value: Any) -> Role:
    if (key := key_of(typed_text(value))) not in SPLITS:
        raise ValueError(f"{value!r:.80} is not one of {', '.join(SPLITS)}")
    return SPLITS[key]


def _shared(row: Row) -> tuple[str, ...]:
    """Name the metadata that the agent may see, as --metadata spells it."""
    for name in row.settings.metadata or ():
        key = key_of(name)
        holder, dot, _ = key.partition(".")
        within = dot and (holder in (row.answer_key, "outputs") or tells_the_answer(holder))
        checks = key == "assert" and isinstance(row.entry.value, Test)
        if key in row.names and (key not in row.cells or within or checks):
            raise row.error(
                key,
                "--metadata names it, but it is the task's answer or another of its own fields, "
                "not metadata. Leave it out of --metadata",
            )
        if key in row.names:
            row.names[key] = name
    return tuple(name for name in row.settings.metadata or () if key_of(name) in row.cells)


def _placeholder_values(row: Row, expected: Any) -> dict[str, Any]:
    """The values for the skill's placeholders, under the names that those have."""
    for key in EXPECTED:
        if key in row.variables and typed_text(row.variables[key]) == expected:
            del row.variables[key]
    keys = {name: key_of(name) for name in row.file.placeholders}
    return {name: plain(row.variables[key]) for name, key in keys.items() if key in row.variables}
