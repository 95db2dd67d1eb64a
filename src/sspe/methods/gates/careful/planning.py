"""Choose the failures that deserve a proposal, and what the writer is shown with them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from sspe.core.data import Episode, Task
from sspe.core.entries import Cause
from sspe.core.likeness import Likeness
from sspe.core.rote import quoted
from sspe.core.skill import Skill, unified_diff
from sspe.core.text import clip
from sspe.evidence.paired import MAX_RUNS
from sspe.evidence.sampling import in_turn, varied
from sspe.methods.candidate import Draft
from sspe.methods.examples import usable
from sspe.methods.gates.careful import conflicts
from sspe.methods.gates.careful.budget import default_budget
from sspe.methods.gates.careful.context import Context, unquoted
from sspe.methods.operators import Brief, Filed

MAX_FAILURES, MAX_PASSES, MAX_EARLIER = 24, 16, 64  # in one prompt
TAUGHT = 2 / 3  # of the tasks, where examples race. The rest judge the race.
FEW = 5  # failures
PLENTY = 9  # failures, from which a third can be spared
MAX_EXAMPLES = 16  # of one capability
WORTHWHILE = 0.017  # the share of a capability's tasks that a proposal should be expected to fix
AFTER_A_MISS = 0.6  # how much of that expectation is left
FOR_PROPOSALS = 0.55  # of the budget. The rest is for slips, and capabilities that mostly fail.
IF_REPEATABLE = 0.7  # likewise, where reviews need no re-runs
LONGEST_REST = 16  # batches
CHANGE_LENGTH = 600  # characters
Failures = dict[str, list[Episode]]  # by capability
ONLY_SLIPS = "skipped, as the tasks that failed pass when they are run again"
SKIPS = {
    Cause.NOTHING_FAILS: "skipped, as every task passed",
    Cause.NO_BANK: "skipped, as none of these tasks can be run again and scored",
    Cause.CONFLICT: "skipped, as the failures are in conflict with older tasks. sspe status shows "
    "both sides, and sspe retire drops those that no longer hold",
    Cause.RESTING: "skipped, as the last changes for such tasks all missed",
    Cause.BUDGET: "skipped, as the default budget is spent. --max-rollouts sets another",
}


def has_budget(context: Context, share: float = FOR_PROPOSALS) -> bool:
    step, spent = context.step, context.state.executions + context.runner.executions
    capped = step.rollouts.budget.settings.max_rollouts is not None
    return capped or spent < share * default_budget(step.catalog)


def _share_for_retries(context: Context, handle: str) -> float:
    """The more noise there is, the more slips get past the audits, and need the budget's end."""
    noise = context.state.noise
    if _failing_share(context, handle) > 0.5:
        most = 1.0
    elif not noise.reruns_differing:
        most = IF_REPEATABLE
    else:
        return FOR_PROPOSALS
    return max(most - 2 * noise.rate, FOR_PROPOSALS)


def expected_gain(context: Context, handle: str) -> float:
    state, share = context.state, _failing_share(context, handle)
    misses: float = state.capability(handle).misses
    if state.noise.reruns_differing:  # a test on a few varying tasks often misses a real gain
        misses *= min(1, math.sqrt(len(context.memory.stream(handle)) / (2 * MAX_FAILURES)))
    return float(state.hit_rate**2 * math.sqrt(share) * AFTER_A_MISS**misses)


def _failing_share(context: Context, handle: str) -> float:
    own = context.state.capability(handle)
    if own.undone:  # its failures are a person's choice
        return 0
    size = min(len(context.memory.stream(handle)), 2 * MAX_FAILURES)
    return len(set(own.failing) - set(own.declined)) / max(size, 1)


async def take_batch(context: Context, filed: Filed) -> Failures | Draft:
    """The batch's failures that are worth a proposal, or why there are none."""
    step, state = context.step, context.state
    for duplicate in context.memory.merged:
        state.capabilities.pop(duplicate, None)
    batch: Failures = {}
    for episode in step.episodes:
        batch.setdefault(filed[episode.task.identity], []).append(episode)
    context.batch = {handle: [e.task for e in episodes] for handle, episodes in batch.items()}
    await context.runner.evaluate(
        step.skill, [e.task for e in step.episodes if not e.task.recorded]
    )

    found: Failures = {}
    skipped = [Cause.NOTHING_FAILS]
    for handle, episodes in batch.items():
        own, tasks = state.capability(handle), context.evidence(handle)
        if not (failed := [e for e in episodes if not (e.passed or _fixed_since(context, e))]):
            continue
        _record_failures(context, handle, failed)
        unpromising = own.misses and expected_gain(context, handle) < WORTHWHILE
        is_first = len(context.memory.stream(handle)) <= len(episodes)
        if not tasks:
            skipped.append(Cause.NO_BANK)
        elif not (failed := conflicts.uncontested(context, handle, failed)):
            skipped.append(Cause.CONFLICT)
        elif unpromising and own.rested < min(LONGEST_REST, 2**own.misses // 2):
            own.rested += 1
            skipped.append(Cause.RESTING)
        elif own.misses and not has_budget(context):
            skipped.append(Cause.BUDGET)
        elif is_first or (failed := await _without_slips(context, handle, failed)):
            found[handle] = failed
    cause = max(skipped, key=list(SKIPS).index)
    slipped = cause == Cause.NOTHING_FAILS and not all(e.passed for e in step.episodes)
    return found or Draft(None, ONLY_SLIPS if slipped else SKIPS[cause], cause=cause)


async def _without_slips(context: Context, handle: str, failed: list[Episode]) -> list[Episode]:
    """Where failures are rare, keep those that come in every run. Slips are not worth a call."""
    runner, tasks = context.runner, context.evidence(handle)
    are_rare = len(failed) <= PLENTY and context.sample(tasks).mostly_passes
    if not (are_rare and runner.noise.reruns_differ):
        return failed
    failing = [episode.task for episode in failed if episode.task in tasks]
    slips = set[str]()
    for run in range(MAX_RUNS):
        outcomes = await runner.evaluate(context.step.skill, failing, run)
        slips |= {t.identity for t, o in zip(failing, outcomes, strict=True) if o.score.hard}
        failing = [task for task in failing if task.identity not in slips]
    return [episode for episode in failed if episode.task.identity not in slips]


def _record_failures(context: Context, handle: str, failed: Sequence[Episode]) -> None:
    own, catalog = context.state.capability(handle), context.step.catalog
    new = [episode.task.identity for episode in failed]
    if any(catalog.placements[task].again for task in new):  # a correction is new evidence
        own.misses, own.refused = 0, []
    own.failing, own.undone = [*dict.fromkeys([*own.failing, *new])], False
    own.declined = [task for task in own.declined if task not in new]
    conflicts.add_suspects(own, failed, context.evidence(handle))
    if conflicts.has_ended(own, catalog):
        own.conflict, own.misses, own.refused = None, 0, []


def _fixed_since(context: Context, episode: Episode) -> bool:
    """Whether a reported failure is known to pass under the skill now in use."""
    skill = context.step.skill.digest
    return episode.skill != skill and context.runner.score(skill, episode.task) == 1


async def open_failures(context: Context) -> Failures:
    """Return the earlier failures that still fail, of the capability with most to gain."""
    step, state, runner = context.step, context.state, context.runner
    for own in state.capabilities.values():
        if conflicts.has_ended(own, step.catalog):
            own.conflict, own.misses, own.refused, own.declined = None, 0, [], []
    for (skill, identity), outcome in runner.outcomes.items():  # as a review has just found them
        if skill == step.skill.digest and not outcome.score.hard:
            task = step.catalog.task(identity)
            own = state.capability(context.handle_of(task))
            if identity not in own.failing and step.may_show(task):
                own.failing.append(identity)
    gains = {h: expected_gain(context, h) for h in context.memory.capabilities}
    for handle in sorted(gains, key=lambda handle: -gains[handle]):
        own = state.capability(handle)
        if gains[handle] < WORTHWHILE:
            break
        if not has_budget(context, _share_for_retries(context, handle)):
            continue
        waiting = set(own.failing) - set(own.declined)
        if own.misses > 1 and len(waiting) <= FEW:  # the writer has tried each of them twice
            continue
        tasks = [task for task in context.evidence(handle) if task.identity in waiting]
        tasks = varied(unquoted(tasks, step.skill))[:MAX_FAILURES]
        outcomes = await runner.evaluate(step.skill, tasks)
        ran = [Episode(t, o, step.skill.digest) for t, o in zip(tasks, outcomes, strict=True)]
        failed = conflicts.uncontested(
            context, handle, [e for e in ran if not (e.passed or e.outcome.execution.skipped)]
        )
        if failed := await _without_slips(context, handle, failed):
            conflicts.add_suspects(own, failed, context.evidence(handle))
            return {handle: failed}
    return {}


def brief(context: Context, failures: Failures, others: Sequence[str], *, new_tasks: bool) -> Brief:
    """All the failures that fit, and their nearest passing tasks for contrast.

    Examples are judged only on tasks that they do not quote. So where they race, the writer does
    not see those tasks either, or rules that were fitted to them would always win.
    """
    step, current = context.step, list(failures)
    by_task = {e.task.identity: e for episodes in failures.values() for e in episodes}
    failing = in_turn(varied(e.task for e in episodes) for episodes in failures.values())
    tasks = [task for task in context.pooled(current) if step.may_show(task)]
    rest = (task for task in tasks if task.identity not in by_task)
    ran = [task for task in rest if context.runner.last_score(task) is not None]
    of_failing, of_rest = (usable(step, some, [*by_task.values()]) for some in (failing, ran))
    examples = [*of_failing, *of_rest]
    if len(tasks) == len(context.pooled(current)) and 1 < len(of_failing) < PLENTY:
        examples.remove(of_failing[-1])  # with no bank, only a failure can show their gain
    count = min(
        round(TAUGHT * len(context.pooled(current))), len(examples), MAX_EXAMPLES * len(current)
    )

    racing = new_tasks and context.state.examples_take_turn()
    guided = not step.settings.writes_rules
    hidden = set[str]()
    if racing and step.skill.is_single and not guided and len(of_failing) >= PLENTY:
        taught = [*_taught(of_failing, step.skill), *_taught(of_rest, step.skill)]
        hidden = {task.identity for task in examples if task not in taught}

    def shown(some: Sequence[Task]) -> list[Task]:
        return [task for task in some if task.identity not in hidden]

    failed = [by_task[task.identity] for task in shown(failing)[:MAX_FAILURES]]
    known = [h for h in others if h in context.memory.capabilities][:MAX_EARLIER]
    earlier = in_turn(_taught(context.evidence(h), step.skill) for h in known if new_tasks)
    return Brief(
        [*failed, *_contrasts(context, failed, shown(tasks), hidden)],
        turned_down=[*step.turned_down, *_refused(context, current)],
        examples=shown(examples),
        example_count=count if racing or guided else 0,
        earlier=earlier[:MAX_EARLIER] if new_tasks else None,
        kept_back=hidden,
    )


def _taught(tasks: Sequence[Task], skill: Skill) -> list[Task]:
    """Return the share to teach: those that the skill quotes, then the most varied."""
    by_rote = quoted(skill, tasks)
    ordered = sorted(varied(tasks), key=lambda task: task.identity not in by_rote)
    return ordered[: math.ceil(TAUGHT * len(tasks))]


async def fix_brief(context: Context, failing: Sequence[Episode], guards: Sequence[Task]) -> Brief:
    """The cases, beside the guards that are most like them."""
    shown = [task for task in guards if context.step.may_show(task)]
    near = _nearest([episode.task for episode in failing], shown, MAX_PASSES // 2)
    await context.runner.evaluate(context.step.skill, near)
    episodes = [*map(_with_complaint, failing), *_contrasts(context, failing, near)]
    cases = [episode.task for episode in failing]
    return Brief(episodes, turned_down=context.step.turned_down, examples=cases, pinned=True)


def _with_complaint(episode: Episode) -> Episode:
    """Add what a person said of a case that has an answer. Without one, the judge tells it."""
    score, said = episode.outcome.score, episode.task.complaint
    if said and episode.task.answers:
        score = score.model_copy(update={"feedback": f"{score.feedback}\nThe owner says: {said}"})
    return replace(episode, outcome=replace(episode.outcome, score=score))


def _contrasts(
    context: Context, failed: Sequence[Episode], tasks: Sequence[Task], hidden: Collection[str] = ()
) -> list[Episode]:
    step, taken = context.step, {*hidden, *(episode.task.identity for episode in failed)}
    passed = {e.task.identity: e for e in step.episodes if e.passed}
    for task in tasks:
        if task.identity not in passed and (outcome := context.runner.last_pass(task)):
            passed[task.identity] = Episode(task, outcome, None)
    others = [episode.task for identity, episode in passed.items() if identity not in taken]
    count = min(MAX_PASSES, 4 * len(failed))
    return [passed[t.identity] for t in _nearest([e.task for e in failed], others, count)]


def _nearest(failed: Sequence[Task], tasks: Sequence[Task], count: int) -> list[Task]:
    likeness = Likeness([*failed, *tasks])
    ranked = [sorted(tasks, key=lambda t: -likeness.similarity(each, t))[:count] for each in failed]
    return list({task.identity: task for task in in_turn(ranked)}.values())[:count]


def _refused(context: Context, current: Sequence[str]) -> list[tuple[str, str]]:
    skill, changes = context.step.rollouts.journal.skill, []
    for each in dict.fromkeys(r for h in current for r in context.state.capability(h).refused):
        diff = unified_diff(skill(each.parent), skill(each.skill)).splitlines()
        lines = [x for x in diff if x[:1] in "+-" and x[:4] not in ("--- ", "+++ ")]
        changes.append((clip("\n".join(lines), CHANGE_LENGTH), each.why))
    return changes
