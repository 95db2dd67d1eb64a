"""Algorithm 1: Semantic-Scope Projected Evolution. `Sspe.step` is one turn of its loop."""

from dataclasses import replace
from functools import partial

from sspe.core import rules
from sspe.core.data import Outcome
from sspe.core.entries import Findings, Risk
from sspe.core.refusals import copied
from sspe.core.skill import Skill, unified_diff
from sspe.methods.gates import CarefulGate, Check, Gate, PaperGate
from sspe.methods.guided import GuidedWriter
from sspe.methods.memory import Memory
from sspe.methods.projection import Draft, audit_and_project
from sspe.methods.rewrite import RewriteWriter
from sspe.methods.state import State
from sspe.methods.step import Step, Update
from sspe.methods.writer import Diagnoses, Filed, Writer
from sspe.runtime.budget import together
from sspe.runtime.rollouts import Job

MOST_BANKS = 16  # that the careful gate audits in one step


class Sspe:
    """`history=False` is the paper's ablation: no capsules, no momentum, no historical audits."""

    def __init__(self, *, history: bool = True) -> None:
        self.history = history

    async def step(self, step: Step) -> Update:
        turn = Turn(step, history=self.history)
        memory, writer = turn.memory, turn.writer

        diagnoses, filed = await together(writer.diagnose(), memory.file(writer))
        current = [handle for handle in dict.fromkeys(filed.values()) if memory.confirmed(handle)]
        draft, (micro_capsules, capsules) = await together(
            turn.propose(diagnoses, filed, current), turn.remember(diagnoses, filed)
        )
        if draft.too_long and turn.careful and step.may_compact:
            shorter = await compact(step)
            if shorter.skill != step.skill:
                return shorter
            draft = Draft(None, f"{draft.summary}, and no shorter skill made room")
        risks = await turn.review(draft, current)
        audited = turn.route(risks)
        decision = await audit_and_project(
            step,
            draft,
            turn.suite(current, audited),
            turn.gate,
            rules.strict_gain,
            partial(
                writer.project,
                goal="gain",
                forecast=draft.forecast,
                risks=[risk for risk in risks if risk.capability in audited],
                capsules=memory.capsules([*audited, *current], "") if self.history else [],
            ),
        )
        memory.note_audits(decision.attempts)
        findings = Findings(
            reason=decision.reason,
            diagnoses=diagnoses,
            momentum=turn.state.momentum,
            filed=filed,
            merged=memory.merged,
            micro_capsules=micro_capsules,
            capsules=capsules,
            forecast=draft.forecast,
            risks=tuple(risk for risk in risks if risk.reason or risk.capability in audited),
            attempts=decision.attempts,
            left_out=tuple(risk.capability for risk in risks if risk.capability not in audited),
        )
        return Update(decision.skill, turn.state.model_dump(exclude_defaults=True), findings)


async def compact(step: Step) -> Update:
    """Propose a shorter skill. It is committed only if no bank loses."""
    turn = Turn(replace(step, episodes=()))
    suite = turn.memory.protecting(turn.memory.history([], unreached=True))
    project = partial(turn.writer.project, goal="shorter", forecast="", risks=[], capsules=[])
    draft = await turn.writer.shorten() if suite else Draft(None, "no bank could show it harmless")
    decision = await audit_and_project(step, draft, suite, turn.gate, rules.no_loss, project)
    findings = Findings(reason=decision.reason, attempts=decision.attempts)
    return Update(
        decision.skill, turn.state.model_dump(exclude_defaults=True), findings, compacted=True
    )


class Turn:
    """The operators of one step, and how the two gates differ in using them."""

    def __init__(self, step: Step, *, history: bool = True) -> None:
        self.step = step
        self.history = history
        self.careful = step.settings.gate == "careful"
        self.state = state = State.model_validate(step.state)
        if not history:
            state.momentum, state.lessons = "", {}
            for capability in state.capabilities.values():
                capability.failures = []
        self.memory = Memory(step, state)
        guided = step.settings.writer == "guided"
        self.writer: Writer = GuidedWriter(step, state) if guided else RewriteWriter(step, state)
        self.gate: Gate = (
            CarefulGate(step.rollouts, state.agents) if self.careful else PaperGate(step.rollouts)
        )

    async def remember(self, diagnoses: Diagnoses, filed: Filed) -> object:
        return await self.memory.consolidate(self.writer, filed if self.history else {}, diagnoses)

    async def propose(self, diagnoses: Diagnoses, filed: Filed, current: list[str]) -> Draft:
        """The proposal, with the parent's audit of the current banks running beside it."""
        step = self.step

        async def write() -> Draft:
            await self.writer.advance_momentum(diagnoses, filed)
            if not current:
                return Draft(None, "no capability of this batch is confirmed: it has no bank yet")
            if not await can_win(step.skill):
                return Draft(None, "skipped, as the bank has full marks and no failure is open")
            draft = await self.writer.propose(diagnoses, current)
            if draft.skill and not await can_win(draft.skill):
                return Draft(
                    None,
                    "skipped, as the bank has full marks and copied failures prove nothing",
                )
            return draft

        async def can_win(skill: Skill) -> bool:
            failures = (t for check in self.memory.open_failures(current) for t in check.bank.tasks)
            if not self.careful or any(not copied(task, skill) for task in failures):
                return True
            parent = await self.run_ahead(step.skill, current)
            return not all(outcome.score.hard and outcome.score.soft == 1 for outcome in parent)

        _, draft = await together(self.run_ahead(step.skill, current), write())
        return draft  # type: ignore[no-any-return]

    async def run_ahead(self, skill: Skill, handles: list[str]) -> list[Outcome]:
        """Run banks that are certain to be audited, while a model is still thinking."""
        banked = (task for handle in handles for task in self.memory.bank(handle).tasks)
        jobs = [Job(skill, task) for task in banked]
        return await self.step.rollouts.run(jobs, control=self.step.skill)

    async def review(self, draft: Draft, current: list[str]) -> list[Risk]:
        """A risk for every historical bank, longest unaudited first. Unreviewed is uncertain."""
        if draft.skill is None or not self.history:
            return []
        handles = self.memory.history(current, unreached=self.careful and bool(self.step.policy))
        capsules = self.memory.capsules(handles, unified_diff(self.step.skill, draft.skill))
        # Whatever the review says, the paper's gate audits a lone historical bank.
        certain = current + (handles if len(handles) == 1 and not self.careful else [])
        reviews, _ = await together(
            self.writer.review(draft, capsules), self.run_ahead(draft.skill, certain)
        )
        given = {risk.capability: risk for risk in reviews}
        return [
            given.get(handle) or Risk(capability=handle, level="uncertain") for handle in handles
        ]

    def route(self, risks: list[Risk]) -> list[str]:
        if self.careful:
            return rules.route_widely(risks, MOST_BANKS)
        return rules.route(risks, self.step.rng("route"))

    def suite(self, current: list[str], audited: list[str]) -> list[Check]:
        memory = self.memory
        suite = [Check("current", memory.bank(handle)) for handle in current]
        if not self.careful:
            return suite + [Check("historical", memory.bank(handle)) for handle in audited]
        guards = memory.guards(current) if self.history else []
        return suite + memory.open_failures(current) + guards + memory.protecting(audited)
