"""All that SSPE carries from step to step. Its size follows the capabilities, not the history."""

from pydantic import BaseModel, Field

from sspe.core.entries import Capsule

PROOF_RERUNS = 8


class Repeatability(BaseModel):
    """Whether an agent has shown that it gives the same result twice."""

    agreements: int = 0  # re-runs since it last disagreed with itself
    disagreements: int = 0

    @property
    def proved(self) -> bool:
        # Each disagreement raises the bar, so that a noisy agent's lucky streak is not enough.
        return self.agreements >= PROOF_RERUNS * (1 + self.disagreements)


class Lesson(BaseModel):
    """A recent stream task with its answer: the guided writer's form of momentum."""

    input: str
    answer: str
    passed: bool


class Capability(BaseModel):
    capsule: Capsule
    audited: int = -1  # the last batch at which its bank was audited
    failures: list[str] = Field(default_factory=list)  # open stream failures
    guards: list[str] = Field(default_factory=list)  # stream failures that a commit fixed
    bank: list[str] = Field(default_factory=list)  # under discovery: filed from the reserve
    scanned: int = 0  # under discovery: how much of the reserve was offered to it


class State(BaseModel):
    momentum: str = ""
    lessons: dict[str, list[Lesson]] = Field(default_factory=dict)  # by capability
    headings: dict[str, str] = Field(default_factory=dict)  # capability -> its guided section
    capabilities: dict[str, Capability] = Field(default_factory=dict)
    opened: int = 0  # under discovery: handles used so far
    audited_unreached: dict[str, int] = Field(default_factory=dict)
    agents: dict[str, Repeatability] = Field(default_factory=dict)  # by fingerprint
