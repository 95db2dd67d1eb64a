"""`sspe evolve`: take in tasks, step through their batches, and measure."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sspe.adapters.tasks import Source, Sources, as_list, read_tasks
from sspe.core.data import counted
from sspe.core.errors import SspeError
from sspe.core.events import Listener, Notice
from sspe.methods import make_method
from sspe.methods.step import Method
from sspe.session.engine import Engine
from sspe.session.estimate import estimate_run
from sspe.session.intake import Intake, refuse_too_few
from sspe.session.loop import measure, summarise, take_step, writing_model
from sspe.session.results import Estimate, Evolution
from sspe.session.setup import SkillSource, given_skill, open_or_begin, settings_for
from sspe.store.folder import Run, stored_setup
from sspe.store.journal import Setup

READING = ("input_field", "encoding")  # with another value, a file gives other inputs


async def evolve(
    sources: Sources,
    folder: Path,
    skill: SkillSource,
    options: Mapping[str, Any],
    emit: Listener,
    *,
    adopt: bool = False,
) -> Evolution:
    with _prepared(sources, folder, skill, options, emit, adopt=adopt, dry=False) as (
        intake,
        method,
    ):
        run, engine = intake.run, intake.engine
        async with engine.running(run.journal):
            try:
                while run.journal.snapshot().steps < intake.planned:
                    await take_step(run, engine, method, intake.planned)
                return summarise(run, engine, await measure(run, engine), finished=True)
            except SspeError as error:
                error.so_far = summarise(run, engine, None, finished=False).model_dump()
                raise


def estimate(
    sources: Sources,
    folder: Path,
    skill: SkillSource,
    options: Mapping[str, Any],
    emit: Listener,
    *,
    adopt: bool = False,
) -> Estimate:
    """What `evolve` would still spend. Nothing is written, and no model is contacted."""
    with _prepared(sources, folder, skill, options, emit, adopt=adopt, dry=True) as (intake, _):
        return estimate_run(intake.run, intake.engine, intake.planned)


@contextmanager
def _prepared(
    sources: Sources,
    folder: Path,
    skill: SkillSource,
    options: Mapping[str, Any],
    emit: Listener,
    *,
    adopt: bool,
    dry: bool,
) -> Iterator[tuple[Intake, Method]]:
    """Check all the input first, so that a mistake leaves no folder behind."""
    setup = stored_setup(folder)
    settings = settings_for(options, setup)
    sources = as_list(sources) or _earlier_files(folder, setup, emit)
    tasks = read_tasks(sources, settings, lambda text: emit(Notice(text)))
    if setup is None:
        refuse_too_few(tasks, settings)
    given, method, engine = given_skill(skill), make_method(settings.method), Engine(settings, emit)
    engine.prepare(tasks)
    model = writing_model(engine, method)
    engine.refuse_unknown_prices()
    with Run(folder, emit, create=True, dry=dry) as run, run.locked():
        open_or_begin(run, settings, given, adopt=adopt)
        if setup and not dry:
            steps = run.journal.snapshot().steps
            engine.notify(f"Resuming {folder} after {counted(steps, 'step')}, with {model.name}.")
        intake = Intake(run, engine)
        reread = setup and any(
            setup.settings.get(name) != getattr(settings, name) for name in READING
        )
        intake.add(tasks, reread=bool(reread))
        if paths := [s for s in sources if isinstance(s, str | os.PathLike) and _is_lasting(s)]:
            files = tuple(map(run.remembered, paths))
            run.record_setup(run.setup.model_copy(update={"task_files": files}))
        intake.add_reported()
        if setup:
            earlier = run.catalog.placements.keys() - {task.identity for task in tasks}
            engine.prepare(run.catalog.active([t for t in run.catalog.placements if t in earlier]))
        intake.plan()
        yield intake, method


def _earlier_files(folder: Path, setup: Setup | None, emit: Listener) -> list[Source]:
    """The task files that the run was last given, which may have grown since."""
    files: list[Source] = []
    for remembered in setup.task_files if setup else ():
        path = (folder / remembered).resolve()
        if path.exists():
            files.append(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
        else:
            emit(Notice(f"{path} is gone. The run goes on with the tasks that it has from it."))
    return files


def _is_lasting(path: str | os.PathLike[str]) -> bool:
    """A pipe or a benchmark's name is not."""
    resolved = Path(path).expanduser().resolve()
    return resolved.is_file() or resolved.is_dir()
