"""The Method protocol: what a step is given, and what it returns."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from sspe.core.catalog import Catalog
from sspe.core.data import Episode, Task, seeded
from sspe.core.entries import Findings
from sspe.core.options import MethodOptions
from sspe.core.skill import Skill
from sspe.runtime.calls import Calls
from sspe.runtime.rollouts import Rollouts


@dataclass(frozen=True)
class Step:
    """One chance to update the skill."""

    skill: Skill  # the parent
    episodes: Sequence[Episode]  # the scored batch
    state: dict[str, Any]  # as the last step returned it; JSON
    index: int  # of the batch, from 0
    planned: int  # batches in the stream so far
    settings: MethodOptions
    catalog: Catalog
    rollouts: Rollouts
    calls: Calls  # to the evolution model
    policy: tuple[str, ...] = ()  # the user's own lines
    may_compact: bool = False
    edit: Skill | None = None  # the hand edit under repair, if that is what this step is for
    start: Skill | None = None  # the run's first skill
    rejections: tuple[tuple[str, str], ...] = ()  # changes that a person refused, and why
    withheld: frozenset[str] = frozenset()  # tasks that no decision or prompt may use
    exhaustive: bool = False  # no more batches are expected, so all that is open is worth a try
    upcoming: Sequence[Task] = ()  # what the next batch will run, under this step's result
    provisional: bool = False  # an admitted change waits for a person, and may never be used
    rolled_back: bool = False  # a person has gone back to an earlier skill since the last step

    def rng(self, purpose: str) -> random.Random:
        return seeded(self.settings.seed, self.index, purpose)

    def keep(self, candidate: Skill) -> str:
        """Store a candidate, and return the digest by which an `Attempt` names it."""
        self.rollouts.journal.append("skill", candidate.digest, candidate)
        return candidate.digest


@dataclass(frozen=True)
class Update:
    """A step's result. Returning the parent as `skill` is an explicit no-update."""

    skill: Skill
    state: dict[str, Any] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)
    compacted: bool = False  # the step only made room, and its batch comes again
    revisit: bool = False  # the step worked on earlier tasks, and took no batch


class Method(Protocol):
    """Optional: `async revisit(step) -> Update | None`, called whenever no batch waits."""

    async def step(self, step: Step) -> Update: ...
