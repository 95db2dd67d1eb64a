"""Read tasks from files or from Python."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from sspe.core.data import Task
from sspe.errors import InputError
from sspe.settings import Settings
from sspe.tasks.fields import make_task
from sspe.tasks.formats import read_rows

Source = str | os.PathLike[str] | Mapping[str, Any] | Task
Sources = Source | Iterable[Source]


def read_tasks(sources: Sources, settings: Settings, notify: Callable[[str], None]) -> list[Task]:
    """Files and dicts, in the order given, as one stream."""
    single = isinstance(sources, str | os.PathLike | Mapping | Task)
    tasks: list[Task] = []
    for position, source in enumerate([sources] if single else sources, 1):  # type: ignore[arg-type]
        if isinstance(source, Task):
            tasks.append(source)
        elif isinstance(source, str | os.PathLike):
            tasks += _read_file(Path(source).expanduser(), settings)
        else:
            tasks.append(make_task(source, settings, None, position))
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
    return len({task.source for task in tasks if task.group is None}) > 1


def _read_file(path: Path, settings: Settings) -> list[Task]:
    tasks = [make_task(row, settings, path, line) for line, row in read_rows(path, settings)]
    if not tasks:
        raise InputError(f"{path} holds no tasks.")
    return tasks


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
        f"Left out {len(skipped)} logged runs with no score, the first at {skipped[0].where}. {cure}"
    )
    return [task for task in tasks if not unscored(task)]
