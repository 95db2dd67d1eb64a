"""Do estimates bracket what runs spend? python measure/estimates.py [AGENT...] [--runs N]

Each run is a scripted world of a random shape. A task has a level, which gives its odds of
passing. The writer adds a numbered hint for the group that failed. Some hints raise that group's
levels, and some sink another group's until a repair withdraws them. In a third of the worlds no
hint helps.

repeatable: passes above level 0. noisy: draws on every run. chaotic: draws once for each wording.
graded: scores its odds.
"""

import argparse
import itertools
import json
import math
import random
import re
import tempfile
from functools import cache
from statistics import NormalDist, median

import sspe
from sspe.core.data import seeded

AGENTS = ("repeatable", "noisy", "chaotic", "graded")


class World:
    def __init__(self, agent, seed, most_tasks):
        self.kind, self.seed, self.chance = agent, seed, seeded(agent, seed)
        self.groups = self.chance.choice([1, 2, 3, 5, 8, 12])
        self.size = self.chance.randint(20, max(20, min(200, most_tasks // self.groups)))
        self.helpful = self.chance.choice([0, 0.5, 0.8])
        self.harmful = self.chance.uniform(0, 0.4) * bool(self.helpful)
        self.numbers = itertools.count()
        self.shift = cache(self._shift)

    def draw(self, *key):
        return random.Random(repr((self.seed, key))).random()

    def tasks(self):
        return [
            {"input": f"Solve area{group} c{group}n{number}", "expected": "1", "group": str(group)}
            for group in range(self.groups)
            for number in range(self.size)
        ]

    def harms(self, skill, group):
        return [
            hint
            for hint, own in re.findall(r"Hint (\d+) on area(\d+)", skill)
            if self.draw("harm", hint) < self.harmful
            and own != group == str(int(self.draw("whom", hint) * self.groups))
            and f"Withdraw {hint}." not in skill
        ]

    def _shift(self, skill, group):
        hints = re.findall(rf"Hint (\d+) on area{group}\b", skill)
        helped = sum(self.draw("help", hint) < self.helpful for hint in hints)
        return min(4, 1.4 * helped) - 3 * len(self.harms(skill, group))

    async def agent(self, skill, task):
        level = NormalDist(-0.7, 1.8).inv_cdf(self.draw(task.input))
        level += self.shift(str(skill), re.search(r"area(\d+)", task.input)[1])
        odds = 1 / (1 + math.exp(-level))
        if self.kind == "graded":
            return str(round(0.9 * odds, 3))
        luck = self.draw(str(skill), task.input) if self.kind == "chaotic" else self.chance.random()
        return str(float(odds > (0.5 if self.kind == "repeatable" else luck)))

    async def model(self, prompt):
        def area(result):
            return re.findall(rf'result="{result}".*?Solve area(\d+)', prompt, re.DOTALL)

        def skill(tag):
            return re.search(rf"<{tag}>\n(.*?)\n?</{tag}>", prompt, re.DOTALL)[1]

        if prompt.startswith("Propose") and area("failed"):
            hint = f"Hint {next(self.numbers)} on area{area('failed')[0]}."
            return f"<skill>\n{skill('current_skill')}\n{hint}\n</skill>"
        if prompt.startswith("Repair"):
            text, mends = skill("revised_skill"), self.chance.random() < 0.7
            guilty = {hint for group in area("broke") for hint in self.harms(text, group) if mends}
            lines = [f"Withdraw {hint}." for hint in sorted(guilty)]
            return "\n".join(["<skill>", text, *lines, f"Note {next(self.numbers)}.", "</skill>"])
        if prompt.startswith(("Propose", "Shorten")):
            return "<no-update>Nothing to add.</no-update>"
        return json.dumps({"batch": {"tasks": "Any."}, "overall": {"tasks": "Any."}, "ratings": []})


def play(world):
    """The estimate's two ends, and what the run spent."""
    options = {"skill": "Solve each case.\n", "agent": world.agent, "model": world.model}
    with tempfile.TemporaryDirectory() as folder:
        options |= {"run": folder, "scorer": lambda task, output: float(output)}
        estimate = sspe.estimate(world.tasks(), **options)
        spent = sspe.evolve(world.tasks(), **options).rollouts
    return estimate.rollouts, estimate.rollouts_high, spent


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agents", nargs="*", default=AGENTS)
    parser.add_argument("--runs", type=int, default=25, help="for each agent")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--most-tasks", type=int, default=600)
    given, results = parser.parse_args(), []
    for agent, seed in itertools.product(given.agents, range(given.runs)):
        world = World(agent, given.first_seed + seed, given.most_tasks)
        low, high, spent = play(world)
        results.append((low, high, spent))
        shape = f"{world.groups} x {world.size}, {world.helpful:.0%} helpful"
        print(f"{agent}, {shape}: {low} to {high}, spent {spent}", flush=True)
    inside = sum(low <= spent <= high for low, high, spent in results)
    width = median(high / low for low, high, _ in results)
    print(f"{inside} of {len(results)} inside; the high end is {width:.1f} times the low (median)")
