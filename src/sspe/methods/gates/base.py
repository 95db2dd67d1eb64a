"""What every gate does: take a step, and decide on a draft that was written elsewhere."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import inf
from typing import Any

from sspe.core.entries import Attempt, Cause, Findings
from sspe.evidence.ablation import lines_by_use, without
from sspe.methods.candidate import Decision, Draft, Goal
from sspe.methods.guided import guided_operators
from sspe.methods.memory import Memory
from sspe.methods.operators import form_faults
from sspe.methods.rewrite import rewrite_operators
from sspe.methods.step import Step, Update

NO_BANK = "no task can test a change yet"


class Gate(ABC):
    """Judges the changes of one step. With `history=False`, no older capability is audited."""

    def __init__(self, step: Step, *, history: bool = True) -> None:
        self.step, self.history = step, history
        self.memory = Memory(step)
        make = rewrite_operators if step.settings.writes_rules else guided_operators
        self.archivist, self.reviewer, self.writer = make(step)

    @abstractmethod
    async def learn(self) -> Update:
        """Take the step's batch."""

    async def revisit(self) -> Update | None:
        """Take a step without a batch, if one is worth taking."""
        return None

    @abstractmethod
    async def decide(
        self, draft: Draft, goal: Goal, current: Sequence[str], shown: frozenset[str] = frozenset()
    ) -> Decision:
        """Audit the draft and repair it. A gain is sought on the `current` capabilities."""

    async def compact(self) -> Update:
        """Propose a shorter skill. It is committed only if no capability loses."""
        drafts = [Draft(None, "no task could show it harmless", cause=Cause.NO_BANK)]
        if self.memory.others((), unreached=True):
            drafts = [await self.writer.shorten(), *self._trimmed()]
            drafts.sort(key=lambda draft: len(draft.skill.render()) if draft.skill else inf)
        refused: tuple[Attempt, ...] = ()
        decision = await self.decide(drafts[0], Goal.SHORTER, ())
        if decision.skill == self.step.skill and drafts[1:] and drafts[1].skill:
            refused, decision = decision.attempts, await self.decide(drafts[1], Goal.SHORTER, ())
        return self.update(decision, compacted=True, raced=refused)

    def _trimmed(self) -> list[Draft]:
        """The skill without the learnt lines that no task needed, if `blame --test` has run."""
        step, free = self.step, self.step.settings.owner_rule == "free"
        unneeded = lines_by_use(step.rollouts.journal, step.skill, "unneeded")
        spare = [at for at, text in unneeded.items() if free or text not in step.policy]
        if not spare or form_faults(step, shorter := without(step.skill, spare)):
            return []
        return [Draft(shorter, "drop the lines that no tested task needed")]

    def state(self, decision: Decision) -> dict[str, Any]:
        return {**self.step.state, **self.memory.sealed(decision.attempts)}

    def update(
        self, decision: Decision, *, compacted: bool = False, revisit: bool = False, **found: Any
    ) -> Update:
        findings = Findings(
            reason=decision.reason, cause=decision.cause, attempts=decision.attempts, **found
        )
        return Update(decision.skill, self.state(decision), findings, compacted, revisit)
