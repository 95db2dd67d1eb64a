"""Put a run's entries into plain words. These are for people, and may name groups."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from sspe.core.catalog import Catalog
from sspe.core.costs import MEASURES, CostChange
from sspe.core.data import Task
from sspe.core.entries import Attempt, Cause, Entry
from sspe.core.events import StepFinished
from sspe.core.skill import MAIN_PART, Skill, neutral_skill, unified_diff
from sspe.core.text import clip, counted, dollars
from sspe.methods.state import UNFILED
from sspe.session.results import RunnerUp
from sspe.store.journal import Journal

NAMED_TASKS = 3
BARE_TASK = 100  # tokens. A task that takes fewer has next to no skill.
TITLES = {"compact": "Shortening", "revisit": "Step"}
UNAUDITED = ("start", "edit", "rollback", "rejection")
KINDS = {
    "rules": "rules",
    "rules and examples": "rules with worked examples",
    "examples": "worked examples alone",
    "rewrite": "a whole rewrite",
}
AGES = {"day": 86400, "hour": 3600, "minute": 60}


def capability_name(handle: str, catalog: Catalog) -> str:
    """The user's group name where there is one, and otherwise the handle."""
    pools = (pool for pool, known in catalog.handles.items() if known == handle)
    return handle if catalog.discover else next(pools, "") or handle


def group_name(handle: str, catalog: Catalog) -> str:
    """Return the user's group name, or "group N" for a group without one."""
    name = capability_name(handle, catalog)
    unnamed = "unsorted tasks" if handle == UNFILED else f"group {handle[1:]}"
    return name if name != handle or name in catalog.handles else unnamed


def changes(
    attempt: Attempt, catalog: Catalog, name: Callable[[str, Catalog], str] = capability_name
) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Labels of the tasks that a candidate fixed and broke, by capability."""
    fixed: dict[str, list[str]] = defaultdict(list)
    broke: dict[str, list[str]] = defaultdict(list)
    for audit in attempt.audits:
        for found, pairs in ((fixed, audit.fixed), (broke, audit.broke)):
            for pair in pairs:
                found[name(audit.bank, catalog)].append(catalog.task(pair.task).label)
    return dict(fixed), dict(broke)


def as_runner_up(
    attempt: Attempt, parent: Skill, skill: Skill, catalog: Catalog, command: str = ""
) -> RunnerUp:
    return RunnerUp(
        skill=skill.text,
        parts=skill.parts,
        diff=unified_diff(parent, skill),
        summary=attempt.summary,
        reason=attempt.verdict.reason,
        fixed=[catalog.task(pair.task).label for pair in attempt.fixed],
        broke=[catalog.task(pair.task).label for pair in attempt.broke],
        tested=len(attempt.tested),
        command=command,
    )


def one_line(entry: Entry, catalog: Catalog) -> str:
    """One short line: the verdict, and its figures or its reason."""
    attempts, unproven = entry.findings.attempts, entry.findings.cause == Cause.UNPROVEN
    attempt = entry.admitted or (attempts[-1] if attempts and unproven else None)
    if entry.kind in UNAUDITED:
        return describe(entry, catalog)
    said = entry.findings.reason.partition(". ")[0] or "by the method"
    if attempt and entry.findings.cause != Cause.TOO_LONG:
        failed = {seen.task for seen in entry.batch if not seen.mark.hard}
        more = any(failed.intersection(audit.held) for audit in attempt.audits)  # passed, unpaired
        said = "fixed at least" if more else "fixed"
        said += f" {len(attempt.fixed)} and broke {len(attempt.broke)}"
        said += f", of {len(attempt.tested)} tested"
        if repairs := attempts.index(attempt):
            said += f", after {counted(repairs, 'repair')}"
        if entry.admitted and attempt.removed:
            said += f". REMOVED {counted(len(attempt.removed), 'line')} of yours"
    return " ".join(f"{_title(entry, catalog)}. {_fate(entry)}: {said}.".split())


def describe(entry: Entry, catalog: Catalog) -> str:
    return " ".join(in_full(entry, catalog))


def in_full(entry: Entry, catalog: Catalog) -> list[str]:
    """Return the title, each try with what it fixed and broke, and the verdict."""
    findings, admitted = entry.findings, entry.admitted
    if entry.kind in UNAUDITED:
        return [" ".join(f"{_title(entry, catalog)}: {findings.reason}.".split())]
    parts = [f"{_title(entry, catalog)}."]
    for number, attempt in enumerate(findings.attempts):
        fixed, broke = changes(attempt, catalog, group_name)
        harm = _listed(broke) if broke else f"none of {len(attempt.tested)} tested"
        measured = f": fixed {_listed(fixed)}, broke {harm}" if attempt.tested else ""
        where = f" in {few(list(attempt.parts))}" if set(attempt.parts) - {MAIN_PART} else ""
        kind = "" if attempt.kind == "rules" else f" ({attempt.kind})"
        verb = "Repaired with" if number else "Tried"
        if admitted and number > findings.attempts.index(admitted):
            verb = "Did no better with"
        parts.append(f'{verb} "{attempt.summary}"{kind}{where}{measured}.')
    if findings.raced:
        parts.append(f"Also tried: {'; '.join(KINDS[loser.kind] for loser in findings.raced)}.")
    parts.append(f"{_fate(entry)}: {findings.reason or 'by the method'}.")
    if admitted and (entry.changed or waits(entry)):
        parts += consequences(admitted, entry.parent)
    if findings.attempts and findings.left_out:
        parts.append(f"Not tested: {few([group_name(h, catalog) for h in findings.left_out])}.")
    if entry.degraded:
        parts.append(f"{counted(len(entry.degraded), 'model call')} gave no usable reply.")
    return [" ".join(part.split()) for part in parts]


def _title(entry: Entry, catalog: Catalog) -> str:
    filed = dict.fromkeys(entry.findings.filed.values())
    named = catalog.discover or any(catalog.handles)
    about = [few([group_name(h, catalog) for h in filed], NAMED_TASKS)] if filed and named else []
    if entry.batch:
        about.append(f"{sum(seen.mark.hard for seen in entry.batch)}/{len(entry.batch)} right")
    title = f"{TITLES.get(entry.kind, entry.kind.capitalize())} {entry.number}"
    return f"{title} ({', '.join(about)})" if about else title


def _fate(entry: Entry) -> str:
    if entry.changed or waits(entry):
        return "Kept" if entry.changed else "Waits for approval"
    return "Unproven" if entry.findings.cause == Cause.UNPROVEN else "No change"


def waits(entry: Entry) -> bool:
    """Whether the entry kept an admitted change aside for a person."""
    return bool(entry.admitted) and not entry.changed and entry.findings.cause != Cause.TOO_LONG


def doubled(cost: CostChange | None, parent: str) -> list[str]:
    """What a task now takes over twice as much of. A first skill is bound to cost more."""
    if not cost or parent == neutral_skill().digest:
        return []
    return [] if (cost.before.tokens or 0) < BARE_TASK else cost.doubled


def consequences(attempt: Attempt, parent: str) -> list[str]:
    """What an admitted change means for its owner, a sentence each."""
    said = [f'REMOVED YOUR LINE "{line}".' for line in attempt.removed]
    if attempt.restored:
        said.append(f"Put back {counted(len(attempt.restored), 'line')} of yours that it dropped.")
    if strength := attempt.verdict.strength.rstrip("."):
        said.append(f"{strength[0].upper()}{strength[1:]}.")
    if attempt.cost and (costs := task_costs(attempt.cost)):
        said.append(f"A task takes {costs}.")
    return said + [
        f"WARNING: {name} per task more than doubled." for name in doubled(attempt.cost, parent)
    ]


def task_costs(change: CostChange, names: Sequence[str] = MEASURES) -> str:
    """Say what a task takes, and what it took. What is unknown or next to nothing is left out."""
    said = []
    for name in names:
        old, new = getattr(change.before, name), getattr(change.after, name)
        if old is None or new is None or max(old, new) <= (0.1 if name == "seconds" else 0):
            continue
        if name == "tokens":
            said.append(f"{new:,.0f} tokens (was {old:,.0f})")
        elif name == "cost":
            said.append(f"{dollars(new)} (was {dollars(old)})")
        else:
            said.append(f"{new:.1f} s (was {old:.1f})")
    return ", ".join(said)


def crashes(failures: Sequence[str]) -> str:
    last_lines = Counter(failure.strip().rpartition("\n")[2] for failure in failures)
    return (
        f"The agent crashed in {counted(len(failures), 'execution')}, and each counts as a failed "
        f"task. Most often: {clip(last_lines.most_common(1)[0][0], 300)}"
    )


def reuse(times: Sequence[float | None], now: float) -> str:
    oldest = "of unknown age"
    if None not in times:
        age = now - min(filter(None, times))
        whole = (counted(int(age // size), unit) for unit, size in AGES.items() if age >= size)
        oldest = f"{next(whole, 'under a minute')} old"
    return (
        f"Reused {counted(len(times), 'result')} that the run holds, the oldest {oldest}. "
        "To run them again, give a new --agent-version."
    )


def filled_columns(placeholders: Sequence[str], tasks: Sequence[Task]) -> str:
    shared = {name for task in tasks for name in task.shared}
    said = []
    if filled := [name for name in placeholders if name in shared]:
        said.append(f"The skill's placeholders are filled from the columns: {', '.join(filled)}.")
    if empty := [f"{{{name}}}" for name in placeholders if name not in shared]:
        said.append(f"No column fills {few(empty)} (an answer is never filled in).")
    return " ".join(said)


def step_event(entry: Entry, journal: Journal, catalog: Catalog) -> StepFinished:
    attempts, batch = entry.findings.attempts, entry.batch
    fixed, broke = changes(entry.admitted or attempts[-1], catalog) if attempts else ({}, {})
    return StepFinished(
        number=entry.number,
        kind=entry.kind,
        committed=entry.changed,
        batch_accuracy=sum(seen.mark.hard for seen in batch) / len(batch) if batch else None,
        projections=entry.projections,
        fixed=fixed,
        broke=broke,
        skill=journal.skill(entry.skill).text,
        text=describe(entry, catalog),
        headline=one_line(entry, catalog),
    )


def _listed(by_capability: dict[str, list[str]]) -> str:
    parts = (
        f"{len(tasks)} in {name} ({few(tasks, NAMED_TASKS)})"
        for name, tasks in by_capability.items()
    )
    return " and ".join(parts) or "none"


def few(names: list[str], most: int = 8) -> str:
    listed = ("; " if any(", " in name for name in names[:most]) else ", ").join(names[:most])
    return f"{listed} and {len(names) - most:,} more" if names[most:] else listed
