"""What Algorithm 1 asks of a gate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol

from sspe.core.data import Episode
from sspe.core.entries import Attempt, Audit, Risk
from sspe.core.skill import Skill
from sspe.methods.candidate import Candidate, Decision, Draft, Goal, Ruling
from sspe.methods.memory import Memory
from sspe.methods.operators import Filed
from sspe.methods.step import Step

NO_BANK = "no capability of this batch is confirmed: it has no bank yet"


@dataclass(frozen=True)
class Policy:
    """All that differs between gates, outside the gates themselves."""

    audits_streams: bool  # and so can go on when a bank has been retired
    one_diagnosis_call: bool  # for the whole batch and the momentum
    remember_every: int  # batches of a capability
    asks_for_edits: bool  # and not for the whole text
    finds_guilty_edit: bool
    makes_room: bool  # compacts the skill when a candidate cannot fit
    owner_lines: Literal["needed", "free"]  # unless the user chooses


@dataclass(frozen=True)
class Brief:
    """What the writer is to work on."""

    episodes: Sequence[Episode]
    current: Sequence[str]  # the capabilities on which a gain is sought
    skip: Draft | None = None  # why no proposal is worth asking for
    turned_down: Sequence[tuple[str, str]] = ()  # earlier proposals, and why


@dataclass(frozen=True)
class Suite:
    """What a candidate is audited for, and on which capabilities."""

    goal: Goal
    current: Sequence[str]
    historical: Sequence[str]


@dataclass(frozen=True)
class Slip:
    """Capabilities that did better under an earlier skill."""

    best: Skill
    current: Sequence[str]
    ruling: Ruling  # on the present skill, as a candidate to replace `best`
    later: Sequence[Sequence[Audit]] = ()  # more broken tasks, for each further pass of the repair


class Gate(Protocol):
    policy: ClassVar[Policy]

    def __init__(self, step: Step, memory: Memory) -> None: ...

    def brief(self, filed: Filed) -> Brief: ...

    async def backlog(self) -> Brief | None:
        """Open failures that deserve a step of their own."""

    async def slip(self) -> Slip | None: ...

    async def run_ahead(self, skill: Skill, brief: Brief, risky: Sequence[str] = ()) -> None:
        """Start what is certain to be audited, while a model is still thinking."""

    def history(self, current: Sequence[str], goal: Goal) -> list[str]:
        """The other capabilities that may be audited, longest unaudited first."""

    def needs_review(self, history: Sequence[str]) -> bool: ...

    def route(self, risks: Sequence[Risk]) -> list[str]: ...

    async def judge(self, candidate: Candidate, suite: Suite, earlier: Sequence[Attempt]) -> Ruling:
        """May this candidate replace its parent?"""

    def sealed(self, suite: Suite, decision: Decision) -> dict[str, Any]:
        """The gate's share of the state after this decision."""
