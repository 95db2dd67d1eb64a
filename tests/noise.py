"""Scripted agents that flip a share of their results, for the gates' tests and measurements."""

import re
from collections import Counter

from world import World, answer_to, between, skill_reply

import sspe
from sspe.core.data import Execution, seeded

FAULTS = ["amber", "birch", "cedar", "delta", "ember", "fjord"]


class Flipping:
    """Right when `solves(skill, text)` says so, except for a seeded share of its runs."""

    fingerprint = "flipping"

    def __init__(self, solves, seed, noise=0.1):
        self.solves, self.seed, self.noise, self.runs = solves, seed, noise, Counter()

    async def run(self, assignment):
        key = assignment.skill.body, assignment.input
        self.runs[key] += 1
        flipped = seeded(self.seed, key, self.runs[key]).random() < self.noise
        return Execution(output=answer_to(key[1]) if self.solves(*key) != flipped else "wrong")


class Mender(World):
    """Teaches each rare topic that failed in the batch that it is shown."""

    def propose(self, prompt):
        failed = set(re.findall(r'result="failed">\n<input>Handle (\w+)', prompt)) & set(FAULTS)
        parent = between("current_skill", prompt)
        new = [f"Know {topic}." for topic in sorted(failed) if f"Know {topic}." not in parent]
        return skill_reply("\n".join([parent, *(new or [f"Take care ({len(prompt)})."])]))

    def project(self, prompt):
        return "<no-update>no idea</no-update>"


def rare_faults(folder, seed, gate="careful"):
    """How many of five rare faults a run mends, and whether it then mends a sixth reported later.

    Of 150 tasks, each fault has six, so the agent starts 80% right.
    """

    def tasks(topics, start):
        seeded(seed, start).shuffle(topics)
        texts = [f"Handle {topic} item n{seed}x{start + n}" for n, topic in enumerate(topics)]
        return [{"input": text, "expected": answer_to(text), "group": "all"} for text in texts]

    def solves(skill, text):
        return text.split()[1] == "plain" or f"Know {text.split()[1]}." in skill

    agent = Flipping(solves, seed)
    options = {"model": Mender(), "agent": agent, "gate": gate}
    first = sspe.evolve(tasks(FAULTS[:5] * 6 + ["plain"] * 120, 0), run=folder, **options)
    with sspe.Live(folder, **options) as live:
        for task in tasks(FAULTS[5:] * 6 + ["plain"] * 18, 150):
            right = solves(live.skill, task["input"])
            live.report(**task, output=task["expected"] if right else "wrong", score=right)
            live.step()
        live.step(flush=True)
        return sum(f"Know {topic}." in first.skill for topic in FAULTS), "Know fjord." in live.skill
