"""Read tasks from files or from Python."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from sspe.adapters import schemes
from sspe.adapters.tasks.fields import make_task
from sspe.adapters.tasks.formats import read_rows
from sspe.adapters.tasks.values import key_of
from sspe.core.data import Task, counted
from sspe.core.errors import InputError
from sspe.core.options import TaskOptions

Source = str | os.PathLike[str] | Mapping[str, Any] | Task
Sources = Source | Iterable[Source]
DRAFT_MARK = {"origin": "model-written"}
SKILL_CASES = Path("evals", "evals.json")


def as_list(sources: Sources) -> list[Source]:
    return [sources] if isinstance(sources, str | os.PathLike | Mapping | Task) else list(sources)


def read_tasks(
    sources: Sources, settings: TaskOptions, notify: Callable[[str], None]
) -> list[Task]:
    """Files and dicts, in the order given, as one stream."""
    tasks: list[Task] = []
    for position, source in enumerate(as_list(sources), 1):
        if isinstance(source, Task):
            tasks.append(source)
        elif isinstance(source, str) and (provided := _provided(source)):
            tasks += provided
        elif isinstance(source, str | os.PathLike):
            tasks += _read_file(Path(os.path.expanduser(source)), settings, notify)
        else:
            tasks.append(make_task(source, settings, None, position))
    _refuse_unknown_metadata(tasks, settings)
    _name_similar_groups(tasks, notify)
    return _without_unscored_logs(tasks, notify)


def grouped_by_file(tasks: list[Task]) -> list[Task]:
    """Tasks without a group take their file's name."""
    files = {task.source: Path(task.source).stem for task in tasks}
    names = files if len(set(files.values())) == len(files) else {path: path for path in files}
    return [
        task
        if task.group or not task.source
        else task.model_copy(update={"group": names[task.source]})
        for task in tasks
    ]


def several_ungrouped_files(tasks: list[Task]) -> bool:
    """Drafts are more tasks of the kind that they were drafted from, and no group of their own."""
    ungrouped = [task for task in tasks if task.group is None]
    originals = [task for task in ungrouped if not DRAFT_MARK.items() <= task.metadata.items()]
    return len({task.source for task in originals or ungrouped}) > 1


def _read_file(path: Path, settings: TaskOptions, notify: Callable[[str], None]) -> list[Task]:
    if os.path.isfile(path / SKILL_CASES):
        path /= SKILL_CASES
    rows = read_rows(path, settings, notify)
    if not rows:
        raise InputError(f"{path} holds no tasks. Each needs at least an input.")
    return [make_task(row, settings, path, line) for line, row in rows]


def _provided(source: str) -> list[Task]:
    """The tasks of SCHEME:NAME or SCHEME:NAME:FOLDER. None, if the source is no such name."""
    scheme, colon, rest = source.partition(":")
    name, _, folder = rest.partition(":")
    if not (colon and (provider := schemes.provider(scheme))):
        return []
    return list(provider.load_all(name, Path(folder).expanduser() if folder else None))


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


def _without_unscored_logs(tasks: list[Task], notify: Callable[[str], None]) -> list[Task]:
    def unscored(task: Task) -> bool:
        has_answer = task.answers or task.expectations or task.scorer
        return bool(task.recorded and task.recorded.score is None and not has_answer)

    skipped = [task for task in tasks if unscored(task)]
    if not skipped:
        return tasks
    cure = "Give each a `score` (true, false, or 0 to 1), a `correction` or an `expected` answer."
    if len(skipped) == sum(task.recorded is not None for task in tasks):
        raise InputError(
            f"{skipped[0].where}: no logged run has a usable score, so nothing says which went "
            f"wrong. {cure}"
        )
    notify(
        f"Left out {counted(len(skipped), 'logged run')} with no score, the first at "
        f"{skipped[0].where}. {cure}"
    )
    return [task for task in tasks if not unscored(task)]
