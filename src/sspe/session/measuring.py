"""Score the first skill and the current one on the held-out tasks. No decision reads this."""

from sspe.core.data import Task, digest
from sspe.core.entries import Measurement
from sspe.core.events import Phase
from sspe.core.text import counted
from sspe.evidence.drift import declare
from sspe.evidence.scoreboard import Scoreboard
from sspe.runtime.rollouts import Job
from sspe.session.session import Session


async def measure(session: Session) -> Measurement | None:
    run, tasks = session.run, _measured(session)
    if not tasks:
        return None
    kind = "in-sample task" if run.catalog.in_sample else "held-out task"
    session.emit(Phase(f"Scoring {counted(len(tasks), kind)} before and after"))
    declare(rollouts := session.engine.rollouts)
    await rollouts.run([Job(skill, task) for skill in (run.skill, run.start) for task in tasks])
    if measurement := Scoreboard(run.journal, run.catalog).held_out():
        noted = measurement.model_copy(update={"entry": run.journal.head().entry})
        run.journal.append("held_out", digest(noted.model_dump()), noted)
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
