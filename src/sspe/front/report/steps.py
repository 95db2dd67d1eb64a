"""Each entry in detail: what was tried, what it broke, and what became of it."""

from collections import defaultdict
from dataclasses import dataclass

from sspe.core.entries import Attempt, Cause, Entry, Pair
from sspe.front.report.reading import Reading
from sspe.front.report.timeline import Timeline

NOT_TRIED = {
    Cause.NO_BANK: "no tasks are set aside to test a change on",
    Cause.NOTHING_FAILS: "no task failed",
    Cause.SUSPECT: "only tasks whose answers look wrong failed",
    Cause.CONFLICT: "the failures contradict older tasks",
    Cause.RESTING: "paused, as its last revisions did not help",
}


@dataclass
class Tally:
    """One capability in a revision's audit."""

    tested: int = 0
    fixed: int = 0
    broke: int = 0


@dataclass(frozen=True)
class Revision:
    attempt: Attempt
    base: str  # digest of the parent; for a repair, of the revision before it
    kept: bool
    tallies: dict[str, Tally]  # by capability
    broke: list[Pair]
    mended: list[Pair]  # `parent` is the result under the revision that broke it
    fixed: list[Pair]

    @property
    def stopped(self) -> bool:
        """Refused for harm. Where a verdict has no cause, refused with tasks broken."""
        verdict = self.attempt.verdict
        harm = verdict.cause == Cause.HARM if verdict.cause else bool(self.broke)
        return harm and not verdict.admitted

    @property
    def fate(self) -> str:
        if self.attempt.verdict.admitted:
            return "Kept" if self.kept else "Passed its tests"
        return "Blocked" if self.stopped else "Not kept"


@dataclass(frozen=True)
class StepView:
    entry: Entry
    title: str
    names: list[str]  # of the batch's capabilities
    revisions: list[Revision]
    waits: bool
    rejected: bool
    approval: Entry | None  # the later entry in which a person approved its change
    falls: dict[str, list[Pair]]  # by capability: tasks found later to fail under its skill

    @property
    def summary(self) -> str:
        findings = self.entry.findings
        if self.revisions:
            return self.revisions[0].attempt.summary or findings.reason
        return NOT_TRIED.get(findings.cause, findings.reason) if findings.cause else findings.reason

    def title_of(self, place: int) -> str:
        """A second try is a repair only if there was harm to undo."""
        if self.entry.findings.slipped:
            return f"Repair {place + 1}"
        if place and self.revisions[place - 1].stopped:
            return f"Repair {place}"
        return f"Revision {place + 1}" if place else "Revision"

    @property
    def kept(self) -> Revision | None:
        return next((revision for revision in self.revisions if revision.kept), None)

    @property
    def broke(self) -> list[Pair]:
        """What the change broke, though it was kept."""
        return self.kept.broke if self.kept else []

    @property
    def fixed(self) -> set[str]:
        """Tasks that the kept change fixed, against the skill before the step."""
        audits = self.kept.attempt.audits if self.kept else ()
        return {pair.task for audit in audits for pair in audit.fixed}

    @property
    def removed(self) -> tuple[str, ...]:
        """The owner's lines that its change takes out, or will if it is approved."""
        attempt = self.entry.admitted
        return attempt.removed if attempt and (self.kept or self.waits) else ()

    @property
    def untested(self) -> bool:
        return self.entry.changed and not (self.kept and self.kept.attempt.audits)

    @property
    def repaired(self) -> bool:
        """A revision was stopped for harm, and a later one that undid it was kept."""
        stopped = [revision for revision in self.revisions if revision.stopped]
        return bool(
            self.kept and stopped and (stopped[0].attempt.verdict.cause or self.kept.mended)
        )

    @property
    def status(self) -> tuple[str, str]:
        """Its words, and its tone."""
        entry = self.entry
        if entry.kind in ("edit", "rollback"):
            return "By hand", "plain"
        if self.waits:
            return "Waits for you", "warn"
        if self.rejected or entry.kind == "rejection":
            return "Turned down", "plain"
        if self.approval:
            return "Approved later" if self.approval.changed else "Approved, not kept", "plain"
        if self.untested:
            return "Kept untested", "warn"
        if entry.changed:
            if entry.findings.slipped:
                return "Restored", "good"
            if self.repaired:
                return "Kept after a repair" if self.broke else "Repaired", "good"
            return "Kept", "good"
        if any(revision.stopped for revision in self.revisions):
            return "Blocked", "warn"
        return "Not kept" if self.revisions else "No change", "plain"

    @property
    def filters(self) -> list[str]:
        """Those under which it is listed."""
        slipped = bool(self.entry.findings.slipped)
        stopped = any(revision.stopped for revision in self.revisions)
        found = {
            "breaks": slipped or stopped or bool(self.falls or self.broke),
            "kept-broke": bool(self.broke),
            "stopped": stopped,
            "repaired": self.repaired,
            "slipped": slipped,
            "fell": bool(self.falls),
            "removed": bool(self.removed),
            "kept": self.entry.changed,
            "untested": self.untested,
            "waits": self.waits,
        }
        return [name for name, applies in found.items() if applies]


def step_views(run: Reading, timeline: Timeline) -> list[StepView]:
    return [_step_view(run, timeline, entry) for entry in run.entries[1:]]


def _step_view(run: Reading, timeline: Timeline, entry: Entry) -> StepView:
    findings, revisions = entry.findings, list[Revision]()
    for attempt in findings.attempts:
        revisions.append(_revision(run, entry, attempt, revisions))
    handles = [*findings.filed.values(), *(audit.bank for audit in findings.slipped)]
    names = [*map(run.name, handles)] or [run.capability_of(seen.task) for seen in entry.batch]
    return StepView(
        entry=entry,
        title=run.title_of(entry.number),
        names=list(filter(None, dict.fromkeys(names))),
        revisions=revisions,
        waits=entry.number in run.waiting,
        rejected=entry.number in run.rejected,
        approval=run.approvals.get(entry.number),
        falls=timeline.falls.get(entry.number, {}),
    )


def _revision(run: Reading, entry: Entry, attempt: Attempt, earlier: list[Revision]) -> Revision:
    tallies: dict[str, Tally] = defaultdict(Tally)
    for audit in attempt.audits:
        tally = tallies[run.name(audit.bank)]
        tally.tested += len(audit.pairs)
        tally.fixed += len(audit.fixed)
        tally.broke += len(audit.broke)
    broke = {pair.task: pair for audit in attempt.audits for pair in audit.broke}
    had_broken = {pair.task: pair.candidate for revision in earlier for pair in revision.broke}
    mended = {
        pair.task: pair.model_copy(update={"parent": had_broken[pair.task]})
        for audit in attempt.audits
        for pair in audit.pairs
        if pair.task in had_broken and pair.task not in broke
    }
    return Revision(
        attempt=attempt,
        base=earlier[-1].attempt.skill if earlier else entry.parent,
        kept=entry.changed and attempt is entry.admitted,
        tallies=dict(tallies),
        broke=list(broke.values()),
        mended=list(mended.values()),
        fixed=[pair for audit in attempt.audits for pair in audit.fixed if pair.task not in mended],
    )
