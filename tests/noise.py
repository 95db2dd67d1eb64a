"""Scripted agents that flip a share of their results, for the gates' tests and measurements."""

import asyncio
import re
from collections import Counter

from world import World, answer_to, between, skill_reply

import sspe
from sspe.core import rules
from sspe.core.data import Bank, Execution, Task, seeded
from sspe.core.entries import Risk
from sspe.core.events import ignore
from sspe.core.skill import Skill
from sspe.methods.gates import CarefulGate, Check, PaperGate
from sspe.session.engine import Engine
from sspe.session.settings import Settings
from sspe.store.journal import Journal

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


def gate_trial(gate, gains, losses, seed):
    """Whether the gate admits a candidate, and its executions beyond the parent's first runs.

    There are a current bank and seven old ones, each of eight tasks with half solved.
    """
    rng = seeded(seed, "trial")
    harmed = rng.randrange(1, 8)

    def solves(skill, text):
        bank, number = map(int, text.split()[:2])
        change = (gains if bank == 0 else -losses if bank == harmed else 0) * (skill == "candidate")
        return number < 4 + change

    inputs = [[f"{bank} {number} x" for number in range(8)] for bank in range(8)]
    banks = [
        Bank(str(b), tuple(Task(input=i, expected=answer_to(i)) for i in inputs[b]))
        for b in range(8)
    ]
    # The risk review finds the harmed bank four times in five.
    flagged = harmed if rng.random() < 0.8 else rng.choice([b for b in range(1, 8) if b != harmed])
    risks = [Risk(capability=str(b), level="high" if b == flagged else "low") for b in range(1, 8)]
    routed = rules.route(risks, rng) if gate == "paper" else rules.route_widely(risks, 16)
    suite = [Check("current", banks[0]), *(Check("historical", banks[int(b)]) for b in routed)]

    async def trial():
        engine, journal = Engine(Settings(agent=Flipping(solves, seed)), ignore), Journal()
        async with engine.running(journal):
            rollouts, parent = engine.rollouts, Skill.of("parent")
            await rollouts.evaluate(parent, [task for check in suite for task in check.bank.tasks])
            stored = engine.budget.spend.rollouts
            judge = PaperGate(rollouts) if gate == "paper" else CarefulGate(rollouts, {})
            audits = await judge.audit(parent, Skill.of("candidate"), suite)
        journal.close()
        return rules.strict_gain(audits).admitted, engine.budget.spend.rollouts - stored

    return asyncio.run(trial())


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
