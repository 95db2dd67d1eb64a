"""The Python calls. Their options are the command line's, with underscores."""

import os
from pathlib import Path
from typing import Any

from sspe.adapters.tasks import Sources
from sspe.core.events import Listener, StepFinished, ignore
from sspe.runtime.blocking import run_blocking
from sspe.session import compact as compacting
from sspe.session import evaluate as evaluating
from sspe.session import evolve as evolving
from sspe.session.check.compare import prepared
from sspe.session.check.results import CheckResult
from sspe.session.history.versions import VersionSource
from sspe.session.results import Estimate, Evaluation, Evolution
from sspe.session.setup import SkillSource

Folder = str | os.PathLike[str]


def evolve(
    tasks: Sources = (),
    *,
    run: Folder,
    skill: SkillSource = None,
    adopt: bool = False,
    on_event: Listener = ignore,
    **options: Any,
) -> Evolution:
    """Evolve a skill over tasks: files, dicts, or both. The same call again resumes."""
    return run_blocking(evolving.evolve(tasks, Path(run), skill, options, on_event, adopt=adopt))


def estimate(
    tasks: Sources = (),
    *,
    run: Folder,
    skill: SkillSource = None,
    adopt: bool = False,
    on_event: Listener = ignore,
    **options: Any,
) -> Estimate:
    """What `evolve` would spend with the same arguments. Nothing is written or contacted."""
    return evolving.estimate(tasks, Path(run), skill, options, on_event, adopt=adopt)


def evaluate(
    tasks: Sources = (),
    *,
    skill: SkillSource = None,
    run: Folder | None = None,
    split: str | None = None,
    limit: int | None = None,
    on_event: Listener = ignore,
    **options: Any,
) -> Evaluation:
    """Score a frozen skill: the one given, else the run's, else none."""
    folder = Path(run) if run else None
    with evaluating.select(tasks, folder, options, on_event, split=split, limit=limit) as selection:
        return run_blocking(evaluating.evaluate(selection, selection.skill(skill)))


def check(
    old: VersionSource,
    new: VersionSource,
    tasks: Sources = (),
    *,
    run: Folder | None = None,
    repair: bool = False,
    strict: bool = False,
    on_event: Listener = ignore,
    **options: Any,
) -> CheckResult:
    """Did an edit break anything? Compares two skills on tasks, or on the banks of `run`."""
    folder = Path(run) if run else None
    with prepared(
        old, new, tasks, folder, options, on_event, repair=repair, strict=strict
    ) as checker:
        return run_blocking(checker.run())


def compact(run: Folder, *, on_event: Listener = ignore, **options: Any) -> StepFinished:
    """Try a shorter version of a run's skill. It is committed only if no bank loses."""
    return run_blocking(compacting.compact(Path(run), options, on_event))
