"""Score the first skill and the current one on the held-out tasks. No decision reads this."""

from sspe.core.data import Task, counted, digest
from sspe.core.entries import Mark, Measurement, Pair
from sspe.core.events import Phase
from sspe.runtime.rollouts import Job
from sspe.session.session import Session


async def measure(session: Session) -> Measurement | None:
    run, tasks = session.run, _measured(session)
    if not tasks:
        return None
    in_sample = run.catalog.in_sample
    kind = "in-sample task" if in_sample else "held-out task"
    session.emit(Phase(f"Scoring {counted(len(tasks), kind)} before and after"))
    jobs = [Job(skill, task) for skill in (run.skill, run.start) for task in tasks]
    marks = list(map(Mark.of, await session.engine.rollouts.run(jobs)))
    pairs = (
        Pair(task=task.identity, parent=before, candidate=after)
        for task, after, before in zip(tasks, marks, marks[len(tasks) :], strict=False)
    )
    entry = run.journal.snapshot().entry
    measurement = Measurement(entry=entry, pairs=tuple(pairs), in_sample=in_sample)
    run.journal.append("held_out", digest(entry, [mark.ref for mark in marks]), measurement)
    return measurement


def executions_to_measure(session: Session) -> int:
    """What a budget must keep for `measure`, whatever the skill becomes."""
    settings = session.settings
    if (settings.max_rollouts, settings.max_tokens, settings.max_cost) == (None, None, None):
        return 0
    jobs = [Job(session.run.start, task) for task in _measured(session)]
    return len(jobs) + session.engine.rollouts.missing(jobs)


def _measured(session: Session) -> list[Task]:
    catalog = session.run.catalog
    tasks = catalog.with_role("stream" if catalog.in_sample else "held_out")
    return list(filter(session.engine.can_score, tasks))
