"""Make pinned tasks pass, and break nothing. `sspe fix` is this with no run around it."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from sspe.core.data import Episode, Task
from sspe.core.entries import Attempt, Audit, Cause, Verdict
from sspe.core.likeness import Likeness
from sspe.core.rote import quoted
from sspe.core.skill import Skill
from sspe.core.text import counted
from sspe.evidence.comparison import change_between
from sspe.evidence.paired import WAVE, PairedRun
from sspe.evidence.runner import Runner
from sspe.evidence.sampling import in_turn, varied
from sspe.methods.candidate import Candidate, Draft, Goal, Ruling
from sspe.methods.gates.careful.audits import as_audits, to_show
from sspe.methods.gates.careful.context import Context
from sspe.methods.owner_lines import with_owner_lines

RUNS = 3  # of a task whose result may vary. The middle one counts.
SURE_RUNS = 5  # that must agree before a pinned task counts as fixed, or a guard as broken
MAX_GUARDS = 128  # in a run. `sspe fix` runs all that it is given.
MAX_EXECUTIONS = 3.5  # for each guard, of at least 100, with an agent that repeats itself


async def still_failing(runner: Runner, skill: Skill, tasks: Sequence[Task]) -> list[Episode]:
    """Return a failed run of each task that does not pass twice for each failure."""
    runs: dict[str, list[Episode]] = {task.identity: [] for task in tasks}

    def lead(task: Task) -> int:
        return sum(1 if episode.passed else -2 for episode in runs[task.identity])

    for run in range(3 * SURE_RUNS):
        unsure = [task for task in tasks if abs(lead(task)) < SURE_RUNS]
        for task, outcome in zip(unsure, await runner.evaluate(skill, unsure, run), strict=True):
            runs[task.identity].append(Episode(task, outcome, skill.digest))
    failing = [task for task in tasks if lead(task) < 0]
    return [next(e for e in runs[task.identity] if not e.passed) for task in failing]


async def usual_scores(runner: Runner, guards: Sequence[Task]) -> dict[str, float]:
    """Each guard's score under the skill in use. One slip must not leave it unguarded."""
    scores: dict[str, list[float]] = {task.identity: [] for task in guards}
    for run in range(RUNS if runner.noise.reruns_differing else 1):
        outcomes = await runner.evaluate(runner.skill, guards, run)
        for task, outcome in zip(guards, outcomes, strict=True):
            scores[task.identity].append(0 if outcome.execution.skipped else outcome.value)
        guards = [task for task in guards if scores[task.identity][0] < 1]
    return {identity: median(values) for identity, values in scores.items()}


async def broken_guards(paired: PairedRun, guards: Sequence[Task]) -> list[Task]:
    """Those that fall short of their usual score in run after run.

    Until some re-run differs, only the first of them runs again.
    """
    runner, varies = paired.runner, bool(paired.runner.noise.reruns_differing)
    usual = await usual_scores(runner, guards)
    worse = [task for task in guards if usual[task.identity]]
    for run in range(SURE_RUNS):
        tried = worse if varies or not run else worse[:1]
        outcomes = await runner.evaluate(paired.new, tried, run)
        held = {
            task.identity
            for task, new in zip(tried, outcomes, strict=True)
            if new.execution.skipped or change_between(usual[task.identity], new.value) >= 0
        }
        worse = [task for task in worse if task.identity not in held]
    if runner.noise.reruns_differing and not varies:
        return await broken_guards(paired, guards)
    for _ in range(RUNS if varies else 1):  # one that fails as often under the old skill is flaky
        await paired.run(worse)
    return [paired.tasks[pair.task] for pair in paired.pairs(worse) if pair.change < 0]


def guards_of(context: Context, handles: Sequence[str]) -> list[Task]:
    """Every pinned task, and as many others as a step can afford, from each capability in turn."""
    catalog, groups = context.step.catalog, [*map(context.evidence, handles)]
    if catalog.discover:  # tasks that wait for their batch belong to no capability yet
        groups.append([*filter(context.can_run, catalog.active(catalog.streamed[-MAX_GUARDS:]))])
    spread = in_turn(map(varied, groups))[:MAX_GUARDS]
    pinned = filter(context.can_run, catalog.pinned())
    return list({task.identity: task for task in (*pinned, *spread)}.values())


@dataclass
class FixJudge:
    context: Context
    cases: Sequence[Task]  # that must pass
    guards: Sequence[Task]  # of which none may break

    async def passing(self, skill: Skill, cases: Sequence[Task]) -> list[Task]:
        """Return the cases that pass under the skill more often than luck explains."""
        failing = await still_failing(self.context.runner, skill, cases)
        failed = {episode.task.identity for episode in failing}
        return [case for case in cases if case.identity not in failed]

    async def objection(self, skill: Skill) -> str:
        """Why the writer should start afresh, where a repair would have nothing to build on."""
        step = self.context.step
        added = skill.lines_not_in(step.skill)
        if added and all(quoted(Skill.of(line), self.cases) for line in added):
            return "it only quotes the failed tasks. State the rule that covers others like them"
        if not await with_owner_lines(step, skill, Goal.FIX, self.cases, self.passing):
            return "the failed tasks still fail with it"
        return ""

    async def first_to_pass(self, drafts: Sequence[Draft]) -> Draft:
        """The first draft under which the cases pass, or else the first that there is."""
        for draft in drafts if drafts[1:] else ():
            if draft.skill and await self.passing(draft.skill, self.cases) == [*self.cases]:
                return draft
        return next((draft for draft in drafts if draft.skill), drafts[0])

    async def __call__(self, candidate: Candidate, earlier: Sequence[Attempt]) -> Ruling:
        context, runner = self.context, self.context.runner
        paired = PairedRun(runner, candidate.parent, candidate.skill)
        failing = await still_failing(runner, candidate.skill, self.cases)
        for _ in range(RUNS):
            await paired.run(self.cases)
        if failing:
            reason = f"it leaves {counted(len(failing), 'pinned task')} failing"
            verdict = Verdict(admitted=False, reason=reason, cause=Cause.NO_GAIN)
            return Ruling(verdict, self._audits(paired), repairable=self._may_repair())

        guards, size, broken = self._likeliest_first(earlier), 0, list[Task]()
        while size < len(guards) and not broken:
            size = max(WAVE, 2 * size)
            broken = await broken_guards(paired, guards[:size])
        audits = self._audits(paired)
        if broken:
            reason = f"it breaks {counted(len(broken), 'task')}"
            verdict = Verdict(admitted=False, reason=reason, cause=Cause.HARM)
            lesson = to_show(context, audits, [audit.bank for audit in audits])
            return Ruling(verdict, audits, lesson, repairable=self._may_repair())
        by_rote = quoted(candidate.skill, [*self.cases, *guards]) & {t.identity for t in self.cases}
        verdict = Verdict(
            admitted=True,
            reason="the pinned tasks pass" + (", as examples in the skill" if by_rote else ""),
            cause=Cause.GAIN,
            basis="seen",
            strength=f"{counted(len(guards), 'other task')} ran, and none broke" if guards else "",
        )
        return Ruling(verdict, audits, lesson=())

    def _likeliest_first(self, earlier: Sequence[Attempt]) -> list[Task]:
        """The guards that broke before, and then by turns the cases' nearest and one of a kind."""
        before = {pair.task for attempt in earlier for pair in attempt.broke}
        guards = [task for task in self.guards if task not in self.cases]
        likeness = Likeness([*self.cases, *guards])
        near = sorted(guards, key=lambda t: -max(likeness.similarity(c, t) for c in self.cases))
        ordered = {task.identity: task for task in in_turn([near, varied(guards)])}
        return sorted(ordered.values(), key=lambda task: task.identity not in before)

    def _may_repair(self) -> bool:
        """Whether the writer has a call left, and one more full test fits the default budget."""
        step, runner = self.context.step, self.context.runner
        one_more = len(self.guards) + SURE_RUNS * (len(self.cases) + 1)
        limit = MAX_EXECUTIONS * max(100, len(self.guards) + SURE_RUNS * (len(self.cases) - 1))
        capped = step.rollouts.budget.settings.max_rollouts is not None
        fits = capped or runner.noise.reruns_differing or runner.executions + one_more <= limit
        return bool(fits) and len(step.calls.keys) <= step.settings.repairs

    def _audits(self, paired: PairedRun) -> list[Audit]:
        current, others = ([*map(self.context.handle_of, ts)] for ts in (self.cases, self.guards))
        return as_audits(self.context, paired, current, others)
