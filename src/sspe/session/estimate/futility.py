"""What can be seen, before anything is paid, to keep a run from ever committing."""

import math
from collections.abc import Iterator

from sspe.core.costs import task_limits
from sspe.core.text import counted
from sspe.methods import SSPE_METHODS
from sspe.methods.memory import CONFIRMING_TASKS
from sspe.session.engine import Engine
from sspe.session.setup import step_options
from sspe.store.folder import Run

SMALLEST_EDIT = 5  # tokens


def warnings_of_futility(run: Run, engine: Engine, planned: int) -> list[str]:
    """Each names a cause and its cure."""
    if planned <= run.journal.snapshot().steps or engine.settings.method not in SSPE_METHODS:
        return []
    return [*_lacks_evidence(run, engine), *_lacks_room(run, engine)]


def _lacks_evidence(run: Run, engine: Engine) -> Iterator[str]:
    catalog, cannot = run.catalog, "This run can keep no change, because"
    stream, reserve = catalog.active(catalog.streamed), catalog.reserve()
    banked = {catalog.handle_of(task) for task in stream} & {b.handle for b in catalog.banks()}
    if not any(task.recorded is None or engine.can_score(task) for task in (*stream, *reserve)):
        yield (
            f"{cannot} no task can be run again and scored. Give the tasks an `expected` answer, "
            "or give a --scorer."
        )
    elif engine.settings.needs_banks and catalog.discover and len(reserve) < CONFIRMING_TASKS:
        yield (
            f"{cannot} a group needs {CONFIRMING_TASKS} reserved tasks, and it has "
            f"{len(reserve)}. Add tasks, leave `split` out, or give each task a `group`."
        )
    elif engine.settings.needs_banks and not (banked or catalog.discover):
        yield (
            f"{cannot} no group that streams has a bank. Add tasks, leave `split` out, or mark "
            "some `split: bank`."
        )


def _lacks_room(run: Run, engine: Engine) -> Iterator[str]:
    settings, skill = step_options(run, engine.settings), run.skill
    locked = settings.owner_lines == "locked" and {*skill.lines()} <= {*run.journal.head().policy}
    if locked and skill.is_single and skill.tokens + SMALLEST_EDIT > settings.max_skill_tokens:
        yield (
            "This run can keep no change, because the skill fills --max-skill-tokens and "
            "--owner-lines locked lets no line go. Raise the cap."
        )
    limit, relative = task_limits(settings).get("tokens", (math.inf, False))
    if limit < 1 if relative else limit < skill.tokens and len(skill.parts) == 1:
        yield (
            "This run may keep no change, because the skill is already over --max-task-tokens, "
            "so a revision must both gain and cut it. Raise the limit, or run sspe compact first."
        )
    if settings.max_rollouts is None:
        return
    catalog = run.catalog
    fresh = sum(task.recorded is None for task in catalog.active(catalog.streamed))
    least = min(fresh, settings.max_batch) + min(fresh, settings.min_batch)
    if (left := max(0, settings.max_rollouts - run.journal.spend().rollouts)) < least:
        yield (
            f"This run may keep no change, because --max-rollouts leaves "
            f"{counted(left, 'execution')}, and a batch with its test takes at least {least}. "
            "Raise it; --dry-run gives an estimate."
        )
