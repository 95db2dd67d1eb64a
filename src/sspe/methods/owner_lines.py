"""Keep the owner's lines, but for those that stand in the way of a fix."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from sspe.core.data import Task
from sspe.core.edits import Swaps, lost_lines, put_back
from sspe.core.entries import Edit
from sspe.core.skill import Skill
from sspe.evidence.comparison import change_between
from sspe.evidence.sampling import varied
from sspe.methods.candidate import Goal
from sspe.methods.operators import form_faults
from sspe.methods.step import Step
from sspe.runtime.rollouts import Job

MAX_TARGETS, MAX_FIXED = 16, 8  # tasks that are tried, and that each variant then runs
KEPT_SHARE = 0.8  # of the fixes, for a line to count as harmless. A pinned task's must all hold.
FixedBy = Callable[[Skill, Sequence[Task]], Awaitable[list[Task]]]  # those that the skill fixes


async def with_owner_lines(
    step: Step,
    skill: Skill,
    goal: Goal,
    targets: Sequence[Task],
    fixed_by: FixedBy | None = None,
    swaps: Swaps = frozenset(),
) -> Skill | None:
    """The skill with each lost line back in place of its rewording, unless a fix is lost with it.

    None if nothing is then left of the revision.
    """
    rule, parent = step.settings.owner_rule, step.skill
    lost = [] if rule == "free" else lost_lines(parent, skill, step.policy, swaps)
    if not lost:
        return skill
    if rule == "needed" and goal != Goal.SHORTER:
        fixed_by = fixed_by or partial(_improved, step)
        fixed = varied(await fixed_by(skill, varied(targets)[:MAX_TARGETS]))[:MAX_FIXED]
        needed = len(fixed) if goal == Goal.FIX else KEPT_SHARE * len(fixed)

        async def fixes_hold(lines: list[Edit]) -> bool:
            return len(await fixed_by(put_back(parent, skill, lines), fixed)) >= needed

        lost = await _harmless([], lost, fixes_hold)
    whole = put_back(parent, skill, lost)
    texts = ((text, parent.parts.get(name, "")) for name, text in whole.parts.items())
    same = all(Skill.of(new).lines() == Skill.of(old).lines() for new, old in texts)
    longer = goal == Goal.SHORTER and len(whole.render()) >= len(parent.render())
    return None if same or longer or form_faults(step, whole) else whole


async def _harmless(
    kept: list[Edit], lines: list[Edit], fixes_hold: Callable[[list[Edit]], Awaitable[bool]]
) -> list[Edit]:
    """`kept`, and as many of the lines as can come back while the fixes hold."""
    if await fixes_hold(kept + lines):
        return kept + lines
    if len(lines) > 1:
        for half in (lines[: len(lines) // 2], lines[len(lines) // 2 :]):
            kept = await _harmless(kept, half, fixes_hold)
    return kept


async def _improved(step: Step, skill: Skill, tasks: Sequence[Task]) -> list[Task]:
    """Return the tasks that beat the skill in use in one of two runs, since one may slip."""
    before = await step.rollouts.evaluate(step.skill, tasks)
    left = {task.identity: (task, old.value) for task, old in zip(tasks, before, strict=True)}
    fixed = []
    for run in range(2):
        jobs = [Job(skill, task, run) for task, old in left.values() if old < 1]
        for job, new in zip(jobs, await step.rollouts.run(jobs, control=step.skill), strict=True):
            if change_between(left[job.task.identity][1], new.value) > 0:
                fixed.append(left.pop(job.task.identity)[0])
    return fixed
