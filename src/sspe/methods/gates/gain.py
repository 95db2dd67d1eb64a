"""Is the candidate better on these tasks?"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sspe.core.data import Task
from sspe.core.entries import NOTICEABLE
from sspe.core.sequential import Plan, SignTest
from sspe.methods.gates.duel import Duel, change

WAVE = 16
MOST_FAILURES = 32  # of a repeatable agent, before the search ends
GAIN = Plan(early=(0.005, 0.01, 0.015, 0.04), error=0.15, most=80)
SLIP = Plan(early=(0.004,) * 4, error=0.04, most=96, pace=0.06)
# The skill in use is known to be harmed, so it earns less deference. A repair's gain is small.
RESTORATION = Plan(early=(0.02,) * 4, error=0.3, most=96, pace=0.05, grace=48)
MOST_RUNS = 5  # of one task, on each side
FEWEST_FIXED = 2  # a lone task may have a wrong answer
FAILING = 0.999


@dataclass(frozen=True)
class Gain:
    shown: bool
    tasks: Sequence[Task]  # those that were compared


def fixed_among(duel: Duel, tasks: Sequence[Task]) -> int:
    changes = duel.changes(tasks)
    rises = [rise for rise in changes if rise >= NOTICEABLE]
    return len(rises) if sum(rises) >= NOTICEABLE * len(changes) else 0


async def exact_gain(duel: Duel, order: Sequence[Task]) -> Gain:
    """For a repeatable agent. Every change is real, and only a failure can improve."""
    queue, tasks = list(order), list[Task]()
    while len(tasks) < MOST_FAILURES and fixed_among(duel, tasks) < FEWEST_FIXED:
        [wave] = await duel.pick([queue], WAVE, most=FAILING)
        if not wave:
            break
        await duel.run(wave)
        tasks += wave
    return Gain(fixed_among(duel, tasks) >= FEWEST_FIXED, tasks)


async def sampled_gain(
    duel: Duel, order: Sequence[Task], plan: Plan, *, reruns: bool, aimed: Collection[str] = ()
) -> Gain:
    """A test in waves, which ends as soon as it is clear either way.

    `order` must not follow the luck of the parent's runs. With `reruns`, a disputed task counts
    again: at once if the edit is `aimed` at its like, and otherwise when no new task is left.
    """
    queue, tasks, test = list(order), list[Task](), SignTest(plan)
    while not test.ended:
        disputed = duel.disputed(tasks, MOST_RUNS) if reruns else []
        again = [task for task in disputed if task.identity in aimed][: WAVE // 2]
        [fresh] = await duel.pick([queue], WAVE - len(again))
        if reruns and not fresh:
            calm = (task for task in tasks if task not in disputed and duel.runs(task) == 1)
            again = [*sorted(disputed, key=duel.runs), *calm][:WAVE]
        if not again and not fresh:
            break
        test.add(map(change, await duel.run([*again, *fresh])))
        tasks += fresh
    likely = test.passes and not test.hopeless
    return Gain(likely and fixed_among(duel, tasks) >= min(FEWEST_FIXED, len(tasks)), tasks)
