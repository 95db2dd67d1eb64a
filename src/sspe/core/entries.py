"""What a run seals: entries, with their capsules, attempts and audits."""

from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from sspe.core.costs import CostChange
from sspe.core.data import Outcome, Record

# current: where a gain is sought. seen: likewise, but the writer was shown these tasks. guard: the
# batch's own capability, where harm is sought. historical: any other. unseen: only in format 1.
AuditRole = Literal["current", "historical", "guard", "unseen", "seen"]
Basis = Literal["bank", "unseen", "seen"]
Kind = Literal["rules", "rewrite", "rules and examples", "examples"]  # of a candidate
RiskLevel = Literal["high", "uncertain", "medium", "low"]
NOTICEABLE = 0.01  # the least change of a score that counts as one


class Cause(StrEnum):
    """Why a verdict or a step came out as it did. Code reads this, and people read `reason`."""

    GAIN = "gain"
    NO_LOSS = "no_loss"
    HARM = "harm"
    NO_GAIN = "no_gain"
    UNPROVEN = "unproven"  # it did better, by no more than chance might
    LOST_EDIT = "lost_edit"  # a repair gave up what the owner's edit had gained
    OVER_LIMIT = "over_limit"  # of tokens, cost or seconds a task
    NO_BANK = "no_bank"
    NOTHING_FAILS = "nothing_fails"
    RESTING = "resting"
    SUSPECT = "suspect"  # in older stored runs: only tasks whose answers look wrong failed
    CONFLICT = "conflict"
    BUDGET = "budget"  # the default one is spent
    DECLINED = "declined"  # the writer gave no candidate
    TOO_LONG = "too_long"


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

    @property
    def change(self) -> float:
        """From -1 to 1, hard results first. Swapping the sides changes only its sign."""
        return self.candidate.hard - self.parent.hard or self.candidate.soft - self.parent.soft


class Audit(Record):
    bank: str  # handle
    version: str
    role: AuditRole
    pairs: tuple[Pair, ...]
    held: tuple[str, ...] = ()  # more tasks that the candidate passed, with no run of the parent
    graded: bool = False  # a change of score counts, and not only one of pass or fail

    @property
    def fixed(self) -> list[Pair]:
        return [pair for pair in self.pairs if self._change(pair) >= NOTICEABLE]

    @property
    def broke(self) -> list[Pair]:
        return [pair for pair in self.pairs if self._change(pair) <= -NOTICEABLE]

    def _change(self, pair: Pair) -> float:
        return pair.change if self.graded else pair.candidate.hard - pair.parent.hard

    @property
    def net(self) -> int:
        return sum(pair.candidate.hard - pair.parent.hard for pair in self.pairs)


class Verdict(Record):
    admitted: bool
    reason: str
    cause: Cause | None = None
    basis: Basis | None = None  # the kind of evidence that a gain rests on
    strength: str = ""  # in plain words: how sure the gain is, and what loss can be excluded


class Edit(Record):
    """`old` becomes `new`, from line `line` (counted from 0) of the parent's part."""

    part: str
    line: int
    old: tuple[str, ...] = ()
    new: tuple[str, ...] = ()


class Attempt(Record):
    """One candidate: the proposal first, then each projection."""

    skill: str  # digest
    summary: str = ""
    kind: Kind = "rules"
    audits: tuple[Audit, ...] = ()
    verdict: Verdict
    removed: tuple[str, ...] = ()  # the user's own lines that it lacks
    restored: tuple[str, ...] = ()  # those that the writer dropped, and the host put back
    parts: tuple[str, ...] = ()  # those that it changes
    shown: tuple[str, ...] = ()  # tasks that a call leading to it was shown
    cost: CostChange | None = None

    @property
    def tested(self) -> set[str]:
        paired = {pair.task for audit in self.audits for pair in audit.pairs}
        return paired.union(*(audit.held for audit in self.audits))

    @property
    def fixed(self) -> list[Pair]:
        return list({pair.task: pair for audit in self.audits for pair in audit.fixed}.values())

    @property
    def broke(self) -> list[Pair]:
        return list({pair.task: pair for audit in self.audits for pair in audit.broke}.values())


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
    cause: Cause | None = None
    diagnoses: dict[str, str] = Field(default_factory=dict)  # task identity -> text
    momentum: str = ""
    filed: dict[str, str] = Field(default_factory=dict)  # task identity -> capability
    merged: dict[str, str] = Field(default_factory=dict)  # duplicate -> the capability kept
    micro_capsules: tuple[Capsule, ...] = ()
    capsules: tuple[Capsule, ...] = ()
    forecast: str = ""
    risks: tuple[Risk, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    raced: tuple[Attempt, ...] = ()  # candidates that lost to the first attempt
    slipped: tuple[Audit, ...] = ()  # the best skill, as parent, against the one in use
    left_out: tuple[str, ...] = ()  # banks that the gate did not select


class Entry(Record):
    """One sealed entry of a run's history. Entry 0 is the starting skill."""

    number: int
    # revisit: a step with no batch, on open failures or on a capability that has slipped
    kind: Literal[
        "start", "step", "revisit", "compact", "edit", "rollback", "approval", "rejection"
    ]
    parent: str  # digests
    skill: str
    findings: Findings
    batch: tuple[Seen, ...] = ()
    calls: tuple[str, ...] = ()  # keys of the model calls
    degraded: tuple[str, ...] = ()  # what fell back to the host, and why
    time: float | None = None  # when it was sealed, in seconds since 1970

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
