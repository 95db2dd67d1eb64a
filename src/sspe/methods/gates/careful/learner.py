"""The default learner's steps: what to work on, and what each verdict teaches."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sspe.core.data import Episode, Task, digest
from sspe.core.entries import Attempt, Capsule, Cause
from sspe.core.skill import unified_diff
from sspe.evidence.sampling import varied
from sspe.methods.candidate import Decision, Draft, Goal
from sspe.methods.gates.base import Gate
from sspe.methods.gates.careful import conflicts, planning, review
from sspe.methods.gates.careful.audits import fixed_in
from sspe.methods.gates.careful.context import Context
from sspe.methods.gates.careful.judge import SCREEN, SMALL_GAIN, UNPROVEN, ChangeJudge, is_close
from sspe.methods.gates.careful.pinned import FixJudge, guards_of, still_failing
from sspe.methods.gates.careful.race import race, race_tasks
from sspe.methods.operators import Brief, Repair, own_capsules
from sspe.methods.projection import audit_and_project
from sspe.methods.state import MAX_RESTORATIONS, Refused
from sspe.methods.step import Step, Update
from sspe.runtime.budget import run_concurrently

MAX_WATCHED, MAX_REFUSED = 48, 4  # of one capability
REPEATED = Draft(None, "the writer repeated a change that was refused")


class Careful(Gate):
    def __init__(self, step: Step, *, history: bool = True) -> None:
        super().__init__(step, history=history)
        self.context = Context(step, self.memory)
        self.learner = learner = self.context.state
        review.adopt_gains(self.context)
        options = step.settings
        writing = digest(
            options.guidance, options.repairs, options.writer, options.owner_lines,
            options.quote_traffic, options.max_skill_tokens, len(step.rejections),
        )  # fmt: skip
        learner.writing = learner.writing or writing
        if writing != learner.writing:  # earlier misses say little of the next proposal
            learner.writing, learner.given_up = writing, {}
            for own in learner.capabilities.values():
                own.misses, own.declined = 0, []
        if step.rolled_back:  # what a person undid comes back only for new tasks
            for own in learner.capabilities.values():
                own.best, own.slipped, own.undone = step.skill.digest, False, True
            learner.given_up = {task.version: [] for task in step.catalog.pinned()}

    async def learn(self) -> Update:
        """Test the batch's tasks, and then teach those that fail."""
        context, step = self.context, self.step
        waiting = [task for task in step.catalog.pinned() if task.recorded]  # a person waits
        if urgent := await self.fix_pinned(waiting) or await self.restore(final=False):
            return urgent
        filed = await self.memory.file(self.archivist)
        failures = await planning.take_batch(context, filed)
        _, capsules = await self.memory.consolidate(_remember, filed, {})
        found: dict[str, Any] = {"filed": filed, "merged": self.memory.merged, "capsules": capsules}
        if isinstance(failures, Draft):
            return self.update(Decision(step.skill, (), failures.summary, failures.cause), **found)
        return await self.propose(failures, new_tasks=True, **found)

    async def revisit(self) -> Update | None:
        """Fix pinned tasks and, once no more tasks are expected, slips and open failures."""
        if fixed := await self.fix_pinned(self.step.catalog.pinned()):
            return fixed
        if not self.step.exhaustive:
            return None
        if update := await self.restore(final=False) or await self.retry():
            return update
        return await self.restore(final=True) or await self.retry()

    async def retry(self) -> Update | None:
        while failures := await planning.open_failures(self.context):
            filed = {e.task.identity: handle for handle, own in failures.items() for e in own}
            update = await self.propose(failures, new_tasks=False, filed=filed)
            if update.findings.attempts or self.step.calls.keys:  # else nothing happened
                return replace(update, revisit=not update.compacted)
        return None

    async def propose(
        self, failures: dict[str, list[Episode]], *, new_tasks: bool, **found: Any
    ) -> Update:
        """Ask for candidates, race them, and audit the winner."""
        context, step, current = self.context, self.step, list(failures)
        brief = planning.brief(context, failures, self._others(current), new_tasks=new_tasks)
        targets = [episode.task for episode in brief.episodes if not episode.passed]
        async with run_concurrently(
            context.runner.evaluate(step.skill, [*filter(context.can_run, targets)])
        ):
            drafts = await self.writer.propose(brief)
        cramped = drafts[0].cause == Cause.TOO_LONG and step.may_compact
        if cramped and (shorter := await self.compact()).skill != step.skill:
            return shorter

        winner, raced = await self._choose(drafts, brief, current, new_tasks=new_tasks)
        shown = frozenset(episode.task.identity for episode in brief.episodes)
        decision = await self.decide(winner, Goal.GAIN, current, shown, targets)
        if decision.skill.digest in step.rejected:  # as a gain, it would be asked for without end
            decision = Decision(step.skill, (), "a person has rejected this change", Cause.DECLINED)
        if winner.skill and not drafts[0].skill and decision.skill == step.skill:
            # Only the host's examples ran. The cure lies in why the writer had nothing.
            reason = f"{decision.reason}; {drafts[0].summary}"
            decision = replace(decision, reason=reason, cause=drafts[0].cause)
        for handle, episodes in failures.items():
            self._record(handle, episodes, decision)
        diagnoses = {task.identity: drafts[0].diagnosis for task in targets if drafts[0].diagnosis}
        found |= {"raced": tuple(raced), "diagnoses": diagnoses, "forecast": winner.forecast}
        return self.update(decision, **found)

    async def _choose(
        self, drafts: Sequence[Draft], brief: Brief, current: Sequence[str], *, new_tasks: bool
    ) -> tuple[Draft, list[Attempt]]:
        """Race the drafts that were not refused before. Return the winner, and the losers."""
        context, learner, revision = self.context, self.learner, drafts[0]
        earlier = [each for handle in current for each in learner.capability(handle).refused]
        if new_tasks:  # they may prove a gain that was unproven
            earlier = [each for each in earlier if each.why != UNPROVEN.reason]
        refused = {each.skill for each in earlier}
        if revision.skill and revision.skill.digest in refused:
            conflicts.repeat_trade(map(learner.capability, current))
        known = {*refused, self.step.skill.digest}
        if not (entries := [d for d in drafts if d.skill and d.skill.digest not in known]):
            return (REPEATED if revision.skill else revision), []
        shared = race_tasks(context, entries, brief, current, self._others(current)[:SCREEN])
        winner, losers = await race(context, entries, shared, current)
        if any("examples" in draft.kind for draft in entries):
            gains = [len(fixed_in(each.audits)) for each in losers if each.kind == "examples"]
            teach = "examples" in winner.kind or max(gains, default=0) > SMALL_GAIN
            learner.examples_lost = 0 if teach else learner.examples_lost + 1
        return winner, losers

    async def decide(
        self,
        draft: Draft,
        goal: Goal,
        current: Sequence[str],
        shown: frozenset[str] = frozenset(),
        targets: Sequence[Task] = (),
    ) -> Decision:
        step, runnable = self.step, list(filter(self.context.can_run, targets))
        others = self._others(current, unreached=goal == Goal.SHORTER)
        judge = ChangeJudge(self.context, goal, current, others, varied(runnable))
        repair = Repair(Goal.GAIN if goal == Goal.RESTORE else goal, step.skill)
        return await audit_and_project(step, judge, self.writer, draft, repair, runnable, shown)

    async def restore(self, *, final: bool) -> Update | None:
        """Repair a capability that has slipped from its best, keeping what was learnt since."""
        context = self.context
        if not (self.history and (slip := await review.find_slip(context, final=final))):
            return None
        current = [audit.bank for audit in slip.audits]
        broken = [self.step.catalog.task(p.task) for audit in slip.audits for p in audit.broke]
        draft, shown = await review.write_restoration(context, self.writer, slip)
        decision = await self.decide(draft, Goal.RESTORE, current, frozenset(shown), broken)
        # On the same evidence, a writer that has no model can only repeat itself.
        stuck = decision.skill == self.step.skill and not self.step.settings.writes_rules
        for own in map(self.learner.capability, current):
            own.failed_restorations += 1
            if stuck or not planning.has_budget(context, share=1):
                own.failed_restorations = MAX_RESTORATIONS
        reason = f"some tasks had slipped from their best, and as for the repair, {decision.reason}"
        if decision.skill == self.step.skill and all(review.gave_up(context, h) for h in current):
            reason += ". The run gives up on this slip"
        return self.update(
            replace(decision, reason=reason), revisit=True, slipped=tuple(slip.audits)
        )

    async def fix_pinned(self, pinned: Sequence[Task]) -> Update | None:
        context, learner, step = self.context, self.learner, self.step

        def is_due(task: Task) -> bool:
            in_the_way = learner.given_up.get(task.version)
            cleared = in_the_way is None or len(step.catalog.active(in_the_way)) < len(in_the_way)
            return cleared and context.runner.score(step.skill.digest, task) != 1

        due = list(filter(is_due, filter(context.can_run, pinned)))
        if not (failing := await still_failing(context.runner, step.skill, due)):
            return None
        current = list(dict.fromkeys(context.handle_of(e.task) for e in failing))
        guards = guards_of(context, [*current, *self._others(current, unreached=True)])
        update = await self.fix(failing, guards)
        if update.skill == step.skill or step.provisional:
            audits = [audit for attempt in update.findings.attempts for audit in attempt.audits]
            broken = sorted({pair.task for audit in audits for pair in audit.broke})
            cases, fixed = [episode.task for episode in failing], fixed_in(audits)
            # Those that some candidate fixed get another try, without the ones that none did.
            hopeless = [task for task in cases if task.identity not in fixed] or cases
            learner.given_up |= {task.version: broken for task in hopeless}
        return replace(update, state=update.state | self._dump())

    async def fix(self, failing: Sequence[Episode], guards: Sequence[Task]) -> Update:
        """Make these tasks pass, with no guard broken."""
        context, step, cases = self.context, self.step, [episode.task for episode in failing]
        context.add_evidence([*cases, *guards])
        brief = await planning.fix_brief(context, failing, guards)
        shown = frozenset(episode.task.identity for episode in brief.episodes)
        judge, repair = FixJudge(context, cases, guards), Repair(Goal.FIX, step.skill)
        drafts = await self.writer.propose(brief)
        first = drafts[0].skill
        if first and step.settings.repairs and (why := await judge.objection(first)):
            turned_down = [*brief.turned_down, (unified_diff(step.skill, first), why)]
            drafts = [*await self.writer.propose(replace(brief, turned_down=turned_down)), *drafts]
        draft = await judge.first_to_pass(drafts)
        decision = await audit_and_project(
            step, judge, self.writer, draft, repair, cases, shown, judge.passing
        )
        filed = {task.identity: context.handle_of(task) for task in cases}
        diagnoses = dict.fromkeys(filed, draft.diagnosis) if draft.diagnosis else {}
        return self.update(decision, revisit=True, filed=filed, diagnoses=diagnoses)

    def state(self, decision: Decision) -> dict[str, Any]:
        context, outcomes = self.context, self.context.runner.outcomes
        # A change that waits for a person may never be used, and mends nothing until then.
        skills = dict.fromkeys([self.step.skill.digest, decision.skill.digest])
        for handle, own in self.learner.capabilities.items():
            failing, fixed = dict.fromkeys(own.failing), dict.fromkeys(own.fixed)
            for task in context.looked_at(handle):
                ran = [outcomes[s, task.identity] for s in skills if (s, task.identity) in outcomes]
                if ran and not ran[-1].score.hard and self.step.may_show(task):
                    failing[task.identity] = None
                elif ran and task.identity in failing and not self.step.provisional:
                    fixed[task.identity] = failing.pop(task.identity)
            own.failing, own.fixed = [*failing][-MAX_WATCHED:], [*fixed][-MAX_WATCHED:]
            own.suspects = [task for task in own.suspects if task in failing]
        self.learner.executions += context.runner.executions
        context.runner.executions = 0
        return super().state(decision) | self._dump()

    def _dump(self) -> dict[str, Any]:
        return {"learner": self.learner.model_dump(mode="json", exclude_defaults=True)}

    def _others(self, current: Sequence[str], *, unreached: bool = False) -> list[str]:
        # The owner's own skill may already serve capabilities that the stream has yet to bring.
        others = self.memory.others(current, unreached=unreached or bool(self.step.policy))
        return others if self.history else []

    def _record(self, handle: str, failures: Sequence[Episode], decision: Decision) -> None:
        """Update a capability's state with what became of a proposal for these failures."""
        own = self.learner.capability(handle)
        own.rested = 0
        if decision.skill != self.step.skill:
            own.admitted, own.misses, own.refused, own.conflict = decision.skill.digest, 0, [], None
            return
        own.misses += max(1, len(decision.attempts) - 1)
        hopeless = [episode.task.identity for episode in failures]
        if decision.attempts:
            hopeless = self._record_refusal(handle, decision.attempts[0])
        own.declined = [*own.declined, *hopeless][-MAX_WATCHED:]

    def _record_refusal(self, handle: str, attempt: Attempt) -> list[str]:
        """Note the attempt and any conflict that it shows. Return the tasks not to try again."""
        context, own = self.context, self.learner.capability(handle)
        refused = Refused(self.step.skill.digest, attempt.skill, attempt.verdict.reason)
        own.refused = [*own.refused, refused][-MAX_REFUSED:]
        trade = conflicts.traded(context, attempt.audits)
        if trade and not conflicts.are_strays(context, handle, trade):
            conflicts.add_trade(own, trade)
            return []
        swap = conflicts.traded(context, attempt.audits, least=1)
        if not trade and is_close(context, attempt.audits):
            return fixed_in(attempt.audits)
        return swap.new if swap else []


async def _remember(
    capsule: Capsule, episodes: Sequence[Episode], _: object
) -> tuple[Capsule, Capsule]:
    return own_capsules(capsule, episodes)
