"""Changes that are proposed and not yet decided, and what becomes of them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field

from sspe.core.data import Record
from sspe.core.entries import Attempt, Entry, Findings, Mark, Seen, Verdict
from sspe.core.errors import InputError
from sspe.core.quotations import ERASED
from sspe.core.skill import Skill, unified_diff
from sspe.session.narration import changes, describe, in_full
from sspe.store.folder import Run
from sspe.store.journal import Tail

if TYPE_CHECKING:
    from sspe.methods.step import Step, Update


class Pending(Record):
    entry: int  # sealed without a change; its admitted attempt is what waits


class Review(Record):
    entry: int
    approved: bool
    why: str = ""
    sealed: int | None = None  # the entry that records it. Not before format 3.


@dataclass(frozen=True)
class Change:
    """What a step would make of the skill. If nothing was admitted, `skill` is the parent."""

    kind: str
    parent: Skill
    skill: Skill
    findings: Findings
    state: dict[str, Any] | None = None
    evidence: dict[str, Any] = field(default_factory=dict)  # the rest of its entry
    number: int | None = None  # of the entry in which it waits

    @classmethod
    def of(cls, step: "Step", update: "Update") -> Self:
        kind = "compact" if update.compacted else "revisit" if update.revisit else "step"
        evidence = {
            "batch": [
                Seen(task=e.task.identity, mark=Mark.of(e.outcome), skill=e.skill)
                for e in (step.episodes if kind == "step" else ())
            ],
            "calls": sorted(step.calls.keys),
            "degraded": sorted(step.calls.degraded),
        }
        own = step.skill.lines()  # a writer may copy the mark from notes that forget has changed
        skill = with_lines(update.skill, lambda line: ERASED not in line or line.strip() in own)
        return cls(kind, step.skill, skill, update.findings, update.state, evidence)

    @property
    def attempt(self) -> Attempt:
        """The admitted one. A method that audits nothing gets one made for it."""
        own = (a for a in self.findings.attempts if a.skill == self.skill.digest)
        return next((a for a in own if a.verdict.admitted), None) or Attempt(
            skill=self.skill.digest,
            summary="the method's update",
            verdict=Verdict(admitted=True, reason=self.findings.reason),
        )


def with_lines(skill: Skill, stays: Callable[[str], bool]) -> Skill:
    """Return the skill with only those lines of its instructions that stay."""
    lines = {name: text.splitlines(keepends=True) for name, text in skill.instructions.items()}
    return skill.with_parts({name: "".join(filter(stays, part)) for name, part in lines.items()})


class Approvals:
    """Lists and decides waiting changes. Deciding needs the run's lock."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._erasures = -1

    def numbers(self) -> list[int]:
        self._read_new()
        return list(self._waiting)

    def review(self, number: int) -> Review | None:
        return self.run.journal.get("decision", str(number), Review)

    def sealed_in(self, entry: int) -> Review | None:
        self._read_new()
        return self._by_entry.get(entry)

    def waiting(self) -> list[Change]:
        return list(map(self._held_in, self.numbers()))

    def find(self, number: int | None) -> Change:
        """Return the waiting change of this number, or with None the only one."""
        numbers = self.numbers()
        if number in numbers or (number is None and len(numbers) == 1):
            return self._held_in(number or numbers[0])
        if not numbers:
            raise InputError(f"No change waits in {self.run.folder}. Changes wait with --approve.")
        cause = "Several changes wait" if number is None else f"Change {number} does not wait"
        raise InputError(f"{cause}. Name one of these: {', '.join(map(str, numbers))}.")

    def rejections(self) -> tuple[tuple[str, str], ...]:
        self._read_new()
        return tuple(self._rejections)

    def rejected(self) -> frozenset[str]:
        """The digests of the skills that a person has rejected."""
        self._read_new()
        return frozenset(skill for skill, n in self._asked.items() if n not in self._waiting)

    def hold(self, change: Change) -> Entry:
        """Seal the step, and keep its skill aside. A person is not asked the same twice."""
        journal, attempt, findings = self.run.journal, change.attempt, change.findings
        self._read_new()
        if number := self._asked.get(attempt.skill):
            fate = "waits already" if number in self._waiting else "was rejected"
            reason = f"the same change {fate}, as entry {number}"
            findings = findings.model_copy(update={"reason": reason, "attempts": ()})
            return self.commit(replace(change, skill=change.parent, findings=findings))
        if attempt not in findings.attempts:
            findings = findings.model_copy(update={"attempts": (*findings.attempts, attempt)})
        journal.append("skill", attempt.skill, change.skill)
        number = journal.head().entry + 1
        waits = [("pending", str(number), Pending(entry=number))]
        return self._seal(replace(change, skill=change.parent, findings=findings), waits)

    def commit(self, change: Change) -> Entry:
        if change.parent != self.run.skill:
            raise InputError("The skill has changed since this was proposed. Audit it again.")
        if change.number is None:
            return self._seal(change, [])
        reason = f"change {change.number}, {change.findings.reason or 'by the method'}"
        attempts = change.findings.attempts if change.skill == change.parent else (change.attempt,)
        findings = Findings(reason=reason, cause=change.findings.cause, attempts=attempts)
        approval = replace(change, kind="approval", findings=findings)
        return self._seal(approval, [self._reviewed(change.number, approved=True)])

    def reject(self, change: Change, why: str) -> Entry:
        number = change.number or self.hold(change).number
        reason = f"change {number} was turned down" + (f' ("{why}")' if why else "")
        also = [self._reviewed(number, approved=False, why=why)] if number in self.numbers() else []
        skill = self.run.skill
        return self._seal(Change("rejection", skill, skill, Findings(reason=reason)), also)

    def withdraw_erased(self) -> None:
        """Reject each waiting change that `forget` has altered, as it is not what was audited."""
        for number in self.numbers():
            if not self.run.journal.among("skill", [self._admitted(number).skill]):
                self.reject(self._held_in(number), "it quoted a task that has been erased")

    def _reviewed(self, number: int, **review: Any) -> tuple[str, str, Review]:
        sealed = self.run.journal.head().entry + 1
        return "decision", str(number), Review(entry=number, sealed=sealed, **review)

    def _seal(self, change: Change, also: list[Any]) -> Entry:
        return self.run.seal(
            change.kind, change.skill, change.findings, change.state, also=also, **change.evidence
        )

    def _read_new(self) -> None:
        """Read only the records that came since the last look, unless `forget` has run."""
        journal = self.run.journal
        if (erasures := journal.count("erasure")) != self._erasures:
            self._erasures, self._pending = erasures, Tail(journal, "pending", Pending)
            self._reviews = Tail(journal, "decision", Review)
            self._waiting: dict[int, None] = {}
            self._asked: dict[str, int] = {}  # skills that wait or were rejected, by digest
            self._by_entry: dict[int | None, Review] = {}
            self._rejections: list[tuple[str, str]] = []
        reviews = list(self._reviews)  # first, so that each one's change is known
        for pending in self._pending:
            self._waiting[pending.entry] = None
            self._asked[self._admitted(pending.entry).skill] = pending.entry
        for review in reviews:
            attempt = self._admitted(review.entry)
            self._waiting.pop(review.entry, None)
            self._by_entry[review.sealed] = review
            if not review.approved:
                self._rejections.append((attempt.summary, review.why))
            elif self._asked.get(attempt.skill) == review.entry:
                del self._asked[attempt.skill]

    def _admitted(self, number: int) -> Attempt:
        attempt = self.run.entry(number).admitted
        assert attempt
        return attempt

    def _held_in(self, number: int) -> Change:
        entry, skill = self.run.entry(number), self.run.journal.skill
        proposed = skill(self._admitted(number).skill)
        return Change(entry.kind, skill(entry.parent), proposed, entry.findings, number=number)


class Waiting(Record):
    """An admitted change that nobody has decided on."""

    number: int
    summary: str
    text: str  # its step's line, with the evidence
    lines: list[str] = Field(exclude=True)  # the same, for people
    diff: str
    fixed: dict[str, list[str]]
    broke: dict[str, list[str]]
    stale: bool  # the skill has moved on, so approving it audits it again


def waiting(run: Run) -> list[Waiting]:
    listed, catalog = [], run.catalog
    for change in Approvals(run).waiting():
        assert change.number
        fixed, broke = changes(change.attempt, catalog)
        listed.append(
            Waiting(
                number=change.number,
                summary=change.attempt.summary,
                text=describe(run.entry(change.number), catalog),
                lines=in_full(run.entry(change.number), catalog),
                diff=unified_diff(change.parent, change.skill),
                fixed=fixed,
                broke=broke,
                stale=change.parent != run.skill,
            )
        )
    return listed
