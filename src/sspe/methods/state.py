"""What memory and the default learner carry from step to step. It holds no score."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, Field

from sspe.core.catalog import Catalog
from sspe.core.data import Task
from sspe.core.entries import Capsule
from sspe.core.likeness import answer_of
from sspe.evidence.noise import Noise

UNFILED = "C0"  # the tasks that belong to no capability yet
TRADES_FOR_A_CONFLICT = 2
MAX_RESTORATIONS = 3  # in vain, before the run gives up
MAX_VERSIONS = 64  # earlier skills whose results still count as "last known"
HITS, MISSES = 2, 1.5  # that a writer is credited with before it has a record


class Capability(BaseModel):
    capsule: Capsule
    audited: int = -1  # the last batch at which it was audited
    bank: list[str] = Field(default_factory=list)  # under discovery: filed from the reserve
    members: list[str] = Field(default_factory=list)  # under discovery: its latest stream tasks
    scanned: int = 0  # under discovery: how much of the reserve was offered to it


class Remembered(BaseModel):
    """Memory's share of the state. Its size follows the capabilities, not the history."""

    capabilities: dict[str, Capability] = Field(default_factory=dict)
    opened: int = 0  # under discovery: handles used so far
    audited_unreached: dict[str, int] = Field(default_factory=dict)


class Refused(NamedTuple):
    parent: str  # digests
    skill: str
    why: str


class ConflictState(BaseModel):
    """Like tasks with other answers: each revision that fixed the one side broke the other."""

    new: list[str]
    old: list[str]
    times: int = 1


class CapabilityState(BaseModel):
    """One capability's state. It names tasks by identity, and skills by digest."""

    best: str = ""  # the skill under which it did best
    admitted: str = ""  # a gain that is not in use yet
    reviewed: int = 0  # the number of changes when it was last held against its best
    slipped: bool = False
    undone: bool = False  # a person has gone back to an earlier skill, and no task has failed since
    failed_restorations: int = 0
    misses: int = 0  # proposals in a row that came to nothing
    rested: int = 0  # batches with failures since its last proposal
    failing: list[str] = Field(default_factory=list)  # when they last ran
    fixed: list[str] = Field(default_factory=list)  # lately; a rare case has no other guard
    declined: list[str] = Field(default_factory=list)  # failures that the writer has no idea for
    suspects: list[str] = Field(default_factory=list)
    refused: list[Refused] = Field(default_factory=list)
    conflict: ConflictState | None = None


class LearnerState(BaseModel):
    capabilities: dict[str, CapabilityState] = Field(default_factory=dict)
    versions: list[str] = Field(default_factory=list)  # the skills in use, the present one last
    changes: int = 0  # of the skill, by whomever
    proposals: int = 0
    gains: float = 0  # proposals that helped, each by how likely that is
    executions: int = 0  # of the default budget
    examples_lost: int = 0  # races in a row, in which they also fixed next to nothing
    examples_rested: int = 0  # batches since they last raced
    # Pinned tasks that could not be fixed, by version, each with the tasks that stood in its way
    given_up: dict[str, list[str]] = Field(default_factory=dict)
    writing: str = ""  # digest of all that the writer is told beside the tasks
    noise: Noise = Field(default_factory=Noise)

    @classmethod
    def of(cls, state: Mapping[str, Any]) -> Self:
        return cls.model_validate(state.get("learner", {}))

    def capability(self, handle: str) -> CapabilityState:
        if handle not in self.capabilities:
            best = "".join(self.versions[-1:])
            self.capabilities[handle] = CapabilityState(best=best, reviewed=self.changes)
        return self.capabilities[handle]

    def now_using(self, skill: str) -> None:
        if self.versions[-1:] != [skill]:
            self.changes += bool(self.versions)
            self.versions = [*self.versions, skill][-MAX_VERSIONS:]

    def examples_take_turn(self) -> bool:
        """Count a batch, and say whether examples race in it. Each loss doubles their wait."""
        is_due = bool(self.examples_rested >= 2**self.examples_lost - 1)
        self.examples_rested = 0 if is_due else self.examples_rested + 1
        return is_due

    @property
    def hit_rate(self) -> float:
        """How likely the writer's next proposal is to help, by its record."""
        return (self.gains + HITS) / (self.proposals + HITS + MISSES)


def sides(own: CapabilityState, catalog: Catalog) -> tuple[list[Task], list[Task]] | None:
    """Return the new and the old tasks of a confirmed conflict that has not ended."""
    if not own.conflict or own.conflict.times < TRADES_FOR_A_CONFLICT:
        return None
    new, old = catalog.active(own.conflict.new), catalog.active(own.conflict.old)
    answers = {*map(answer_of, new)}, {*map(answer_of, old)}
    return (new, old) if new and old and (answers[0] != answers[1] or answers[0] == {""}) else None
