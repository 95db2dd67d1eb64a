"""Audit and project (lines 12 to 30 of Algorithm 1). Steps, compaction and repairs all use it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from sspe.core import costs
from sspe.core.costs import CostChange, TaskCost
from sspe.core.data import Task
from sspe.core.edits import lost_lines
from sspe.core.entries import Attempt, Audit, Cause, Verdict
from sspe.core.skill import Skill
from sspe.evidence.sampling import in_turn
from sspe.methods.candidate import Candidate, Decision, Draft, Goal, Ruling
from sspe.methods.cases import audit_cases
from sspe.methods.operators import Repair, Setback, Writer
from sspe.methods.owner_lines import FixedBy, with_owner_lines
from sspe.methods.step import Step

COST_SAMPLE = 12  # tasks
NO_CHANGE = Verdict(
    admitted=False, reason="it does nothing once your own lines are put back", cause=Cause.NO_GAIN
)
SUPERSEDED = Verdict(admitted=False, reason="it gains, but also breaks tasks", cause=Cause.HARM)
WORSE = Verdict(admitted=False, reason="it breaks no fewer tasks than before", cause=Cause.NO_GAIN)
CandidateJudge = Callable[[Candidate, Sequence[Attempt]], Awaitable[Ruling]]


async def audit_and_project(
    step: Step,
    judge: CandidateJudge,
    writer: Writer,
    draft: Draft,
    repair: Repair,
    targets: Sequence[Task] = (),
    shown: frozenset[str] = frozenset(),
    fixed_by: FixedBy | None = None,
) -> Decision:
    """Judge the draft, and repair it until it is admitted or no repair is left.

    `targets` may justify a change to one of the owner's lines, if `fixed_by` finds them fixed.
    """
    attempts: list[Attempt] = []
    admitted: tuple[int, Skill, int] | None = None  # its place, and its losses
    while draft.skill is not None:
        skill = await with_owner_lines(
            step, draft.skill, repair.goal, targets, fixed_by, draft.swaps
        )
        ruling = Ruling(NO_CHANGE, (), repairable=False)
        if skill:
            ruling = await judge(Candidate(step.skill, skill, shown), attempts)
        skill = skill or step.skill
        attempt = await _attempt(step, repair.goal, draft, skill, ruling, shown)
        attempts.append(attempt)
        if admitted:  # this was its one repair
            place, _, losses = admitted
            if attempt.verdict.admitted and ruling.losses < losses:
                attempts[place] = attempts[place].model_copy(update={"verdict": SUPERSEDED})
                admitted = len(attempts) - 1, skill, ruling.losses
            elif attempt.verdict.admitted:
                attempts[-1] = attempt.model_copy(update={"verdict": WORSE})
            break
        if attempt.verdict.admitted:
            admitted = len(attempts) - 1, skill, ruling.losses
            attempt = attempt.model_copy(update={"verdict": SUPERSEDED})
        done = not ruling.lesson if admitted else not ruling.repairable
        if done or len(attempts) > step.settings.repairs:
            break
        lesson = ruling.audits if ruling.lesson is None else ruling.lesson
        cases = [] if attempt.verdict.cause == Cause.OVER_LIMIT else audit_cases(step, lesson)
        setback = Setback(skill, attempt, cases, ruling.guilty)
        repair = replace(repair, setbacks=[*repair.setbacks, setback])
        shown |= {case.task for case in cases}
        written, draft = draft, await writer.project(repair)
        draft = replace(draft, kind=written.kind, swaps=draft.swaps | written.swaps)
        if draft.skill in (written.skill, *(tried.skill for tried in repair.setbacks)):
            draft = Draft(None, "the repair repeated a change that had failed")
    if admitted:
        verdict = attempts[admitted[0]].verdict
        return Decision(admitted[1], tuple(attempts), verdict.reason, verdict.cause)
    last = [attempt.verdict for attempt in attempts[-1:]]
    reasons = [*(verdict.reason for verdict in last), *([] if draft.skill else [draft.summary])]
    cause = last[0].cause if last else draft.cause
    return Decision(step.skill, tuple(attempts), "; ".join(reasons), cause)


async def _attempt(
    step: Step, goal: Goal, draft: Draft, skill: Skill, ruling: Ruling, shown: frozenset[str]
) -> Attempt:
    cost, breaches = await _cost(step, skill, ruling.audits, limited=ruling.verdict.admitted)
    verdict = ruling.verdict
    if breaches and goal != Goal.SHORTER:
        verdict = Verdict(admitted=False, reason="; ".join(breaches), cause=Cause.OVER_LIMIT)
    dropped, removed = (
        lost_lines(step.skill, s, step.policy) for s in (draft.skill or skill, skill)
    )
    return Attempt(
        skill=step.keep(skill),
        summary=draft.summary,
        kind=draft.kind,
        audits=tuple(ruling.audits),
        verdict=verdict,
        removed=tuple(edit.old[0].strip() for edit in removed),
        restored=tuple(edit.old[0].strip() for edit in dropped if edit not in removed),
        parts=tuple(step.skill.changed_parts(skill)),
        shown=tuple(sorted(shown)),
        cost=cost,
    )


async def _cost(
    step: Step, skill: Skill, audits: Sequence[Audit], *, limited: bool
) -> tuple[CostChange | None, list[str]]:
    """What a task takes before and after, and the user's limits that this breaks."""
    pairs = in_turn(audit.pairs for audit in audits)[:COST_SAMPLE]
    if not pairs:
        return None, []
    outcome = step.rollouts.journal.outcome
    change = CostChange(
        before=TaskCost.of(step.skill, [outcome(pair.parent.ref).execution for pair in pairs]),
        after=TaskCost.of(skill, [outcome(pair.candidate.ref).execution for pair in pairs]),
    )
    limits, start = costs.task_limits(step.settings) if limited else {}, change.before
    if step.start and any(relative for _, relative in limits.values()):
        runs = await step.rollouts.evaluate(step.start, [step.catalog.task(p.task) for p in pairs])
        start = TaskCost.of(step.start, [run.execution for run in runs])
    return change, list(costs.breaches(step.settings, start, change.after)) if limits else []
