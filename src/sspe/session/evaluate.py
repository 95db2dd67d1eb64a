"""`sspe eval`: score a frozen skill."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from sspe.core.data import Task
from sspe.core.errors import InputError
from sspe.core.events import Listener, Phase
from sspe.core.options import RuntimeOptions
from sspe.core.skill import Skill
from sspe.core.text import counted
from sspe.readers.tasks import Sources, grouped_by_file, several_ungrouped_files
from sspe.readers.tasks.names import SPLITS
from sspe.readers.tasks.values import key_of
from sspe.runtime.rollouts import Job
from sspe.session.engine import Engine
from sspe.session.intake.roles import roles_of
from sspe.session.narration import reuse
from sspe.session.results import NO_GROUP, Evaluation, TaskResult, group_score, spending
from sspe.session.session import Session
from sspe.session.settings import Settings
from sspe.store.folder import Run
from sspe.store.journal import Journal
from sspe.store.skill_source import SkillSource, given_skill


@dataclass(frozen=True)
class Selection:
    """Tasks to score, with a run's settings, roles and stored results if one was named."""

    session: Session
    tasks: list[Task]
    rated: list[Task]  # all that were read, for their feedback
    skill: Skill  # the one given, else the run's, else none at all

    @property
    def engine(self) -> Engine:
        return self.session.engine

    @property
    def journal(self) -> Journal:
        return self.session.journal

    @property
    def run(self) -> Run | None:
        return self.session.run if self.session.folder else None

    @asynccontextmanager
    async def running(self, compared: Sequence[Job] = ()) -> AsyncIterator[None]:
        """Attach the engine and check the judge. `compared` jobs will meet stored results."""
        async with self.session.running():
            feedback, run = self.engine.feedback, self.run
            if feedback.trusted:  # so far only assumed
                feedback.trusted = False
                await self.engine.check_judge(self.rated, run.catalog if run else None)
                if not feedback.trusted:
                    raise InputError("These tasks have only feedback, and no judge to score by it.")
            if run:
                self.engine.rollouts.visiting = _overrides(self.session.settings, run)
                fresh = self.engine.rollouts.missing(compared)
                await self.session.notice_drift(new_work=fresh > 0)
            yield


def _overrides(settings: Settings, run: Run) -> bool:
    """Whether a command has other options than the run, beyond its caps and its speed."""
    free, own = {option.name for option in fields(RuntimeOptions)}, run.setup.settings
    return any(own.get(k, v) != v for k, v in settings.stored().items() if k not in free)


@contextmanager
def select(
    sources: Sources,
    folder: Path | None,
    options: Mapping[str, Any],
    emit: Listener,
    *,
    skill: SkillSource = None,
    split: str | None = None,
    limit: int | None = None,
    dry: bool = False,
) -> Iterator[Selection]:
    given = given_skill(skill, emit)
    # A run's tasks stay as its own skill's placeholders made them.
    owners = None if folder else given
    with Session(folder, options, emit, skill=owners, dry=dry) as session:
        run, engine = session.run if folder else None, session.engine
        own = run.skill if run else Skill.of("")
        tasks = session.read(sources)
        if run and tasks and not (tasks := run.erased.without(tasks, engine.notify)):
            raise InputError("Every task given has been erased from this run. Name others.")
        tasks = grouped_by_file(tasks) if several_ungrouped_files(tasks) else tasks
        if not tasks and run:
            tasks = run.catalog.tasks()
        engine.feedback.assume(tasks)
        engine.prepare(tasks)
        read, logged = tasks, next((task for task in tasks if task.recorded), None)
        tasks = [task for task in tasks if not task.recorded or engine.can_score(task)]
        if logged and not tasks:
            raise InputError(
                f"{logged.where}: these logged runs have nothing to score a new run by. Give "
                "them an `expected` answer, or give your own --scorer."
            )
        if split:
            tasks = _with_role(tasks, split, run, session.settings)
        if limit is not None and limit < 1:
            raise InputError(f"--limit must be at least 1, not {limit}.")
        if not tasks:
            raise InputError(
                f"There is no {split or 'such'} task that can be run and scored. Name a task file."
            )
        yield Selection(session, tasks[:limit], read, given.skill if given else own)


def _with_role(tasks: list[Task], split: str, run: Run | None, settings: Settings) -> list[Task]:
    if key_of(split) not in SPLITS:
        raise InputError(f"--split must be stream, bank or held_out, not {split!r}.")
    roles = roles_of(tasks, run, settings)
    chosen = SPLITS[key_of(split)]
    return [
        task
        for task in tasks
        if (roles[task.identity] if run else task.split or roles[task.identity]) == chosen
    ]


async def evaluate(selection: Selection) -> Evaluation:
    engine, tasks, run = selection.engine, selection.tasks, selection.run
    if run and selection.skill == run.skill:
        run.mention_edits()
    earlier = selection.journal.spend()
    async with selection.running():
        engine.emit(Phase(f"Scoring {counted(len(tasks), 'task')}"))
        outcomes = await engine.rollouts.evaluate(selection.skill, tasks)
    stored = engine.rollouts.reused
    if reused := [stored[outcome.ref] for outcome in outcomes if outcome.ref in stored]:
        engine.notify(reuse(reused, time.time()))
    ran = zip(tasks, outcomes, strict=True)
    if not (
        results := [TaskResult.of(task, one) for task, one in ran if not one.execution.skipped]
    ):
        raise InputError(f"Every test was skipped. The first says: {outcomes[0].execution.output}")
    if skipped := len(tasks) - len(results):
        engine.notify(f"Left out {counted(skipped, 'test')} that pytest skipped.")
    groups = defaultdict(list)
    for result in results:
        groups[result.group or NO_GROUP].append(result)
    return Evaluation.model_validate(
        {
            **dict(group_score(results)),
            **spending(engine.budget.spend, since=earlier),
            "reused": len(reused),
            "groups": {name: group_score(members) for name, members in groups.items()},
            "results": results,
        }
    )
