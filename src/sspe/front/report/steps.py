"""Each entry in detail: what was proposed, what it broke, and how a projection mended it."""

from dataclasses import dataclass

from sspe.core import rules
from sspe.core.entries import Attempt, Entry
from sspe.core.skill import Skill
from sspe.core.text import clip
from sspe.front.report.reading import TEXT_SHOWN, Case, Reading
from sspe.session.history.log import diff

# The page's size is bounded: candidates share these, between the limits that follow.
CASES_IN_ALL, FEWEST_CASES, MOST_CASES = 600, 2, 8
LINES_IN_ALL, FEWEST_LINES, MOST_LINES = 12_000, 30, 200
LINE_KINDS = {"+": "add", "-": "cut", "@": "gap"}

Diff = list[tuple[str, str]]  # each line's kind, and its text


@dataclass(frozen=True)
class Candidate:
    attempt: Attempt
    harmful: bool
    diff: Diff  # from the parent; for a projection, from the candidate before it
    cases: list[Case]
    more_cases: int


@dataclass(frozen=True)
class StepView:
    entry: Entry
    names: list[str]  # of the batch's capabilities
    status: str
    candidates: list[Candidate]
    diff: Diff  # of a change that no candidate accounts for, such as a hand edit


def diff_lines(old: Skill, new: Skill, most: int) -> Diff:
    lines, several = diff(old, new).splitlines(), len(old.files.keys() | new.files.keys()) > 1
    paths = {*old.files, *new.files}
    shown: Diff = []
    for line in lines:
        if line.startswith(("--- a/", "+++ b/")) and line[6:] in paths:
            shown += [("gap", line[6:])] * (several and line[0] == "+")
        elif line.startswith("@@"):
            shown += [("gap", "\u22ef")] * bool(shown and shown[-1][0] != "gap")
        else:
            shown.append((LINE_KINDS.get(line[:1], "same"), clip(line, TEXT_SHOWN)))
    rest = len(shown) - most
    return shown[:most] + [("gap", f"and {rest} more lines")] * (rest > 0)


def step_views(run: Reading) -> list[StepView]:
    count = sum(len(entry.findings.attempts) or 1 for entry in run.entries)
    cases = min(MOST_CASES, max(FEWEST_CASES, CASES_IN_ALL // count))
    lines = min(MOST_LINES, max(FEWEST_LINES, LINES_IN_ALL // count))
    return [_step_view(run, entry, cases, lines) for entry in run.entries[1:]]


def _step_view(run: Reading, entry: Entry, most_cases: int, most_lines: int) -> StepView:
    attempts, candidates = entry.findings.attempts, []
    for earlier, attempt in zip((None, *attempts), attempts, strict=False):
        base = run.skill(earlier.skill if earlier else entry.parent)
        change = diff_lines(base, run.skill(attempt.skill), most_lines)
        cases, more = _cases(run, attempt, earlier, most_cases)
        candidates.append(
            Candidate(attempt, bool(rules.harmed(attempt.audits)), change, cases, more)
        )
    unexplained = entry.changed and all(attempt.skill != entry.skill for attempt in attempts)
    names = [run.name(handle) for handle in entry.findings.filed.values()] or [
        group for seen in entry.batch if (group := run.catalog.task(seen.task).group)
    ]
    return StepView(
        entry=entry,
        names=list(dict.fromkeys(names)),
        status=_status(entry),
        candidates=candidates,
        diff=diff_lines(run.skill(entry.parent), run.skill(entry.skill), most_lines)
        if unexplained
        else [],
    )


def _status(entry: Entry) -> str:
    if entry.kind in ("edit", "rollback"):
        return "By hand"
    if entry.changed:
        return "Repaired" if entry.projections else "Committed"
    return "Rejected" if entry.findings.attempts else "No update"


def _cases(
    run: Reading, attempt: Attempt, earlier: Attempt | None, most: int
) -> tuple[list[Case], int]:
    """What broke comes first, then what a projection mended, then what was fixed."""
    had_broken = {p.task: p for audit in (earlier.audits if earlier else ()) for p in audit.broke}
    title = "Projection" if earlier else "Proposal"
    broke, mended, fixed = [], [], []
    for audit in attempt.audits:
        for pair in audit.pairs:
            where = pair.task, run.name(audit.bank)
            marks = {"Parent": pair.parent, title: pair.candidate}
            if pair.candidate.hard < pair.parent.hard:
                broke.append(("broke", *where, marks))
            elif pair.candidate.hard and pair.task in had_broken:
                before = had_broken[pair.task].candidate
                mended.append(("mended", *where, {"Before it": before, title: pair.candidate}))
            elif pair.candidate.hard > pair.parent.hard:
                fixed.append(("fixed", *where, marks))
    found = [*broke, *mended, *fixed]
    return [run.case(*case) for case in found[:most]], len(found[most:])
