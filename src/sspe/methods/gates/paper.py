"""The paper's gate: small fixed banks, one run of each task a side, and every result believed."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from sspe.core import rules
from sspe.core.data import Bank
from sspe.core.entries import Attempt, Audit, AuditRole, Cause, Mark, Pair, Risk
from sspe.core.skill import Skill
from sspe.methods.candidate import Candidate, Decision, Draft, Goal, Ruling
from sspe.methods.gates.base import NO_BANK, Brief, Policy, Suite
from sspe.methods.memory import Memory
from sspe.methods.operators import Filed
from sspe.methods.step import Step
from sspe.runtime.rollouts import Job, Rollouts


class Check(NamedTuple):
    """A bank to audit, and its role. This and `PaperGate` are public, for users' own methods."""

    role: AuditRole
    bank: Bank


class PaperGate:
    """Paired audits of whole banks. The parent's results are reused."""

    def __init__(self, rollouts: Rollouts) -> None:
        self.rollouts = rollouts

    async def audit(
        self, parent: Skill, candidate: Skill, suite: Sequence[Check], *, thorough: bool = True
    ) -> list[Audit]:
        tasks = {task.identity: task for check in suite for task in check.bank.tasks}
        jobs = [Job(skill, task) for skill in (parent, candidate) for task in tasks.values()]
        marks = list(map(Mark.of, await self.rollouts.run(jobs, control=parent)))
        pairs = {
            task: Pair(task=task, parent=old, candidate=new)
            for task, old, new in zip(tasks, marks, marks[len(tasks) :], strict=False)
        }
        return [
            Audit(
                bank=bank.handle,
                version=bank.version,
                role=role,
                pairs=tuple(pairs[task.identity] for task in bank.tasks),
            )
            for role, bank in suite
        ]


class Paper:
    policy: ClassVar = Policy(
        audits_streams=False,
        one_diagnosis_call=False,
        remember_every=1,
        asks_for_edits=False,
        finds_guilty_edit=False,
        makes_room=False,
        owner_lines="free",
    )

    def __init__(self, step: Step, memory: Memory) -> None:
        self.step = step
        self.memory = memory

    def brief(self, filed: Filed) -> Brief:
        current = list(filter(self.memory.confirmed, dict.fromkeys(filed.values())))
        skip = None if current else Draft(None, NO_BANK, cause=Cause.NO_BANK)
        return Brief(self.step.episodes, current, skip)

    async def backlog(self) -> None:
        return None

    async def slip(self) -> None:
        return None

    async def run_ahead(self, skill: Skill, brief: Brief, risky: Sequence[str] = ()) -> None:
        # Whatever the review says, a lone historical bank is audited.
        handles = [*brief.current, *(risky if len(risky) == 1 else ())]
        jobs = [Job(skill, task) for handle in handles for task in self.memory.bank(handle).tasks]
        await self.step.rollouts.run(jobs, control=self.step.skill)

    def history(self, current: Sequence[str], goal: Goal) -> list[str]:
        return self.memory.history(current, unreached=goal == Goal.SHORTER)

    def needs_review(self, history: Sequence[str]) -> bool:
        return bool(history)

    def route(self, risks: Sequence[Risk]) -> list[str]:
        return rules.route(risks, self.step.rng("route"))

    async def judge(self, candidate: Candidate, suite: Suite, earlier: Sequence[Attempt]) -> Ruling:
        banks = [Check("current", self.memory.bank(handle)) for handle in suite.current]
        banks += [Check("historical", self.memory.bank(handle)) for handle in suite.historical]
        audits = await PaperGate(self.step.rollouts).audit(candidate.parent, candidate.skill, banks)
        if suite.goal == Goal.GAIN:
            return Ruling(rules.admissible(audits), audits)
        audits = [audit.model_copy(update={"graded": True}) for audit in audits]
        return Ruling(rules.no_lower(audits), audits)

    def sealed(self, suite: Suite, decision: Decision) -> dict[str, Any]:
        return {}
