"""What a run seals: entries, with their capsules, attempts and audits."""

from typing import Any, Literal

from pydantic import Field

from sspe.core.data import Outcome, Record

# current: a bank of the batch's capability. historical: any other bank. guard: stream failures
# that an earlier step fixed. unseen, seen: open stream failures, outside or in the writer's batch.
AuditRole = Literal["current", "historical", "guard", "unseen", "seen"]
Basis = Literal["bank", "unseen", "seen"]
RiskLevel = Literal["high", "uncertain", "medium", "low"]


class Mark(Record):
    """An outcome's score, and where the journal holds the rest."""

    hard: bool
    soft: float
    ref: str

    @classmethod
    def of(cls, outcome: Outcome) -> "Mark":
        return cls(hard=outcome.score.hard, soft=outcome.score.soft, ref=outcome.ref)


class Pair(Record):
    """One task under parent and candidate, as the gate believes it after any re-runs."""

    task: str  # identity
    parent: Mark
    candidate: Mark
    runs: int = 2


class Audit(Record):
    bank: str  # handle
    version: str
    role: AuditRole
    pairs: tuple[Pair, ...]

    @property
    def fixed(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.candidate.hard > pair.parent.hard]

    @property
    def broke(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.candidate.hard < pair.parent.hard]

    @property
    def net(self) -> int:
        return sum(pair.candidate.hard - pair.parent.hard for pair in self.pairs)


class Verdict(Record):
    admitted: bool
    reason: str
    basis: Basis | None = None  # the kind of evidence that a gain rests on


class Attempt(Record):
    """One candidate: the proposal first, then each projection."""

    skill: str  # digest
    summary: str = ""
    audits: tuple[Audit, ...] = ()
    verdict: Verdict
    removed: tuple[str, ...] = ()  # the user's own lines that it lacks


class Risk(Record):
    capability: str
    level: RiskLevel
    reason: str = ""


class Capsule(Record):
    """What memory knows of a capability. Each step that touches it seals a new version."""

    capability: str
    tasks: str  # what its tasks are like
    successes: str = ""
    failures: str = ""
    scope: str = ""
    contradictions: str = ""
    uncertainty: str = ""
    samples: tuple[str, ...] = ()  # the openings of a few stream inputs


class Seen(Record):
    """A task of the step's batch."""

    task: str  # identity
    mark: Mark
    skill: str | None  # digest of the skill that ran it


class Findings(Record):
    """What a method found and decided in one step."""

    reason: str = ""
    diagnoses: dict[str, str] = Field(default_factory=dict)  # task identity -> text
    momentum: str = ""
    filed: dict[str, str] = Field(default_factory=dict)  # task identity -> capability
    merged: dict[str, str] = Field(default_factory=dict)  # duplicate -> the capability kept
    micro_capsules: tuple[Capsule, ...] = ()
    capsules: tuple[Capsule, ...] = ()
    forecast: str = ""
    risks: tuple[Risk, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    left_out: tuple[str, ...] = ()  # banks that the gate did not select


class Entry(Record):
    """One sealed entry of a run's history. Entry 0 is the starting skill."""

    number: int
    kind: Literal["start", "step", "compact", "edit", "rollback"]
    parent: str  # digests
    skill: str
    findings: Findings
    batch: tuple[Seen, ...] = ()
    calls: tuple[str, ...] = ()  # keys of the model calls
    degraded: tuple[str, ...] = ()  # what fell back to the host, and why

    @property
    def changed(self) -> bool:
        return self.skill != self.parent

    @property
    def projections(self) -> int:
        return max(0, len(self.findings.attempts) - 1)

    @property
    def admitted(self) -> Attempt | None:
        return next((a for a in self.findings.attempts if a.verdict.admitted), None)


class Measurement(Record):
    """The starting skill and a later one on the held-out tasks, or on all if `in_sample`."""

    entry: int
    pairs: tuple[Pair, ...]
    in_sample: bool = False


class Snapshot(Record):
    """Where a run stands after its last entry: all that the next step needs."""

    entry: int
    kind: str
    skill: str
    steps: int = 0  # also the index of the next batch
    commits: int = 0
    projections: int = 0
    policy: tuple[str, ...] = ()  # the user's own lines
    state: dict[str, Any] = Field(default_factory=dict)  # the method's
