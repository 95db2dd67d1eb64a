"""Audit and project (lines 12 to 30 of Algorithm 1). Steps, compaction and repairs all use it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from sspe.core import costs
from sspe.core.costs import CostChange, TaskCost
from sspe.core.edits import lost_lines
from sspe.core.entries import Attempt, Audit, Cause, Mark, Verdict
from sspe.core.skill import Skill
from sspe.methods.candidate import Candidate, Decision, Draft, Goal, Ruling
from sspe.methods.cases import audit_cases, in_turn
from sspe.methods.gates.base import Policy
from sspe.methods.operators import Repair, Setback, Writer
from sspe.methods.step import Step
from sspe.methods.subsets import guilty_edits, with_owner_lines
from sspe.runtime.budget import together
from sspe.runtime.rollouts import Job

COST_SAMPLE = 12  # tasks
STILL_BROKEN = Verdict(admitted=False, reason="other tasks are still broken", cause=Cause.HARM)
Judge = Callable[[Candidate, Sequence[Attempt]], Awaitable[Ruling]]


async def audit_and_project(
    step: Step,
    policy: Policy,
    judge: Judge,
    writer: Writer,
    draft: Draft,
    repair: Repair,
    shown: frozenset[str] = frozenset(),
) -> Decision:
    attempts: list[Attempt] = []
    while draft.skill is not None:
        candidate = Candidate(step.skill, draft.skill, draft.summary, draft.forecast, shown)
        audited, ruling = await with_owner_lines(
            step, policy, repair.goal, candidate, lambda each: judge(each, attempts)
        )
        attempts.append(await _attempt(step, repair.goal, candidate, audited, ruling))
        verdict = attempts[-1].verdict
        if verdict.admitted or not ruling.repairable or len(attempts) > step.settings.repairs:
            skill = audited.skill if verdict.admitted else step.skill
            return Decision(skill, tuple(attempts), verdict.reason, verdict.cause)
        setback = await _setback(step, policy, audited, attempts[-1], ruling)
        repair = replace(repair, setbacks=[*repair.setbacks, setback])
        shown |= {case.task for case in setback.cases}
        draft = await writer.project(repair)
        if draft.skill in (candidate.skill, *(tried.skill for tried in repair.setbacks)):
            draft = Draft(None, "the projection repeated a candidate that had failed")
    last = [attempt.verdict for attempt in attempts[-1:]]
    reason = "; ".join([*(verdict.reason for verdict in last), draft.summary])
    return Decision(step.skill, tuple(attempts), reason, last[0].cause if last else draft.cause)


async def project_in_passes(
    step: Step, writer: Writer, repair: Repair, later: Sequence[Sequence[Audit]]
) -> tuple[Draft, Repair]:
    """Try a repair on each later set of broken tasks, and mend it again where they stay broken."""
    draft = await writer.project(repair)
    for audits in later:
        if (skill := draft.skill) is None:
            break
        tried = await together(*(_retried(step, skill, audit) for audit in audits))
        if broken := tuple(audit for audit in tried if audit.broke):
            attempt = Attempt(skill=skill.digest, audits=broken, verdict=STILL_BROKEN)
            setback = Setback(skill, attempt, audit_cases(step, broken))
            further = replace(repair, setbacks=[*repair.setbacks, setback])
            if (mended := await writer.project(further)).skill in (None, skill):
                break
            draft, repair = mended, further
    return draft, repair


async def _retried(step: Step, skill: Skill, audit: Audit) -> Audit:
    """The audit, with this skill in the candidate's place."""
    jobs = [Job(skill, step.catalog.task(pair.task)) for pair in audit.pairs]
    marks = map(Mark.of, await step.rollouts.run(jobs, control=step.skill))
    pairs = (p.model_copy(update={"candidate": m}) for p, m in zip(audit.pairs, marks, strict=True))
    return audit.model_copy(update={"pairs": tuple(pairs)})


async def _attempt(
    step: Step, goal: Goal, written: Candidate, audited: Candidate, ruling: Ruling
) -> Attempt:
    cost, breaches = await _cost(step, audited, ruling.audits, limited=ruling.verdict.admitted)
    verdict = ruling.verdict
    if breaches and goal != Goal.SHORTER:
        verdict = Verdict(admitted=False, reason="; ".join(breaches), cause=Cause.OVER_LIMIT)
    dropped, removed = (lost_lines(step.skill, c.skill, step.policy) for c in (written, audited))
    return Attempt(
        skill=step.keep(audited.skill),
        summary=audited.summary,
        audits=tuple(ruling.audits),
        verdict=verdict,
        removed=tuple(removed),
        restored=tuple(line for line in dropped if line not in removed),
        parts=tuple(step.skill.changed_parts(audited.skill)),
        shown=tuple(sorted(audited.shown)),
        cost=cost,
    )


async def _cost(
    step: Step, candidate: Candidate, audits: Sequence[Audit], *, limited: bool
) -> tuple[CostChange | None, list[str]]:
    """What a task takes before and after, and the user's limits that this breaks."""
    pairs = in_turn(audit.pairs for audit in audits)[:COST_SAMPLE]
    if not pairs:
        return None, []
    outcome = step.rollouts.journal.outcome
    change = CostChange(
        before=TaskCost.of(step.skill, [outcome(pair.parent.ref).execution for pair in pairs]),
        after=TaskCost.of(candidate.skill, [outcome(p.candidate.ref).execution for p in pairs]),
    )
    limits, start = costs.task_limits(step.settings) if limited else {}, change.before
    if step.start and any(relative for _, relative in limits.values()):
        runs = await step.rollouts.evaluate(step.start, [step.catalog.task(p.task) for p in pairs])
        start = TaskCost.of(step.start, [run.execution for run in runs])
    return change, list(costs.breaches(step.settings, start, change.after)) if limits else []


async def _setback(
    step: Step, policy: Policy, candidate: Candidate, attempt: Attempt, ruling: Ruling
) -> Setback:
    if attempt.verdict.cause == Cause.OVER_LIMIT:  # no task is at fault
        return Setback(candidate.skill, attempt, ())
    lesson = ruling.audits if ruling.lesson is None else ruling.lesson
    broken = [pair for audit in lesson for pair in audit.broke] * policy.finds_guilty_edit
    guilty = await guilty_edits(step, candidate, broken)
    return Setback(candidate.skill, attempt, audit_cases(step, lesson), guilty)
