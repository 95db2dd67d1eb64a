"""The approval page: waiting changes with their evidence, earlier skills, and the report."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from sspe.core.data import Outcome, counted
from sspe.core.entries import Pair
from sspe.core.secrets import redact, secrets
from sspe.core.skill import unified_diff
from sspe.core.text import clip
from sspe.front.report import render
from sspe.front.wording import printable
from sspe.session.approvals import Approvals, Change
from sspe.session.narration import capability_name, consequences, describe
from sspe.store.folder import Run

MOST_CHANGES, MOST_VERSIONS, MOST_CASES = 20, 20, 10
TEXT_LENGTH = 1500  # characters of a task or a reply


class Case(NamedTuple):
    id: str
    input: str
    wanted: str
    before: Outcome
    after: Outcome


def report(folder: Path) -> str:
    with Run(folder, reader=True) as run:
        return render(run)


def approvals(folder: Path, decided: str, error: str, trouble: str) -> str:
    """`decided` is the number of the entry that a decision has just made."""
    with Run(folder, reader=True) as run:
        catalog, held, head = run.catalog, Approvals(run), run.journal.head()
        numbers, entries = held.numbers(), list(run.journal.entries())
        versions = [entry for entry in entries if entry.changed or entry.kind == "start"]
        return _template().render(
            name=folder.name,
            head=head,
            skill=run.journal.skill(head.skill).render(),
            approve=run.setup.settings.get("approve"),
            reports=run.journal.count("inbox"),
            tasks=len(catalog.tasks()),
            behind=run.journal.count("batch") - head.steps,
            outcome=next((describe(e, catalog) for e in entries if str(e.number) == decided), ""),
            error=error,
            trouble=trouble,
            waiting=len(numbers),
            changes=[_shown(run, held.find(number)) for number in numbers[:MOST_CHANGES]],
            versions=[(e, describe(e, catalog)) for e in versions[::-1][:MOST_VERSIONS]],
            older=len(versions[MOST_VERSIONS:]),
        )


def _shown(run: Run, change: Change) -> dict[str, Any]:
    attempt, catalog = change.attempt, run.catalog
    audited: dict[str, list[int]] = {}
    for audit in attempt.audits:
        name = capability_name(audit.bank, catalog)
        counts = map(len, (audit.pairs, audit.fixed, audit.broke))
        audited[name] = [a + b for a, b in zip(audited.get(name, [0, 0, 0]), counts, strict=True)]
    sides = {
        "Broke": [pair for audit in attempt.audits for pair in audit.broke],
        "Fixed": [pair for audit in attempt.audits for pair in audit.fixed],
    }
    return {
        "number": change.number,
        "summary": attempt.summary,
        "reason": attempt.verdict.reason,
        "consequences": consequences(attempt),
        "stale": change.parent != run.skill,
        "diff": unified_diff(change.parent, change.skill).splitlines(),
        "audited": audited,
        "cases": [
            (title, len(pairs), [_case(run, pair) for pair in pairs[:MOST_CASES]])
            for title, pairs in sides.items()
            if pairs
        ],
    }


def _case(run: Run, pair: Pair) -> Case:
    task = run.catalog.task(pair.task)
    wanted = " | ".join(task.answers or task.expectations)
    if standard := task.standard:
        wanted = f"A user {standard[0]}: {standard[1]}"
    before, after = (run.journal.outcome(mark.ref) for mark in (pair.parent, pair.candidate))
    return Case(task.label, task.text, wanted, before, after)


def _template() -> jinja2.Template:
    hidden = secrets()

    def as_shown(text: str) -> str:
        return printable(redact(text, hidden).replace("\r\n", "\n"))

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sspe.front", "server"),
        autoescape=True,
        finalize=lambda value: as_shown(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "clip": lambda text: clip(redact(text, hidden), TEXT_LENGTH),
        "date": lambda time: f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC",
    }
    return environment.get_template("page.jinja")
