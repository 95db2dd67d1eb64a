"""Put a run's entries into plain words. These are for people, and may name groups."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from sspe.core.catalog import Catalog
from sspe.core.entries import Attempt, Entry
from sspe.core.events import StepFinished
from sspe.session.settings import Settings
from sspe.store.journal import Journal

NAMED_TASKS = 3


def capability_name(handle: str, catalog: Catalog) -> str:
    """The user's group name where there is one, and otherwise the handle."""
    pools = (pool for pool, known in catalog.handles.items() if known == handle)
    return handle if catalog.discover else next(pools, "") or handle


def changes(
    attempt: Attempt, catalog: Catalog
) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Labels of the tasks that a candidate fixed and broke, by capability."""
    fixed: dict[str, list[str]] = defaultdict(list)
    broke: dict[str, list[str]] = defaultdict(list)
    for audit in attempt.audits:
        for found, pairs in ((fixed, audit.fixed), (broke, audit.broke)):
            for pair in pairs:
                found[capability_name(audit.bank, catalog)].append(catalog.task(pair.task).label)
    return dict(fixed), dict(broke)


def describe(entry: Entry, catalog: Catalog) -> str:
    """One line: what was tried, what it fixed, what it broke, and the verdict."""
    findings, parts = entry.findings, []
    if entry.kind in ("start", "edit", "rollback"):
        return f"{entry.kind.capitalize()} {entry.number}: {findings.reason}."
    head = f"{'Step' if entry.kind == 'step' else 'Compaction'} {entry.number}"
    if entry.batch:
        names = [capability_name(h, catalog) for h in dict.fromkeys(findings.filed.values())]
        score = f"{sum(seen.mark.hard for seen in entry.batch)}/{len(entry.batch)} right"
        head += f" ({', '.join([*names, score])})"
    for number, attempt in enumerate(findings.attempts):
        fixed, broke = changes(attempt, catalog)
        measured = f": fixed {_listed(fixed)}, broke {_listed(broke)}" if attempt.audits else ""
        removed = "".join(f', removed your line "{line}"' for line in attempt.removed)
        parts.append(
            f'{"Repaired with" if number else "Tried"} "{attempt.summary}"{measured}{removed}.'
        )
    parts.append(
        f"{'Committed' if entry.changed else 'No update'}: {findings.reason or 'by the method'}."
    )
    if findings.attempts and findings.left_out:
        parts.append(
            f"Not audited: {_few([capability_name(h, catalog) for h in findings.left_out], 8)}."
        )
    if entry.degraded:
        parts.append(
            f"Unusable replies: {', '.join(sorted({d.split(':')[0] for d in entry.degraded}))}."
        )
    return " ".join(f"{head}. {' '.join(parts)}".split())


def step_event(entry: Entry, journal: Journal, catalog: Catalog) -> StepFinished:
    attempts, batch = entry.findings.attempts, entry.batch
    fixed, broke = changes(attempts[-1], catalog) if attempts else ({}, {})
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
    )


def why_nothing_committed(entries: Iterable[Entry], settings: Settings) -> str:
    steps = [entry for entry in entries if entry.kind == "step"]
    if not steps:
        return "Nothing was committed, as no task streams. Add tasks, or mark some `split: stream`."
    cause, count = Counter(_cause(entry, settings) for entry in steps).most_common(1)[0]
    return f"Nothing was committed. In {count} of {len(steps)} steps, {cause}"


def _cause(entry: Entry, settings: Settings) -> str:
    reason = entry.findings.reason
    if "confirmed" in reason:
        return (
            "no capability was confirmed, because none had a bank (under discovery, four reserved "
            "tasks). Add tasks that can be scored, leave `split` out, or give each a `group`."
        )
    if all(seen.mark.hard for seen in entry.batch):
        return "the skill solved the whole batch. Add tasks that it fails."
    if "max-skill-tokens" in reason:
        return "the candidate was too long. Raise --max-skill-tokens, or run sspe compact."
    if "loses" in reason:
        return "each candidate broke old tasks. Try more --projections, or a stronger --model."
    if "gains nothing" in reason:
        gate = "the careful gate" if settings.gate == "paper" else "a stronger --model"
        return (
            "no candidate fixed a task. Check with sspe eval that the scorer accepts a right "
            f"answer, then try {gate}, a larger --bank-size, or --guidance."
        )
    other = "guided" if settings.writer == "rewrite" else "rewrite"
    return f"{reason or 'the method made no update'}. Try a stronger --model, or --writer {other}."


def _listed(by_capability: dict[str, list[str]]) -> str:
    parts = (
        f"{len(tasks)} in {name} ({_few(tasks, NAMED_TASKS)})"
        for name, tasks in by_capability.items()
    )
    return " and ".join(parts) or "none"


def _few(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (f", +{len(names) - most}" if len(names) > most else "")
