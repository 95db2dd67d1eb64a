"""`sspe status`: each capability now against its best, and what to do next. Nothing is run."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from sspe.core.catalog import Catalog
from sspe.core.data import KEY_LENGTH, Record, Task
from sspe.core.events import Listener, ignore
from sspe.core.likeness import Likeness, answer_of
from sspe.core.naming import shared_ids
from sspe.core.options import SSPE_METHODS
from sspe.core.text import counted
from sspe.evidence.scoreboard import CapabilityStatus, Scoreboard
from sspe.methods.capabilities import capability_flags, tasks_by_capability
from sspe.methods.state import UNFILED
from sspe.session.advice import emptied_banks
from sspe.session.approvals import Waiting, waiting
from sspe.session.narration import capability_name, few, group_name
from sspe.store.folder import Run


class TaskShown(Record):
    id: str
    capability: str
    input: str
    expected: list[str]
    identity: str = Field(default="", exclude=True)  # ids can repeat between groups

    @classmethod
    def of(cls, task: Task, capability: str) -> Self:
        expected = task.answers or list(task.expectations)
        return cls(
            id=task.label,
            capability=capability,
            input=task.text,
            expected=expected,
            identity=task.identity,
        )


class Conflict(Record):
    """Like tasks with other answers. Each revision that fixed the new side broke the old."""

    capability: str
    new: list[TaskShown]
    old: list[TaskShown]


class Status(Record):
    run: str
    entry: int
    steps: int
    commits: int
    capabilities: dict[str, CapabilityStatus]
    conflicts: list[Conflict]
    suspects: list[str]  # ids
    suspect_tasks: list[TaskShown]
    waiting: list[Waiting]
    next: list[str]


def status(folder: Path, emit: Listener = ignore, *, for_people: bool = False) -> Status:
    with Run(folder, emit, reader=True) as run:
        return status_of(run, for_people=for_people)


def capability_tasks(run: Run) -> dict[str, list[Task]]:
    """Each capability's tasks but the held-out ones, by its handle."""
    return tasks_by_capability(_state(run), run.catalog)


def status_of(run: Run, *, for_people: bool = False) -> Status:
    """Return the run's status. `for_people` calls a nameless group "group 1", and not C1."""
    name_of = group_name if for_people else capability_name
    head, catalog = run.journal.head(), run.catalog
    edited, code = run.edited_files(), run.changed_code()
    board = Scoreboard(run.journal, catalog, edited=bool(edited), other_code=bool(code))
    members = capability_tasks(run)
    capabilities, conflicts, suspects = {}, list[Conflict](), list[TaskShown]()
    for flags in capability_flags(_state(run), catalog, head.skill):
        name, tasks = name_of(flags.handle, catalog), members.get(flags.handle, ())
        found = board.capability(tasks, slipped=flags.slipped, resting=flags.resting)
        if found.level == "slipped" and flags.given_up:
            found = found.model_copy(update={"given_up": True})
        if flags.handle != UNFILED or found.fresh:
            capabilities[name] = found
        suspects += [TaskShown.of(task, name) for task in flags.suspects]
        if flags.conflict:
            new = [TaskShown.of(task, name) for task in flags.conflict[0]]
            old = [TaskShown.of(t, name) for t in _with_their_like(flags.conflict[1], catalog)]
            conflicts.append(Conflict(capability=name, new=new, old=old))
    result = Status(
        run=str(run.folder),
        entry=head.entry,
        steps=head.steps,
        commits=head.commits,
        capabilities=capabilities,
        conflicts=conflicts,
        suspects=[task.id for task in suspects],
        suspect_tasks=suspects,
        waiting=waiting(run),
        next=emptied_banks(catalog, run.setup.settings["gate"]),
    )
    if code:
        result.next.append(f"Changed since the last run: {few([path.name for path in code])}.")
    result.next.extend(_advice(result, catalog, run.journal.count("batch") - head.steps, edited))
    return result


def _state(run: Run) -> dict[str, Any]:
    """Return the learner's state, which is empty under another method."""
    return run.journal.snapshot().state if run.setup.settings["method"] in SSPE_METHODS else {}


def _with_their_like(side: Sequence[Task], catalog: Catalog) -> list[Task]:
    """Add the similar tasks with the same answer, which would renew a conflict if left."""
    groups = {task.group for task in side}
    likeness = Likeness([task for task in catalog.tasks() if task.group in groups])
    found = {task.identity: task for task in side}
    for task in filter(answer_of, side):
        like = map(catalog.task, likeness.like(task))
        found |= {other.identity: other for other in like if answer_of(other) == answer_of(task)}
    return list(found.values())


def _advice(now: Status, catalog: Catalog, unfinished: int, edited: str) -> Iterator[str]:
    """Yield what to do next, the most pressing first."""
    run = f"--run {shlex.quote(now.run)}"

    def retire(tasks: Sequence[TaskShown]) -> str:
        shared = shared_ids(p.task for p in catalog.placements.values() if p.keeps_its_id)
        ids = [task.identity[:KEY_LENGTH] if task.id in shared else task.id for task in tasks]
        separator = "-- " if any(each.startswith("-") for each in ids) else ""
        return f"sspe retire {run} {separator}{shlex.join(ids)}"

    for number in (change.number for change in now.waiting):
        yield (
            f"Change {number} waits for you: sspe approve {number} {run}, or "
            f"sspe reject {number} {run} --why TEXT"
        )
    for conflict in now.conflicts:
        yield (
            f"In {conflict.capability}, decide which side holds, and correct or retire the other "
            f"(--before DATE and --group G retire many at once). If the new side holds: "
            f"{retire(conflict.old)}"
        )
    if now.suspects:
        yield (
            "Some expected answers look wrong. Correct them and evolve again, or drop those "
            f"tasks: {retire(now.suspect_tasks)}"
        )
    known = now.capabilities.items()
    if lower := [(n, c) for n, c in known if c.level in ("slipped", "behind")]:
        _, worst = min(lower, key=lambda item: (item[1].now or 0) - (item[1].best or 0))
        yield (
            f"Below their best: {few([name for name, _ in lower])}. To see what was lost: "
            f"sspe check {worst.best_entry} {now.entry} {run}"
        )
    for name, each in known:
        if each.given_up:
            yield (
                f"The run has given up on repairing {name}. Edit the skill, or go back to its "
                f"best, which also undoes all later changes: sspe rollback {each.best_entry} {run}"
            )
    if edited:
        yield f"Your edit of {edited} has not joined the run yet. To take it in: sspe evolve {run}"
    elif unfinished > 0:
        yield f"The run has {counted(unfinished, 'step')} to go: sspe evolve {run}"
    elif unmeasured := [name for name, each in known if each.level == "unmeasured"]:
        what = "Not measured with the present skill and agent"
        yield f"{what}: {few(unmeasured)}. To score them: sspe eval {run}"
    contested = {conflict.capability for conflict in now.conflicts}
    if resting := [n for n, c in known if c.resting and c.failing and n not in contested]:
        yield (
            f"The last tries did not help in {few(resting)}. Add tasks of that kind, or "
            "evolve with --guidance or a stronger --model."
        )
