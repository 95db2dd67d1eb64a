"""`sspe eval`: score a frozen skill."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sspe.adapters.tasks import Sources, grouped_by_file, read_tasks, several_ungrouped_files
from sspe.adapters.tasks.fields import SPLITS, key_of
from sspe.core import splits
from sspe.core.catalog import Catalog
from sspe.core.data import Task, counted
from sspe.core.errors import InputError
from sspe.core.events import Listener, Notice, Phase
from sspe.core.skill import Skill
from sspe.session.engine import Engine
from sspe.session.results import NO_GROUP, Evaluation, TaskResult, group_score, spending
from sspe.session.settings import Settings
from sspe.session.setup import SkillSource, given_skill, settings_for
from sspe.store.folder import Run
from sspe.store.journal import Journal


@dataclass(frozen=True)
class Selection:
    """Tasks to score, with a run's settings, roles and stored results if one was named."""

    engine: Engine
    journal: Journal
    tasks: list[Task]
    run: Run | None

    def skill(self, source: SkillSource) -> Skill:
        """The skill given, else the run's, else none at all."""
        given = given_skill(source)
        if given or not self.run:
            return given.skill if given else Skill.of("")
        self.run.mention_edits()
        return self.run.skill


@contextmanager
def select(
    sources: Sources,
    folder: Path | None,
    options: Mapping[str, Any],
    emit: Listener,
    *,
    split: str | None = None,
    limit: int | None = None,
) -> Iterator[Selection]:
    with ExitStack() as stack:
        run = stack.enter_context(Run(folder, emit)) if folder else None
        settings = settings_for(options, run.setup if run else None)
        tasks = read_tasks(sources, settings, lambda text: emit(Notice(text)))
        tasks = grouped_by_file(tasks) if several_ungrouped_files(tasks) else tasks
        if not tasks and run:
            tasks = run.catalog.active(list(run.catalog.placements))
        engine = Engine(settings, emit)
        engine.prepare(tasks)
        logged = next((task for task in tasks if task.recorded), None)
        tasks = [task for task in tasks if not task.recorded or engine.can_score(task)]
        if logged and not tasks:
            raise InputError(
                f"{logged.where}: these logged runs have nothing to score a new run by. Give "
                "them an `expected` answer, or give your own --scorer."
            )
        if split:
            tasks = _with_role(tasks, split, run, settings)
        if limit is not None and limit < 1:
            raise InputError(f"--limit must be at least 1, not {limit}.")
        if not tasks:
            raise InputError(
                f"There is no {split or 'such'} task that can be run and scored. Name a task file."
            )
        journal = run.journal if run else Journal()
        stack.callback(journal.close)
        yield Selection(engine, journal, tasks[:limit], run)


def roles_of(tasks: list[Task], run: Run | None, settings: Settings) -> dict[str, str]:
    """Each task's role in the run, or the one that a new run would give it."""
    if run:
        known = run.catalog.placements
        return {
            t.identity: known[t.identity].role if t.identity in known else t.split or ""
            for t in tasks
        }
    distinct = list({task.identity: task for task in reversed(tasks)}.values())[::-1]
    ungrouped = (
        all(task.group is None for task in tasks) and len(tasks) >= splits.FEWEST_FOR_HELD_OUT
    )
    catalog = Catalog(discover=settings.discover or ungrouped, in_sample=settings.no_split)

    def repeatable(task: Task) -> bool:
        return not task.recorded or bool(
            task.answers or task.expectations or task.scorer or settings.scorer
        )

    return {
        p.task.identity: p.role
        for p in splits.place(distinct, catalog, settings.bank_size, repeatable)
    }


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


async def evaluate(selection: Selection, skill: Skill) -> Evaluation:
    engine, tasks = selection.engine, selection.tasks
    async with engine.running(selection.journal):
        engine.emit(Phase(f"Scoring {counted(len(tasks), 'task')}"))
        outcomes = await engine.rollouts.evaluate(skill, tasks)
    results = list(map(TaskResult.of, tasks, outcomes))
    groups = defaultdict(list)
    for result in results:
        groups[result.group or NO_GROUP].append(result)
    return Evaluation.model_validate(
        {
            **dict(group_score(results)),
            **spending(engine.budget.spend),
            "groups": {name: group_score(members) for name, members in groups.items()},
            "results": results,
        }
    )
