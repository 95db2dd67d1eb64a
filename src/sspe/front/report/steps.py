"""Each entry in detail: what was tried, what it broke, and what became of it."""

from collections import defaultdict
from dataclasses import dataclass

from sspe.core.entries import Attempt, Cause, Entry, Pair
from sspe.front.report.timeline import Timeline
from sspe.session.narration import doubled


@dataclass
class Tally:
    """One capability in a revision's test."""

    tested: int = 0
    fixed: int = 0
    broke: int = 0


class Revision:
    def __init__(self, step: "StepView", attempt: Attempt) -> None:
        earlier, entry, verdict = step.revisions, step.entry, attempt.verdict
        self.attempt, self.kept = attempt, entry.changed and attempt is entry.admitted
        self.doubled = doubled(attempt.cost, entry.parent)
        self.tallies: dict[str, Tally] = defaultdict(Tally)  # by capability
        for audit in attempt.audits:
            tally = self.tallies[step.run.name(audit.bank)]
            tally.tested += len(audit.pairs) + len(audit.held)
            tally.fixed += len(audit.fixed)
            tally.broke += len(audit.broke)
        self.broke, self.tested = attempt.broke, attempt.tested
        broke = {pair.task for pair in self.broke}
        pairs = {pair.task: pair for audit in attempt.audits for pair in audit.pairs}
        harm = verdict.cause == Cause.HARM if verdict.cause else bool(broke)
        self.stopped: bool = harm and not verdict.admitted
        # Any other try starts again from the parent.
        repairs = earlier and (earlier[-1].stopped or earlier[-1].attempt.verdict.admitted)
        self.repairs = earlier[-1] if repairs else None
        self.base: str = self.repairs.attempt.skill if self.repairs else entry.parent
        had_broken = {p.task: p.candidate for one in earlier if self.repairs for p in one.broke}
        mended = [task for task in had_broken if task in self.tested and task not in broke]
        after = {task: pair.candidate for task, pair in pairs.items()}
        board = step.run.board  # which has the runs of tasks that only held, unless erased
        held = (task for task in mended if task not in pairs and task in board.under(attempt.skill))
        after |= {task: board.mark(attempt.skill, task) for task in held}
        self.mended = [
            Pair(task=t, parent=had_broken[t], candidate=after[t]) for t in mended if t in after
        ]
        self.fixed = [pair for pair in attempt.fixed if pair.task not in mended]
        is_repair = bool(self.repairs or entry.findings.slipped)
        self.noun: str = "Repair" if is_repair else "Revision"
        number = 1 + sum(one.noun == self.noun for one in earlier)
        self.title = f"{self.noun} {number}" if is_repair or number > 1 else self.noun


class StepView:
    def __init__(self, timeline: Timeline, entry: Entry) -> None:
        run, findings = timeline.run, entry.findings
        self.run, self.entry, self.title = run, entry, run.title_of(entry.number)
        handles = [*findings.filed.values(), *(audit.bank for audit in findings.slipped)]
        names = [*map(run.name, handles)] or [run.capability_of(seen.task) for seen in entry.batch]
        self.names = list(filter(None, dict.fromkeys(names)))
        self.revisions: list[Revision] = []
        for attempt in findings.attempts:
            self.revisions.append(Revision(self, attempt))
        self.waits = entry.number in run.waiting
        self.approval = run.approvals.get(entry.number)  # the entry in which a person approved it
        self.falls = timeline.falls.get(entry.number, {})
        self.kept = kept = next((revision for revision in self.revisions if revision.kept), None)
        self.broke = kept.broke if kept else []
        self.fixed = {pair.task for pair in kept.attempt.fixed} if kept else set()
        # The owner's lines that its change takes out, or will if it is approved.
        self.removed = entry.admitted.removed if entry.admitted and (kept or self.waits) else ()
        self.untested = entry.changed and not (kept and kept.tested)
        self.stopped = [revision for revision in self.revisions if revision.stopped]
        self.repaired = bool(kept and kept.repairs and (kept.mended or not kept.broke))

    @property
    def events(self) -> dict[tuple[str, str], Tally]:
        """What the charts mark, by capability and kind."""
        slips = self.entry.findings.slipped
        found = {(self.run.name(a.bank), "slip"): Tally(broke=len(a.broke)) for a in slips}
        for revision in self.revisions:
            for name, tally in revision.tallies.items():
                if revision.kept and tally.fixed > tally.broke:
                    found[name, "mixed" if tally.broke else "gain"] = tally
                elif revision.kept and tally.broke:
                    found[name, "broke"] = tally
                elif revision.stopped and tally.broke >= max(1, tally.fixed):
                    found.setdefault((name, "stopped"), tally)
        return found | {(name, "fell"): Tally(broke=len(p)) for name, p in self.falls.items()}

    @property
    def filters(self) -> list[str]:
        """Those under which it is listed."""
        slipped = self.entry.findings.slipped
        found = {
            "breaks": slipped or self.stopped or self.falls or self.broke,
            "kept-broke": self.broke,
            "stopped": self.stopped,
            "repaired": self.repaired,
            "slipped": slipped,
            "fell": self.falls,
            "removed": self.removed,
            "kept": self.entry.changed,
            "untested": self.untested,
            "waits": self.waits,
        }
        return [name for name, applies in found.items() if applies]
