"""How often `check` is wrong about a scripted agent: python measure/check_noise.py

It plays the rule in memory. Each task has a level of its own, drawn with the spread below, and
the level gives its odds of passing. A harmless edit changes no level. A ruinous one takes 4 from
every level of one group, which turns odds of 50% into 2%, and adds 1 to another group's.

noisy: every run is a new draw. A chaotic agent is the same here, since each round rewords the
skill. graded: the score is the odds, give or take 0.1, and never a pass. steady: a task passes if
its level is above 0, but one run in 50 goes the other way.
"""

import argparse
import asyncio
import math
import random
from itertools import product
from statistics import fmean

from sspe.core.data import Task
from sspe.core.entries import Mark, Pair
from sspe.session.check.trials import compare_groups

SPREAD, RUIN = 2.0, 4.0
SHAPES = ((1, 20), (3, 8), (5, 20), (30, 8), (3, 100))  # groups, and tasks in each
MARKS = {hard: Mark(hard=hard, soft=hard, ref="") for hard in (False, True)}


def mark(agent, level, chance):
    odds = 1 / (1 + math.exp(-level))
    if agent == "graded":
        return Mark(hard=False, soft=min(1, max(0, odds + chance.uniform(-0.1, 0.1))), ref="")
    if agent == "steady":
        odds = 0.98 if level > 0 else 0.02
    return MARKS[chance.random() < odds]


def trial(agent, shape, seed, *, ruin, level=0.0, strict=False):
    """Whether each group regressed, and the executions a task. Group 0 is the one to ruin."""
    chance, (count, size) = random.Random(f"{seed} {ruin}"), shape
    groups = {
        str(g): [Task(input=f"{g} {n}", group=str(g)) for n in range(size)] for g in range(count)
    }
    levels = {t.input: chance.gauss(level, SPREAD) for tasks in groups.values() for t in tasks}
    shifts = {"0": -RUIN, "1": 1.0} if ruin else {}

    def pair(task):
        old = levels[task.input]
        new = old + shifts.get(task.group, 0)
        return Pair(task="", parent=mark(agent, old, chance), candidate=mark(agent, new, chance))

    async def play(wanted):
        return [pair(task) for task, _ in wanted]

    found = asyncio.run(compare_groups(play, groups, strict=strict)).values()
    runs = fmean(2 * len(trial.rounds) for group in found for trial in group.trials)
    return [group.regressed for group in found], runs


def measure(agent, shape, edits, **options):
    harmless = [trial(agent, shape, seed, ruin=False, **options) for seed in range(edits)]
    ruinous = [trial(agent, shape, seed, ruin=True, **options) for seed in range(edits)]
    return {
        "false alarms": fmean(any(regressed) for regressed, _ in harmless),
        "caught": fmean(regressed[0] for regressed, _ in ruinous),
        "executions a task, harmless": fmean(runs for _, runs in harmless),
        "ruinous": fmean(runs for _, runs in ruinous),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agents", nargs="*", default=["noisy", "graded", "steady"])
    parser.add_argument("--edits", type=int, default=200, help="of each kind")
    parser.add_argument("--level", type=float, default=0.0, help="0 passes 50%%, and -1 35%%")
    parser.add_argument("--strict", action="store_true")
    given = parser.parse_args()
    for agent, shape in product(given.agents, SHAPES):
        figures = measure(agent, shape, given.edits, level=given.level, strict=given.strict)
        shown = ", ".join(f"{name} {value:.3f}" for name, value in figures.items())
        print(f"{agent}, {shape[0]} groups of {shape[1]}: {shown}", flush=True)
