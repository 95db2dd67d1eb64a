"""Algorithm 1: Semantic-Scope Projected Evolution. `Turn.revise` is one turn of its loop."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from sspe.core.edits import rebased
from sspe.core.entries import Attempt, Cause, Findings, Risk
from sspe.core.skill import Skill
from sspe.methods.candidate import Candidate, Decision, Draft, Goal, Ruling
from sspe.methods.cases import audit_cases
from sspe.methods.gates import gate_named
from sspe.methods.gates.base import Brief, Slip, Suite
from sspe.methods.guided import guided_operators
from sspe.methods.memory import Memory
from sspe.methods.operators import Analysis, Filed, Repair, Setback
from sspe.methods.projection import audit_and_project, project_in_passes
from sspe.methods.rewrite import rewrite_operators
from sspe.methods.step import Step, Update
from sspe.runtime.budget import meanwhile, together


class Sspe:
    """`history=False` is the paper's ablation: no capsules, no momentum, no historical audits."""

    def __init__(self, *, history: bool = True) -> None:
        self.history = history

    async def step(self, step: Step) -> Update:
        turn = Turn(replace(step, exhaustive=False), history=self.history)
        if self.history and (slip := await turn.gate.slip()):
            return await turn.restore(slip)
        filed = await turn.memory.file(turn.archivist)
        return await turn.revise(turn.gate.brief(filed), filed)

    async def revisit(self, step: Step) -> Update | None:
        if not step.exhaustive:
            return None
        turn = Turn(step, history=self.history)
        if brief := await turn.gate.backlog():
            update = await turn.revise(brief, {})
            return replace(update, revisit=not update.compacted)
        slip = await turn.gate.slip() if self.history else None
        return await turn.restore(slip) if slip else None


class Turn:
    def __init__(self, step: Step, *, history: bool = True) -> None:
        self.step, self.history = step, history
        gate = gate_named(step.settings.gate)
        self.memory = Memory(step, audits_streams=gate.policy.audits_streams)
        self.gate = gate(step, self.memory)
        make = guided_operators if step.settings.writer == "guided" else rewrite_operators
        operators = make(
            step if history else replace(step, state=_forgetful(step)), self.gate.policy
        )
        self.analyst, self.archivist, self.reviewer, self.writer = operators

    async def revise(self, brief: Brief, filed: Filed) -> Update:
        step, memory, gate = self.step, self.memory, self.gate

        # Lines 4 to 9: diagnoses and momentum, capsules, and an unconstrained proposal.
        async with meanwhile(gate.run_ahead(step.skill, brief)):
            analysis = await self.analyst.diagnose(brief.episodes, filed or _filed(brief))
            (micro_capsules, capsules), proposal = await together(
                self.remember(filed, analysis), self.propose(brief, analysis)
            )
        cramped = proposal.cause == Cause.TOO_LONG and gate.policy.makes_room and step.may_compact
        if cramped and (shorter := await compact(step)).skill != step.skill:
            return shorter

        # Lines 10 and 11: the risk to each historical capability routes the audit.
        risks = await self.review(proposal, brief)
        suite = Suite(Goal.GAIN, brief.current, gate.route(risks))

        # Lines 12 to 30: audit, and project until a candidate is admissible.
        shown = frozenset([*(e.task.identity for e in brief.episodes), *analysis.carried])
        decision = await self.decide(proposal, suite, self.omega(suite, proposal, risks), shown)

        # Line 31: seal.
        return self.update(
            suite,
            decision,
            diagnoses=analysis.diagnoses,
            momentum=analysis.momentum,
            filed=filed or _filed(brief),
            merged=memory.merged,
            micro_capsules=micro_capsules,
            capsules=capsules,
            forecast=proposal.forecast,
            risks=tuple(risks) if gate.needs_review([risk.capability for risk in risks]) else (),
            left_out=tuple(r.capability for r in risks if r.capability not in suite.historical),
        )

    async def remember(self, filed: Filed, analysis: Analysis) -> object:
        filed, every = filed if self.history else {}, self.gate.policy.remember_every
        return await self.memory.consolidate(self.archivist, filed, analysis.diagnoses, every=every)

    async def propose(self, brief: Brief, analysis: Analysis) -> Draft:
        refused = [(change, f"a person said: {why}") for change, why in self.step.rejections]
        turned_down = [*refused, *(brief.turned_down if self.history else ())]
        return brief.skip or await self.writer.propose(
            brief.episodes, analysis, brief.current, turned_down
        )

    async def review(self, proposal: Draft, brief: Brief) -> list[Risk]:
        """A risk for every historical capability. One that was not reviewed is uncertain."""
        if proposal.skill is None or not self.history:
            return []
        handles, given = self.gate.history(brief.current, Goal.GAIN), {}
        if self.gate.needs_review(handles):
            known = self.memory.capabilities
            risks, _ = await together(
                self.reviewer.review(proposal, [known[h].capsule for h in handles if h in known]),
                self.gate.run_ahead(proposal.skill, brief, handles),
            )
            given = {risk.capability: risk for risk in risks}
        return [given.get(h) or Risk(capability=h, level="uncertain") for h in handles]

    def omega(self, suite: Suite, proposal: Draft, risks: Sequence[Risk] = ()) -> Repair:
        """What a projection starts from (equation 2). Each failed attempt is added to it."""
        handles = [*suite.current, *suite.historical, *self.memory.capabilities]
        capsules = self.memory.capsules(list(dict.fromkeys(handles)), "") if self.history else []
        reviewed = [risk for risk in risks if risk.reason or risk.level != "uncertain"]
        return Repair(suite.goal, self.step.skill, (), proposal.forecast, reviewed, capsules)

    async def decide(
        self, draft: Draft, suite: Suite, repair: Repair, shown: frozenset[str] = frozenset()
    ) -> Decision:
        def judge(candidate: Candidate, earlier: Sequence[Attempt]) -> Awaitable[Ruling]:
            return self.gate.judge(candidate, suite, earlier)

        policy = self.gate.policy
        return await audit_and_project(self.step, policy, judge, self.writer, draft, repair, shown)

    async def restore(self, slip: Slip) -> Update:
        """Project the skill in use, as if it were a failed revision of the best one."""
        step, ruling = self.step, slip.ruling
        others = self.gate.history(slip.current, Goal.RESTORE)
        suite = Suite(Goal.RESTORE, slip.current, self.gate.route(_unreviewed(others)))
        found = Attempt(
            skill=step.skill.digest, audits=tuple(ruling.audits), verdict=ruling.verdict
        )
        setback = Setback(step.skill, found, audit_cases(step, ruling.lesson or ()))
        repair = Repair(Goal.RESTORE, slip.best, [setback])
        draft, repair = await project_in_passes(step, self.writer, repair, slip.later)
        shown = frozenset(case.task for each in repair.setbacks for case in each.cases)
        decision = await self.decide(draft, suite, repair, shown)
        reason = f"a capability had slipped from its best, and as for the repair, {decision.reason}"
        update = self.update(suite, replace(decision, reason=reason), slipped=tuple(ruling.audits))
        return replace(update, revisit=True)

    def update(self, suite: Suite, decision: Decision, **found: Any) -> Update:
        state = {
            **self.step.state,
            **self.memory.sealed(decision.attempts),
            **self.gate.sealed(suite, decision),
            **self.analyst.state(committed=decision.skill != self.step.skill),
        }
        findings = Findings(
            reason=decision.reason, cause=decision.cause, attempts=decision.attempts, **found
        )
        return Update(decision.skill, state, findings)


async def compact(step: Step) -> Update:
    """Propose a shorter skill. It is committed only if no capability loses."""
    turn = Turn(replace(step, episodes=()))
    suite = Suite(Goal.SHORTER, (), turn.gate.history((), Goal.SHORTER))
    draft = Draft(None, "no bank could show it harmless", cause=Cause.NO_BANK)
    draft = await turn.writer.shorten() if suite.historical else draft
    decision = await turn.decide(draft, suite, Repair(Goal.SHORTER, step.skill))
    return replace(turn.update(suite, decision), compacted=True)


async def reaudit(step: Step, old_parent: Skill, attempt: Attempt) -> Update:
    """Make an admitted change to the skill that has replaced its parent, and audit it again.

    Nothing is repaired: a person has approved these edits, and no others.
    """
    turn = Turn(replace(step, episodes=(), settings=replace(step.settings, projections=0)))
    gained = (turn.memory.resolve(a.bank) for a in attempt.audits if a.role in ("current", "seen"))
    current = [handle for handle in dict.fromkeys(gained) if handle in turn.memory.capabilities]
    goal = Goal.GAIN if current else Goal.SHORTER
    suite = Suite(goal, current, turn.gate.history(current, goal))
    moved = rebased(old_parent, step.rollouts.journal.skill(attempt.skill), step.skill)
    draft = Draft(moved, attempt.summary if moved else "the text that it edits has since changed")
    repair = Repair(goal, step.skill)
    return turn.update(suite, await turn.decide(draft, suite, repair, frozenset(attempt.shown)))


async def mend_edit(step: Step, judge: Callable[[Skill], Awaitable[Ruling]]) -> Decision:
    """Project `step.edit`, the owner's own revision, until `judge` admits it."""
    turn = Turn(step)
    return await audit_and_project(
        step,
        turn.gate.policy,
        lambda candidate, _: judge(candidate.skill),
        turn.writer,
        Draft(step.edit, "the owner's edit"),
        Repair(Goal.EDIT, step.skill),
    )


def _filed(brief: Brief) -> Filed:
    """A revisit's tasks are all of one capability."""
    return {e.task.identity: handle for e in brief.episodes for handle in brief.current[:1]}


def _unreviewed(handles: Sequence[str]) -> list[Risk]:
    return [Risk(capability=handle, level="uncertain") for handle in handles]


def _forgetful(step: Step) -> dict[str, Any]:
    return {
        name: value for name, value in step.state.items() if name not in ("momentum", "lessons")
    }
