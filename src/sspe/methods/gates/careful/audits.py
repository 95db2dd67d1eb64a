"""Record what a candidate did, and choose what its repair is told."""

from collections.abc import Callable, Sequence

from sspe.core.data import Bank, Task
from sspe.core.edits import edits_between, with_edits
from sspe.core.entries import Audit, Edit
from sspe.core.skill import Skill
from sspe.evidence.paired import PairedRun
from sspe.evidence.sampling import in_turn, varied
from sspe.methods.gates.careful.context import Context

MAX_SHOWN = 6  # broken tasks, in a repair


def as_audits(
    context: Context, paired: PairedRun, current: Sequence[str], others: Sequence[str] = ()
) -> list[Audit]:
    """What has run under the new skill, by capability."""
    audits, new, outcomes = [], paired.new.digest, context.runner.outcomes
    for handle in dict.fromkeys([*current, *others]):
        ran = [task for task in context.looked_at(handle) if (new, task.identity) in outcomes]
        alone = (task.identity for task in ran if task.identity not in paired.tasks)
        audit = Audit(
            bank=handle,
            version=Bank(handle, tuple(ran)).version,
            role="current" if handle in current else "historical",
            pairs=paired.pairs(ran),
            held=tuple(task for task in alone if outcomes[new, task].score.hard),
            graded=True,
        )
        audits += [audit] if audit.pairs or audit.held else []
    return audits


def fixed_in(audits: Sequence[Audit]) -> list[str]:
    """The tasks that a candidate fixed where a gain was sought."""
    return [pair.task for audit in audits if audit.role == "current" for pair in audit.fixed]


def to_show(context: Context, audits: Sequence[Audit], harmed: Sequence[str]) -> list[Audit]:
    """Half of the broken tasks, so that the others can judge the repair, and two fixed ones."""
    task = context.step.catalog.task
    pairs = {pair.task: (audit, pair) for audit in audits for pair in audit.pairs}
    broken = in_turn(varied(task(p.task) for p in a.broke) for a in audits if a.bank in harmed)
    broken.sort(key=lambda each: not each.pinned)
    fixed = [*map(task, fixed_in(audits))]
    chosen = [*broken[: min(MAX_SHOWN, max(2, len(broken) // 2))], *fixed[:2]]
    shown = (pairs[each.identity] for each in chosen)
    return [audit.model_copy(update={"pairs": (pair,), "held": ()}) for audit, pair in shown]


async def guilty_edit(context: Context, paired: PairedRun, broken: Sequence[Task]) -> list[Edit]:
    edits = edits_between(paired.old, paired.new)
    if len(edits) < 2 or not (broken and context.step.settings.writes_rules):
        return []

    def version(count: int) -> Skill:
        return with_edits(paired.old, paired.new, edits[:count])

    return [edits[await first_to_break(context, version, len(edits), broken) - 1]]


async def first_to_break(
    context: Context, version: Callable[[int], Skill], count: int, tasks: Sequence[Task]
) -> int:
    """The first of versions 1 to `count` that does worse than version 0, found by halving."""

    async def score(number: int) -> float:
        return sum(run.value for run in await context.runner.evaluate(version(number), tasks))

    good, bad = 0, count
    middle = (await score(good) + await score(bad)) / 2
    while bad - good > 1:
        half = (good + bad) // 2
        good, bad = (half, bad) if await score(half) > middle else (good, half)
    return bad
