"""Run a few tasks on parts of a candidate, to see which of its edits matter."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from sspe.core.edits import lost_lines, put_back, with_edits
from sspe.core.entries import Cause, Edit, Mark, Pair, Verdict
from sspe.core.skill import Skill
from sspe.methods.candidate import Candidate, Goal, Ruling
from sspe.methods.gates.base import Policy
from sspe.methods.operators import form_faults
from sspe.methods.step import Step
from sspe.runtime.budget import together
from sspe.runtime.rollouts import Job

MOST_BROKEN, MOST_FIXED = 4, 8  # tasks that each subset is run on
MOST_SPLITS = 5  # halvings of the edits
SAME_EFFECT = 0.5  # of the whole candidate's
UNCHANGED = Verdict(
    admitted=False,
    reason="it does nothing once the owner's lines are put back",
    cause=Cause.NO_GAIN,
)


async def guilty_edits(step: Step, candidate: Candidate, broken: Sequence[Pair]) -> list[Edit]:
    """The edits that break these tasks by themselves. None, if that is no news."""

    async def harms(edits: list[Edit]) -> bool:
        partial = with_edits(candidate.parent, candidate.skill, edits)
        return await _effect(step, partial, broken[:MOST_BROKEN]) >= SAME_EFFECT / 2

    async def among(edits: list[Edit], splits: int) -> list[Edit]:
        if len(edits) == 1 or not splits:
            return edits
        halves = edits[: len(edits) // 2], edits[len(edits) // 2 :]
        harmful = await together(*map(harms, halves))
        found = [
            await among(half, splits - 1) for half, bad in zip(halves, harmful, strict=True) if bad
        ]
        return [edit for each in found for edit in each] or edits  # else, only together

    if not broken or len(candidate.edits) < 2:
        return []
    guilty = await among(candidate.edits, MOST_SPLITS)
    return guilty if len(guilty) < len(candidate.edits) else []


async def with_owner_lines(
    step: Step,
    policy: Policy,
    goal: Goal,
    candidate: Candidate,
    judge: Callable[[Candidate], Awaitable[Ruling]],
) -> tuple[Candidate, Ruling]:
    """Judge the candidate with the owner's lines put back, but for those that stop its gain."""
    rule, parent = step.settings.owner_lines or policy.owner_lines, candidate.parent
    lost = [] if rule == "free" else lost_lines(parent, candidate.skill, step.policy)
    if not lost:
        return candidate, await judge(candidate)
    whole = replace(candidate, skill=put_back(parent, candidate.skill, lost, beside=False))
    longer = goal == Goal.SHORTER and len(whole.skill.render()) >= len(parent.render())
    broken = bool(form_faults(step, whole.skill))  # such as a template's block, now unbalanced
    texts = ((text, parent.parts.get(name, "")) for name, text in whole.skill.parts.items())
    same = all(Skill.of(new).lines() == Skill.of(old).lines() for new, old in texts)
    unfit = longer or broken or same
    ruling = Ruling(UNCHANGED, (), repairable=False) if unfit else await judge(whole)
    if goal == Goal.SHORTER or ruling.verdict.cause != Cause.NO_GAIN:
        return whole, ruling

    def restoring(lines: Sequence[str]) -> Skill:
        return put_back(parent, candidate.skill, lines, beside=True)

    kept = lost
    if rule == "needed":
        bold = await judge(candidate)
        if bold.verdict.cause == Cause.NO_GAIN:
            return whole, ruling
        fixed = [p for a in bold.audits if a.role in ("current", "seen") for p in a.fixed]
        if not (kept := await _harmless(step, restoring, [], lost, fixed[:MOST_FIXED])):
            return candidate, bold
    least = replace(candidate, skill=restoring(kept))
    if least.skill in (whole.skill, parent) or form_faults(step, least.skill):
        return whole, ruling
    return least, await judge(least)


async def _harmless(
    step: Step,
    restoring: Callable[[Sequence[str]], Skill],
    kept: list[str],
    lines: list[str],
    fixed: Sequence[Pair],
) -> list[str]:
    """`kept`, and as many of the lines as can come back while the fixes hold."""
    if not fixed or await _effect(step, restoring(kept + lines), fixed) >= SAME_EFFECT:
        return kept + lines
    if len(lines) > 1:
        for half in (lines[: len(lines) // 2], lines[len(lines) // 2 :]):
            kept = await _harmless(step, restoring, kept, half, fixed)
    return kept


async def _effect(step: Step, skill: Skill, pairs: Sequence[Pair]) -> float:
    """How much of the candidate's effect on these tasks the skill has: 0 is the parent's, 1 all."""
    jobs = [Job(skill, step.catalog.task(pair.task)) for pair in pairs]
    outcomes = await step.rollouts.run(jobs, control=step.skill)
    changes = (
        Pair(task=pair.task, parent=pair.parent, candidate=Mark.of(outcome)).change
        for pair, outcome in zip(pairs, outcomes, strict=True)
    )
    return sum(changes) / sum(pair.change for pair in pairs)
