"""Read tasks from files or from Python."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import cast

from sspe.core.data import Task
from sspe.core.errors import InputError
from sspe.core.options import TaskOptions
from sspe.core.text import counted
from sspe.readers.tasks.exports import is_exported
from sspe.readers.tasks.row import is_own_scorer
from sspe.readers.tasks.shapes.examples import is_dspy_example
from sspe.readers.tasks.sources import Reader
from sspe.readers.tasks.sources import Source as Source
from sspe.readers.tasks.values import key_of

Sources = Source | Iterable[Source]
DRAFT_MARK = {"origin": "model-written"}
UNSCORED_CURE = (
    "Give each a `score` (true, false, or 0 to 1), a `rating`, a `correction` or an `expected` "
    "answer, or give a --scorer of your own."
)


def as_list(sources: Sources | None) -> list[Source]:
    if isinstance(sources, str | os.PathLike | Mapping | Task) or is_dspy_example(sources):
        return [cast(Source, sources)]
    return [] if sources is None else list(cast(Iterable[Source], sources))


def read_tasks(
    sources: Sources,
    settings: TaskOptions,
    notify: Callable[[str], None],
    placeholders: Sequence[str] = (),
) -> list[Task]:
    """Files and dicts, in the order given, as one stream.

    A column that one of the skill's `placeholders` names is shared with the agent, unless it tells
    the answer.
    """
    tasks = read_all(sources, settings, notify, placeholders).tasks
    kept = [task for task in tasks if not is_unscored(task, settings)]
    if len(kept) < len(tasks):
        first = next(task.where for task in tasks if is_unscored(task, settings))
        if not kept:
            raise InputError(
                f"{first}: no logged run has a usable score, so nothing says which went wrong. "
                f"{UNSCORED_CURE}"
            )
        notify(
            f"Left out {counted(len(tasks) - len(kept), 'logged run')} with no score, the first at "
            f"{first}. {UNSCORED_CURE}"
        )
    return kept


def read_all(
    sources: Sources,
    settings: TaskOptions,
    notify: Callable[[str], None],
    placeholders: Sequence[str] = (),
) -> Reader:
    """Read as `read_tasks` does, but keep unscored logged runs and each file's format."""
    reader = Reader(settings, notify, list(dict.fromkeys(placeholders)))
    sources = as_list(sources)
    reader.read(settings.suite.with_tests(sources, notify) if settings.suite else sources)
    if settings.project:
        reader.tasks = list(map(settings.suite.project.at_commit, reader.tasks))
    _refuse_unknown_metadata(reader.tasks, settings)
    _name_similar_groups(reader.tasks, notify)
    return reader


def is_unscored(task: Task, settings: TaskOptions) -> bool:
    if not task.recorded or task.recorded.score or task.answers or task.expectations:
        return False
    return not (task.scorer or any(map(is_own_scorer, settings.scorer or ())))


def grouped_by_file(tasks: list[Task]) -> list[Task]:
    """Give each ungrouped task its file's name as a group. Exports, cut by the hour, get none."""
    files = {task.source: Path(task.source).stem for task in tasks}
    names = files if len(set(files.values())) == len(files) else {path: path for path in files}
    return [
        task
        if task.group or not task.source or is_exported(task)
        else task.model_copy(update={"group": names[task.source]})
        for task in tasks
    ]


def several_ungrouped_files(tasks: list[Task]) -> bool:
    """Whether ungrouped tasks come from several files, not counting files of drafts."""
    ungrouped = [task for task in tasks if task.group is None and not is_exported(task)]
    originals = [task for task in ungrouped if not DRAFT_MARK.items() <= task.metadata.items()]
    return len({task.source for task in originals or ungrouped}) > 1


def _refuse_unknown_metadata(tasks: list[Task], settings: TaskOptions) -> None:
    for name in settings.metadata or ():
        if tasks and not any(name in task.shared for task in tasks):
            known = dict.fromkeys(other for task in tasks for other in task.metadata)
            raise InputError(
                f"--metadata names {name!r}, but no task has that field. "
                f"The tasks' metadata: {', '.join(known)[:300] or 'none'}."
            )


def _name_similar_groups(tasks: list[Task], notify: Callable[[str], None]) -> None:
    spellings: dict[str, str] = {}
    for group, task in {task.group: task for task in tasks if task.group}.items():
        key = key_of(unicodedata.normalize("NFKC", group)).rstrip(".")
        if (first := spellings.setdefault(key, group)) != group:
            notify(
                f"{task.where}: the groups {group!r} and {first!r} look alike, but count as two."
            )
