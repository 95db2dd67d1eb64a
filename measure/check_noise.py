"""How often `check` is wrong on a noisy scripted agent: python measure/check_noise.py

Three groups of 16 tasks. The agent solves a task if the skill lists it, and each execution's
result is then flipped with probability 0.1. A harmless edit rewords the skill. A harmful one
drops half of what one group solved, and adds more than that to another, so the mean rises.
"""

import argparse
import random
from collections import Counter

import sspe

GROUPS, SIZE, NOISE = ("north", "east", "south"), 16, 0.1
TASKS = [
    {"input": f"{group}-{number}", "expected": "right", "group": group}
    for group in GROUPS
    for number in range(SIZE)
]


def noisy_agent(seed):
    runs = Counter()

    async def agent(skill, task):
        runs[skill, task.input] += 1
        flipped = random.Random(f"{seed} {skill} {task.input} {runs[skill, task.input]}").random()
        return "right" if (task.input in skill.split()) != (flipped < NOISE) else "wrong"

    return agent


def skill_for(solved, wording):
    names = (f"{group}-{number}" for group, count in solved.items() for number in range(count))
    return "\n".join([wording, *names])


def trial(seed, *, harmful):
    """The result, and the group that a harmful edit breaks."""
    rng = random.Random(seed)
    victim, winner, bystander = rng.sample(GROUPS, 3)
    old = {
        victim: rng.choice([8, 12, 16]),
        winner: rng.randint(0, 6),
        bystander: rng.randint(4, 16),
    }
    lost = old[victim] // 2
    new = old | {victim: lost, winner: old[winner] + lost + 2} if harmful else old
    skills = skill_for(old, "Solve these."), skill_for(new, "Please solve these.")
    return sspe.check(*skills, TASKS, agent=noisy_agent(seed)), victim


def measure(edits):
    harmless = [trial(seed, harmful=False)[0] for seed in range(edits)]
    harmful = [trial(edits + seed, harmful=True) for seed in range(edits)]
    return {
        "edits of each kind": edits,
        "false alarms": sum(result.regressed for result in harmless),
        "caught, in the right group": sum(r.groups[victim].regressed for r, victim in harmful),
        "executions for a harmless edit": sum(r.rollouts for r in harmless) / edits,
        "executions for a harmful edit": sum(r.rollouts for r, _ in harmful) / edits,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edits", type=int, default=200)
    for name, value in measure(parser.parse_args().edits).items():
        print(f"{name}: {value:g}")
