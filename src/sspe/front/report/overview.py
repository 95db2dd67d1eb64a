"""The parts of the page that look across all steps."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, groupby, zip_longest

from sspe.core import rules
from sspe.core.entries import Attempt, Audit, Capsule, Entry, Mark
from sspe.front.report.reading import Case, Reading
from sspe.session.narration import why_nothing_committed
from sspe.session.results import BeforeAndAfter, before_and_after
from sspe.session.settings import Settings
from sspe.session.setup import with_writer

BANK_ROLES = ("current", "historical")
FAILURES_SHOWN = 60
WIDEST_GAP = 1000  # HTML allows no wider cell


@dataclass(frozen=True)
class Answer:
    headline: str
    tone: str  # good, bad or plain
    scores: BeforeAndAfter | None
    stale: bool  # the skill has changed since it was measured
    fixed: int  # in the audits of what was committed
    broke: int
    caught: int  # candidates that lost on a bank, and were stopped
    mended: int  # steps in which a projection then passed
    advice: str


@dataclass(frozen=True)
class Cell:
    net: int
    harmed: bool
    passed: int  # of the bank alone, without guards and stream failures
    size: int


@dataclass(frozen=True)
class Column:
    attempt: Attempt | None
    cells: dict[str, Cell]  # by handle


@dataclass(frozen=True)
class Grid:
    rows: dict[str, list[Cell | int]]  # by handle; a number is a gap of so many columns
    steps: list[tuple[Entry, list[Column]]]


@dataclass(frozen=True)
class Known:
    capsule: Capsule
    entry: int  # that last updated it


@dataclass(frozen=True)
class Failing:
    cases: list[Case]
    count: int
    measured: int  # tasks that have run under the current skill
    earlier: int  # failed under an earlier skill, and have not run since


def answer(run: Reading) -> Answer:
    measurement, entries = run.measurement, run.entries
    scores = before_and_after(measurement, run.catalog) if measurement else None
    stale = bool(measurement and entries[measurement.entry].skill != entries[-1].skill)
    kept = [a for e in entries if e.changed and e.admitted for a in e.admitted.audits]
    stopped = [
        [a for a in e.findings.attempts if not a.verdict.admitted and rules.harmed(a.audits)]
        for e in entries
    ]
    advice = ""
    if run.steps and not run.commits and run.settings["method"] != "static":
        settings = Settings(**{name: run.settings[name] for name in ("model", "gate", "writer")})
        advice = why_nothing_committed(entries, with_writer(settings))
    headline, tone = _headline(run, None if stale else scores)
    return Answer(
        headline=headline,
        tone=tone,
        scores=scores,
        stale=stale,
        fixed=sum(len(audit.fixed) for audit in kept),
        broke=sum(len(audit.broke) for audit in kept),
        caught=sum(map(len, stopped)),
        mended=sum(bool(bad and e.admitted) for e, bad in zip(entries, stopped, strict=True)),
        advice=advice,
    )


def _headline(run: Reading, scores: BeforeAndAfter | None) -> tuple[str, str]:
    if run.entries[-1].skill == run.entries[0].skill:
        return "The skill is unchanged", "plain"
    if scores is None:
        return "The skill has changed, but has no held-out score", "plain"
    if scores.after == scores.before:
        return "The skill has changed, and scores the same", "plain"
    word, tone = ("better", "good") if scores.after > scores.before else ("worse", "bad")
    if run.catalog.in_sample:
        return f"The skill is {word} on the tasks that it learnt from", "plain"
    if scores.could_be_chance:
        return f"The skill looks {word}, but that could be chance", "plain"
    lost = sum(group.after < group.before for group in scores.groups.values())
    if lost and tone == "good":
        return f"The skill is better overall, but lower in {lost} group{'s' * (lost > 1)}", "plain"
    return f"The skill is {word}", tone


def audit_grid(run: Reading) -> Grid:
    """A column for each candidate, so that a projection stands beside what it mends."""
    steps = [
        (
            entry,
            [Column(a, _cells(a.audits)) for a in entry.findings.attempts] or [Column(None, {})],
        )
        for entry in run.entries[1:]
    ]
    columns = [column.cells for _, of_step in steps for column in of_step]
    return Grid({handle: _row(handle, columns) for handle in dict.fromkeys(chain(*columns))}, steps)


def _row(handle: str, columns: list[dict[str, Cell]]) -> list[Cell | int]:
    """With many capabilities most cells are empty. Joining those keeps the page small."""
    row: list[Cell | int] = []
    for audited, neighbours in groupby(columns, lambda cells: handle in cells):
        if audited:
            row += [cells[handle] for cells in neighbours]
        else:
            row += [min(left, WIDEST_GAP) for left in range(len(list(neighbours)), 0, -WIDEST_GAP)]
    return row


def _cells(audits: Sequence[Audit]) -> dict[str, Cell]:
    by_handle = defaultdict(list)
    for audit in audits:
        by_handle[audit.bank].append(audit)
    cells = {}
    for handle, own in by_handle.items():
        bank = [pair for audit in own if audit.role in BANK_ROLES for pair in audit.pairs]
        losses = rules.harmed(own)
        net = sum(audit.net for audit in losses or own)
        cells[handle] = Cell(net, bool(losses), sum(p.candidate.hard for p in bank), len(bank))
    return cells


def capabilities(run: Reading) -> list[Known]:
    known: dict[str, Known] = {}
    for entry in run.entries:
        known |= {c.capability: Known(c, entry.number) for c in entry.findings.capsules}
        for duplicate in entry.findings.merged:
            known.pop(duplicate, None)
    return list(known.values())


def still_failing(run: Reading) -> Failing:
    """Only a run under the current skill counts: a later step may have fixed an earlier failure."""
    marks: list[tuple[str, str | None, Mark]] = []  # task, skill, result
    for entry in run.entries:
        marks += [(seen.task, seen.skill, seen.mark) for seen in entry.batch]
        for attempt in entry.findings.attempts:
            pairs = [pair for audit in attempt.audits for pair in audit.pairs]
            marks += [(pair.task, entry.parent, pair.parent) for pair in pairs]
            if attempt.skill == entry.skill:
                marks += [(pair.task, attempt.skill, pair.candidate) for pair in pairs]
    if measurement := run.measurement:
        measured = run.entries[measurement.entry].skill
        marks += [(pair.task, measured, pair.candidate) for pair in measurement.pairs]
    placements = run.catalog.placements
    marks = [mark for mark in marks if not placements[mark[0]].retired]
    now = {task: mark for task, skill, mark in marks if skill == run.entries[-1].skill}
    latest = {task: mark.hard for task, _, mark in marks if task not in now}
    by_group = defaultdict(list)
    for task, mark in now.items():
        if not mark.hard:
            by_group[placements[task].task.group].append(task)
    # Groups take turns, so that the limit hides none of them.
    shown = set(list(filter(None, chain(*zip_longest(*by_group.values()))))[:FAILURES_SHOWN])
    cases = [
        run.case(placements[task].role.replace("_", " "), task, "", {"Reply": now[task]})
        for task in chain(*by_group.values())
        if task in shown
    ]
    count = sum(map(len, by_group.values()))
    return Failing(cases, count, len(now), Counter(latest.values())[False])
