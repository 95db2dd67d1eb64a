"""`sspe status`: each capability now against its best, and what to do next. Nothing is run."""

import shlex
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Literal, Self

from pydantic import Field

from sspe.core.catalog import Catalog
from sspe.core.data import KEY_LENGTH, Bank, Record, Task, counted, worth
from sspe.core.entries import NOTICEABLE, Entry, Mark
from sspe.core.events import Listener, ignore
from sspe.core.likeness import Likeness, answer_of
from sspe.core.naming import shared_ids
from sspe.methods import SSPE_METHODS
from sspe.methods.gates.ledger import version_of
from sspe.methods.memory import UNFILED
from sspe.methods.standing import Standing, evidence, standings
from sspe.session.advice import emptied_banks
from sspe.session.deciding import Waiting, waiting
from sspe.session.narration import capability_name
from sspe.store.folder import Run
from sspe.store.records import Epoch

MOST_NAMED = 5  # capabilities in one piece of advice
Level = Literal["at_best", "behind", "slipped", "unmeasured"]


class CapabilityStatus(Record):
    """`now` and `best` are mean scores on the same `compared` tasks, where a pass is 1."""

    level: Level  # behind: it scores less than it did, which no test has yet confirmed
    now: float | None
    best: float | None
    best_entry: int | None
    tasks: int
    compared: int
    fresh: int  # tasks that have run under the present skill
    failing: int
    resting: bool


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


def status(folder: Path, emit: Listener = ignore) -> Status:
    with Run(folder, emit, reader=True) as run:
        run.mention_edits()
        return status_of(run)


def status_of(run: Run) -> Status:
    snapshot, catalog, entries = run.journal.snapshot(), run.catalog, [*run.journal.entries()]
    state = snapshot.state if run.setup.settings["method"] in SSPE_METHODS else {}
    found = standings(state, catalog, snapshot.skill)
    if "ledger" not in state or run.setup.settings["gate"] != "careful":
        found = list(_from_audits(found, evidence(state, catalog), entries))
    if epoch := run.journal.last("epoch", Epoch):
        found = list(_since(epoch, found, entries))
    found = [each for each in found if each.scores or each.handle != UNFILED]
    named = {capability_name(each.handle, catalog): each for each in found}
    first_entry = {entry.skill: entry.number for entry in reversed(entries)}
    versions = [version_of(entry.skill) for entry in entries]
    suspects = [TaskShown.of(t, name) for name, each in named.items() for t in each.suspects]
    result = Status(
        run=str(run.folder),
        entry=snapshot.entry,
        steps=snapshot.steps,
        commits=snapshot.commits,
        capabilities={
            name: _capability(each, entries[-1].skill, first_entry, versions)
            for name, each in named.items()
        },
        conflicts=[
            _conflict(name, *each.conflict, catalog)
            for name, each in named.items()
            if each.conflict
        ],
        suspects=[task.id for task in suspects],
        suspect_tasks=suspects,
        waiting=waiting(run),
        next=[],
    )
    unfinished = run.journal.count("batch") - snapshot.steps
    shared = shared_ids(p.task for p in catalog.placements.values() if p.keeps_its_id)
    advice = emptied_banks(catalog, run.setup.settings["gate"])
    advice += _advice(result, unfinished, shared, epoch)
    return result.model_copy(update={"next": advice})


def _capability(
    found: Standing, skill: str, first_entry: dict[str, int], versions: list[str]
) -> CapabilityStatus:
    """`versions`: of each entry's skill."""
    fresh = sum(found.versions[task] == versions[-1] for task in found.scores)
    shared = [task for task in found.scores if task in found.best_scores]
    now = fmean(found.scores[task] for task in shared or found.scores) if found.scores else None
    best = fmean(found.best_scores[task] for task in shared) if shared else now
    best_skill, level = found.best_skill, "unmeasured"
    if now is not None and best is not None:
        if found.slipped or now <= best - NOTICEABLE:
            level = "slipped" if found.slipped else "behind"
        elif fresh:
            level, best_skill = "at_best", skill if now >= best + NOTICEABLE else best_skill
            best = max(best, now)
    # The gate runs only enough of the failures to see that a fix works.
    superseded = set(versions) - set(versions[first_entry.get(best_skill, 0) :])
    current = [score for t, score in found.scores.items() if found.versions[t] not in superseded]
    return CapabilityStatus.model_validate(
        {
            "level": level,
            "now": now,
            "best": best,
            "best_entry": first_entry.get(best_skill) if found.scores else None,
            "tasks": found.tasks,
            "compared": len(shared or found.scores),
            "fresh": fresh,
            "failing": sum(score < 1 for score in current),
            "resting": found.resting,
        }
    )


def _from_audits(
    found: list[Standing], banks: list[Bank], entries: list[Entry]
) -> Iterator[Standing]:
    """Only the careful gate keeps a ledger. For any other run, the entries tell what was seen."""
    seen: dict[str, dict[str, float]] = {entry.skill: {} for entry in entries}
    for entry in entries:
        for skill, task, mark in _marks(entry):
            if skill in seen:
                seen[skill][task] = worth(mark.hard, mark.soft)
    present = entries[-1].skill
    seen[present] = seen.pop(present)  # the latest, even after a rollback
    for standing, bank in zip(found, banks, strict=True):
        own = {task.identity for task in bank.tasks}
        by_skill = {skill: {t: each[t] for t in own & each.keys()} for skill, each in seen.items()}
        now = {task: score for each in by_skill.values() for task, score in each.items()}
        leads = {skill: sum(each[t] - now[t] for t in each) for skill, each in by_skill.items()}
        best = max(reversed([s for s in leads if by_skill[s]]), key=leads.__getitem__, default="")
        yield replace(
            standing,
            scores=now,
            versions={t: version_of(skill) for skill, each in by_skill.items() for t in each},
            best_skill=best,
            best_scores=by_skill.get(best, {}),
        )


def _since(epoch: Epoch, found: list[Standing], entries: list[Entry]) -> Iterator[Standing]:
    """Without the scores that the agent gave before it changed."""
    ran = {task for entry in entries[epoch.entry + 1 :] for _, task, _ in _marks(entry)}
    earlier = {entry.skill for entry in entries[: epoch.entry + 1]}
    for each in found:
        yield replace(
            each,
            scores={task: score for task, score in each.scores.items() if task in ran},
            best_scores={} if each.best_skill in earlier else each.best_scores,
        )


def _marks(entry: Entry) -> Iterator[tuple[str, str, Mark]]:
    """Each result that the entry holds, after its skill and its task."""
    yield from ((seen.skill or "", seen.task, seen.mark) for seen in entry.batch)
    for attempt in entry.findings.attempts:
        for pair in (pair for audit in attempt.audits for pair in audit.pairs):
            yield entry.parent, pair.task, pair.parent
            yield attempt.skill, pair.task, pair.candidate


def _conflict(name: str, new: Sequence[Task], old: Sequence[Task], catalog: Catalog) -> Conflict:
    sides = (
        [TaskShown.of(t, name) for t in side] for side in (new, _with_their_like(old, catalog))
    )
    return Conflict(capability=name, new=next(sides), old=next(sides))


def _with_their_like(side: Sequence[Task], catalog: Catalog) -> list[Task]:
    """Audits meet only some of a side. The rest, if left behind, would renew the conflict."""
    groups = {task.group for task in side}
    likeness = Likeness([task for task in catalog.tasks() if task.group in groups])
    found = {task.identity: task for task in side}
    for task in filter(answer_of, side):
        like = map(catalog.task, likeness.like(task))
        found |= {other.identity: other for other in like if answer_of(other) == answer_of(task)}
    return list(found.values())


def _advice(
    now: Status, unfinished: int, shared: Container[str], epoch: Epoch | None
) -> Iterator[str]:
    """The most pressing first."""
    run = f"--run {shlex.quote(now.run)}"

    def retire(tasks: Sequence[TaskShown]) -> str:
        ids = [task.identity[:KEY_LENGTH] if task.id in shared else task.id for task in tasks]
        dashed = any(each.startswith("-") for each in ids)
        return f"sspe retire {run} {'-- ' * dashed}{shlex.join(ids)}"

    def those(names: list[str]) -> str:
        more = len(names[MOST_NAMED:])
        return ", ".join(names[:MOST_NAMED]) + f" and {more} more" * bool(more)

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
            "Read the suspects' answers. Correct those that are wrong and evolve again, or drop "
            f"them: {retire(now.suspect_tasks)}"
        )
    known = now.capabilities.items()
    if lower := [(n, c) for n, c in known if c.level in ("slipped", "behind")]:
        _, worst = min(lower, key=lambda item: (item[1].now or 0) - (item[1].best or 0))
        yield (
            f"Below their best: {those([name for name, _ in lower])}. To see what was lost: "
            f"sspe check {worst.best_entry} {now.entry} {run}"
        )
    if unfinished > 0:
        yield f"The run has {counted(unfinished, 'step')} to go: sspe evolve {run}"
    elif unmeasured := [name for name, each in known if each.level == "unmeasured"]:
        since = f" since the agent changed, after entry {epoch.entry}" if epoch else ""
        yield (
            f"Not run under the present skill{since}: {those(unmeasured)}. "
            f"To score it: sspe eval {run}"
        )
    contested = {conflict.capability for conflict in now.conflicts}
    if resting := [n for n, c in known if c.resting and c.failing and n not in contested]:
        yield (
            f"Resting after proposals that missed: {those(resting)}. Add tasks of that kind, or "
            "evolve with --guidance or a stronger --model."
        )
