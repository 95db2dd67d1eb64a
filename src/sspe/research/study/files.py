"""What a bench leaves in its folder, and one task's trajectories read back from there."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from sspe.core.data import Execution, Outcome, Role, Task
from sspe.core.errors import InputError
from sspe.core.text import clip
from sspe.research.study.results import BenchResult, Study
from sspe.research.study.runner import SHARED
from sspe.research.study.tables import Table, markdown, tables
from sspe.session.results import TaskResult
from sspe.store.folder import Run
from sspe.store.skill_files import write_file, write_skill

TASKS_FILE = "task-results.jsonl"
SHOWN_LENGTH = 600  # characters of one message; --json has all of it


class BenchTask(TaskResult):
    """A line of the file of every task's result."""

    run: str
    split: Role
    transfer_model: str | None
    ref: str  # its key in the journal


def write_files(study: Study, result: BenchResult) -> None:
    texts = {
        "results.md": markdown(tables(result)),
        "results.json": result.model_dump_json(indent=2) + "\n",
        TASKS_FILE: "".join(row.model_dump_json() + "\n" for row in _rows(study)),
    }
    for name, text in texts.items():
        write_file(study.folder / name, text.encode())
    for lineage in study.lineages:
        write_skill(lineage.skill, study.folder / "skills" / lineage.arm.name)


def _rows(study: Study) -> Iterator[BenchTask]:
    def row(run: str, split: Role, model: str | None, task: Task, outcome: Outcome) -> BenchTask:
        return BenchTask.of(
            task,
            outcome,
            run=run,
            split=split,
            transfer_model=model,
            ref=outcome.ref,
        )

    for model, scores in ((None, study.scores), (study.transfer_model, study.transferred or {})):
        for run, outcomes in scores.items():
            pairs = zip(study.held_out, outcomes, strict=True)
            yield from (row(run, "held_out", model, *pair) for pair in pairs)
    for lineage in study.lineages:
        yield from (row(lineage.arm.name, "stream", None, *pair) for pair in lineage.stream)


def trajectories(folder: Path, wanted: str) -> tuple[Task, list[tuple[BenchTask, Execution]]]:
    """`wanted` is a task's id, or GROUP/ID where several groups use that id."""
    path = folder / TASKS_FILE
    if not path.exists():
        raise InputError(f"{folder} holds no finished bench. Run sspe bench on it to the end.")
    with Run(folder / SHARED, reader=True) as shared:
        known = [p.task for p in shared.catalog.placements.values() if p.role != "bank"]
        tasks = [task for task in known if wanted in (task.label, f"{task.group}/{task.label}")]
        if not tasks:
            raise InputError(f"No stream or held-out task has the id {wanted!r}. See {path}.")
        if len({task.group for task in tasks}) > 1:
            names = " or ".join(f"{task.group}/{task.label}" for task in tasks)
            raise InputError(f"Several groups have a task {wanted!r}. Write {names}.")
        task = tasks[0]
        rows = map(BenchTask.model_validate_json, path.read_bytes().splitlines())
        return task, [
            (row, shared.journal.outcome(row.ref).execution)
            for row in rows
            if (row.id, row.group) == (task.label, task.group)
        ]


def side_by_side(runs: list[tuple[BenchTask, Execution]]) -> Table:
    """A column for each run, and a row for each of the user's turns."""

    def turns(execution: Execution) -> list[str]:
        parts: list[list[str]] = [[]]
        for message in execution.trace:
            if message.role == "user" and parts[-1]:
                parts.append([])
            parts[-1].append(clip(str(message), SHOWN_LENGTH))
        return ["\n".join(part) + "\n" for part in parts if part]

    by_turn = zip_longest(*(turns(execution) for _, execution in runs), fillvalue="")
    results = [row for row, _ in runs]
    rows = [
        *([f"Turn {number}", *cells] for number, cells in enumerate(by_turn, 1)),
        ["Reply", *(clip(row.output, SHOWN_LENGTH) for row in results)],
        ["Result", *(f"{'passed' if r.passed else 'failed'} ({r.soft:.2f})" for r in results)],
        ["Feedback", *(clip(row.feedback, SHOWN_LENGTH) for row in results)],
    ]
    return Table("", ["", *(row.run for row in results)], rows)
