"""`sspe evolve`: take in tasks, step through their batches, and measure."""

import os
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sspe.adapters.project.suite import PYTEST
from sspe.core.data import Task
from sspe.core.entries import Measurement
from sspe.core.errors import BudgetReached, SspeError
from sspe.core.events import StepFinished
from sspe.core.skill import MAIN, unified_diff
from sspe.core.text import counted
from sspe.evidence.scoreboard import Scoreboard
from sspe.methods import SSPE_METHODS
from sspe.methods.capabilities import capability_flags
from sspe.methods.gates.careful.budget import default_budget
from sspe.readers.tasks import Source, Sources, as_list
from sspe.session.advice import emptied_banks, open_problems, why_nothing_committed
from sspe.session.estimate import estimate_run
from sspe.session.estimate.futility import warnings_of_futility
from sspe.session.intake import refuse_too_few
from sspe.session.measuring import executions_to_measure, measure
from sspe.session.results import Estimate, Evolution, before_and_after, spending
from sspe.session.runner_up import recent, runner_up
from sspe.session.session import Session
from sspe.session.setup import with_writer


async def evolve(session: Session, sources: Sources) -> Evolution:
    with _prepared(session, sources) as tasks:
        async with session.running():
            measurement = None
            try:
                earlier = session.journal.count("batch")
                await session.ingest(tasks)
                engine, planned = session.engine, session.planner.planned
                for warning in warnings_of_futility(session.run, engine, planned):
                    engine.notify(warning)
                if planned > earlier and not session.settings.needs_banks:
                    engine.notify(_budget(session))
                await session.notice_drift(new_work=planned > earlier)
                try:
                    with session.engine.budget.holding_back(executions_to_measure(session)):
                        await session.steps()
                except BudgetReached:
                    with suppress(BudgetReached):
                        measurement = await measure(session)
                    raise
                return _summary(session, await measure(session), finished=True)
            except SspeError as error:
                error.so_far = _summary(session, measurement, finished=False).model_dump()
                raise


def estimate(session: Session, sources: Sources) -> Estimate:
    """What `evolve` would still spend. In a dry session nothing is written or contacted."""
    with _prepared(session, sources) as tasks:
        session.preview(tasks)
        return estimate_run(session.run, session.engine, session.planner.planned)


async def compact(session: Session) -> StepFinished:
    """A shorter skill, committed only if no capability loses."""
    session.engine.prepare(session.run.catalog.tasks())
    session.engine.models.writer()
    with session.locked():
        async with session.running():
            await session.notice_drift()
            return session.settle(await session.propose_shorter())


@contextmanager
def _prepared(session: Session, sources: Sources) -> Iterator[list[Task]]:
    sources = as_list(sources) or _earlier_files(session)
    tasks = session.read(sources)
    if session.earlier is None:
        refuse_too_few(tasks, session.settings)
    session.prepare(tasks)
    with session.locked():
        run, engine = session.run, session.engine
        if session.earlier:
            given = {task.identity for task in tasks}
            engine.prepare(task for task in run.catalog.tasks() if task.identity not in given)
            if not run.dry:
                steps = counted(run.journal.snapshot().steps, "step")
                model = engine.models.writer_for(session.method).name
                engine.notify(f"Resuming {run.folder} after {steps}, with {model}.")
        if paths := [s for s in sources if isinstance(s, str | os.PathLike) and _is_lasting(s)]:
            files = tuple(map(run.remembered, paths))
            run.record_setup(run.setup.model_copy(update={"task_files": files}))
        yield tasks


def _budget(session: Session) -> str:
    run, engine = session.run, session.engine
    if session.settings.max_rollouts is not None:
        return f"The run may make {counted(session.settings.max_rollouts, 'execution')} in all."
    found = estimate_run(run, engine, session.planner.planned)
    return (
        f"Expect {found.rollouts:,} to {found.rollouts_high:,} executions. The budget for learning "
        f"is {default_budget(run.catalog):,} in all; --max-rollouts sets another."
    )


def _earlier_files(session: Session) -> list[Source]:
    """The task files that the run was last given, which may have grown since."""
    files: list[Source] = []
    if session.earlier and any(task.agent == PYTEST for task in session.run.catalog.tasks()):
        session.engine.notify("No new tests are collected unless you name pytest:PATH again.")
    for remembered in session.earlier.task_files if session.earlier else ():
        path = session.run.recalled(remembered)
        if path.exists():
            files.append(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
        else:
            session.engine.notify(
                f"{path} is gone. The run goes on with the tasks that it has from it."
            )
    return files


def _is_lasting(path: str | os.PathLike[str]) -> bool:
    """Whether the path can be read again, unlike a pipe or a benchmark's name."""
    resolved = Path(path).expanduser().resolve()
    return resolved.is_file() or resolved.is_dir()


def _summary(session: Session, measurement: Measurement | None, *, finished: bool) -> Evolution:
    run, waiting = session.run, session.approvals.numbers()
    snapshot, skill, scores = run.journal.snapshot(), run.skill, {}
    entries = recent(run)
    kept = [entry.admitted for entry in entries if entry.changed and entry.admitted]
    if measurement:
        kind = "in_sample" if measurement.in_sample else "held_out"
        scores[kind] = before_and_after(measurement, run.catalog)
    advice = ""
    if waiting:
        advice = (
            f"Waiting for approval: {', '.join(map(str, waiting))}. Read each with sspe diff "
            "NUMBER, then run sspe approve NUMBER or sspe reject NUMBER --why TEXT."
        )
    elif finished and not snapshot.commits:
        advice = why_nothing_committed(run.journal.entries(), with_writer(session.settings))
    if finished and session.settings.method in SSPE_METHODS:
        flags = capability_flags(snapshot.state, run.catalog, snapshot.skill)
        problems = open_problems(flags, run.catalog, waiting=bool(waiting))
        emptied = emptied_banks(run.catalog, session.settings.gate)
        advice = " ".join(filter(None, [advice, *problems, *emptied]))
    own = run.own_skill()
    export = "export" if own.locations else "export my-skill"
    step = "status" if waiting else "report" if skill in (run.start, own.skill) else export
    refused = runner_up(run, entries)
    return Evolution.model_validate(
        {
            "run": str(run.folder),
            "skill_path": str(run.folder / MAIN if skill.is_single else run.folder),
            "skill": skill.text,
            "parts": skill.parts,
            "steps": snapshot.steps,
            "commits": snapshot.commits,
            "projections": snapshot.projections,
            "waiting": waiting,
            "advice": advice,
            "diff": unified_diff(run.start, skill),
            "kinds": Counter(attempt.kind for attempt in kept),
            "per_task": Scoreboard(run.journal, run.catalog).cost_change(measurement),
            "runner_up": refused and refused[0],
            "next_command": f"sspe {step} --run {shlex.quote(str(run.folder))}",
            **scores,
            **spending(session.engine.budget.spend),
        }
    )
