"""Decide how a run's tasks are divided, and tell the user their roles."""

from collections import Counter
from collections.abc import Iterator

from sspe.core import splits
from sspe.core.catalog import Catalog, Placement
from sspe.core.data import Task
from sspe.core.errors import InputError
from sspe.core.text import counted
from sspe.methods import SSPE_METHODS
from sspe.session.intake.recognition import recognize
from sspe.session.settings import Settings
from sspe.store.folder import Run


def refuse_too_few(tasks: list[Task], settings: Settings) -> None:
    count = len({task.identity for task in tasks})
    if not count:
        raise InputError("No tasks were given. Name a task file.")
    if count < splits.MIN_TASKS and settings.needs_banks and not settings.no_split:
        raise InputError(
            f"{count} distinct tasks are too few to split into a stream and a bank; that takes "
            f"{splits.MIN_TASKS}. Add tasks, or use --no-split to learn and audit on all of "
            "them, with every figure in-sample."
        )


def discovers(settings: Settings, *, many_ungrouped: bool) -> bool:
    """Whether memory finds the capabilities, in place of the tasks' groups."""
    able = settings.method in SSPE_METHODS and not settings.no_split
    if settings.discover and not able:
        raise InputError("--discover works only with --method sspe, and not with --no-split.")
    return settings.discover or (able and many_ungrouped)


def roles_of(tasks: list[Task], run: Run | None, settings: Settings) -> dict[str, str]:
    """By identity, each task's role in the run, or the one that a new run would give it."""
    if run:
        catalog, recognized = run.catalog, recognize(tasks, run.catalog)
        known = catalog.placements
        catalog.families.add(task for task in recognized if task.identity not in known)
        roles = (
            known[t.identity].role if t.identity in known else catalog.family_role(t) or t.split
            for t in recognized
        )
        return {task.identity: role or "" for task, role in zip(tasks, roles, strict=True)}

    def repeatable(task: Task) -> bool:
        scoring = task.answers or task.expectations or task.scorer or task.standard
        return not task.recorded or bool(scoring or settings.scorer)

    distinct = list({task.identity: task for task in reversed(tasks)}.values())
    ungrouped = len(tasks) >= splits.MIN_FOR_HELD_OUT and not any(task.group for task in tasks)
    discover = discovers(settings, many_ungrouped=ungrouped)
    catalog = Catalog(discover=discover, in_sample=settings.no_split)
    size, banks = settings.bank_size, settings.needs_banks
    placed = splits.place(distinct, catalog, size, repeatable, banks=banks)
    return {placement.task.identity: placement.role for placement in placed}


def describe_roles(new: list[Placement], catalog: Catalog, *, banks: bool) -> Iterator[str]:
    """Notes on the roles of tasks that are about to join the catalog."""
    if catalog.in_sample:
        yield f"Learning and testing on all {len(new)} tasks: every figure is in-sample."
        return
    roles = Counter(placement.role for placement in new)
    bank = f"{roles['bank']} only for tests, " if roles["bank"] or banks else ""
    shares = f"{roles['stream']} to learn from, {bank}{roles['held_out']} held out"
    yield f"{counted(len(new), 'new task')}: {shares}."
    if not catalog.placements and not roles["held_out"]:
        yield "There is no held-out split, so no figure will show results on new tasks."
    if not banks:
        return
    if pooled := {str(p.task.group) for p in new if p.pool == splits.SMALL_GROUPS}:
        yield f"Small groups are pooled, and share one bank: {', '.join(sorted(pooled))}."
    if surplus := sum(p.task.split == "bank" and p.role == "stream" for p in new):
        yield f"--bank-size is full, so {counted(surplus, 'task')} marked for a bank will stream."
    banked = {p.pool for p in new if p.role == "bank"}
    banked |= {pool for pool, counts in catalog.counts.items() if counts["bank"]}
    if lacking := {p.pool or "the stream" for p in new if p.pool not in banked}:
        yield (
            f"No bank task for {', '.join(sorted(lacking))}, so nothing can be learnt there. "
            "A bank needs tasks that can be scored again, with `split` as bank or left out."
        )
