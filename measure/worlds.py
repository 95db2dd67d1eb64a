"""Scripted worlds in which every skill's true accuracy is known. They measure gates, not models.

    python measure/worlds.py [NAME...] [--seeds N] [--first-seed N] [--gate GATE]

A task passes according to a level: its group's, plus its own ease. Each line "Rule N for GROUP."
raises that group's level or does nothing, and may lower others. The writer adds one rule for a
batch's failures. Shown a broken task, it either limits the guilty rule, which undoes its harm, or
excepts just the tasks that it saw. Its risk review knows nothing. Truth is measured on tasks that
no run has seen.
"""

import argparse
import hashlib
import json
import math
import random
import re
import statistics
import tempfile
import threading
from dataclasses import dataclass, replace
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

import sspe

UNSEEN = 200  # tasks a group on which truth is measured
STEP, CEILING, WIPE = 1.25, 3.75, 4.0  # in levels: a useful rule, all that rules can add, a wipe


@dataclass(frozen=True)
class World:
    groups: int = 5
    tasks: int = 100  # a group
    # steady: a level above 0 passes. noisy: a level gives odds, drawn on every run.
    # chaotic: drawn once for each wording of the skill, as at temperature 0.
    # graded: the score is the odds, and is never a pass.
    agent: str = "steady"
    useful: float = 0.6  # share of rules that help their group
    wipes: float = 0.3  # share of rules that ruin one other group
    erosion: float = 0.0  # levels that every rule takes from each other group
    mends: float = 0.6  # share of repairs that remove the cause
    seed: int = 0

    def draw(self, *key: object) -> float:
        digest = hashlib.blake2b(repr((self.seed, key)).encode(), digest_size=6).digest()
        return (int.from_bytes(digest) + 0.5) / 2**48

    @property
    def names(self) -> list[str]:
        return [f"kind{number:02}" for number in range(self.groups)]

    def rows(self) -> list[dict]:
        return [
            {"input": f"Handle {group} item {group}x{i}", "expected": "yes", "group": group}
            for group in self.names
            for i in range(self.tasks)
        ]

    @cache  # noqa: B019
    def harm(self, rule: str, target: str, group: str) -> float:
        others = [name for name in self.names if name < target] or self.names[1:]
        victim = others[int(self.draw("victim", rule) * len(others))]
        wiped = self.draw("wipe", rule) < self.wipes and group == victim
        return 0.0 if group == target else self.erosion + WIPE * wiped

    @cache  # noqa: B019
    def reading(self, skill: str, group: str) -> tuple[float, dict[str, float], frozenset]:
        """The group's gain, the harm that each rule still does to it, and the excepted items."""
        rules = dict(re.findall(r"Rule (\d+) for (kind\d+)\.", skill))
        limited = set(re.findall(r"Limit rule (\d+)\.", skill))
        useful = sum(g == group and self.draw("use", n) < self.useful for n, g in rules.items())
        harms = {n: self.harm(n, g, group) for n, g in rules.items() if n not in limited}
        excepted = frozenset(re.findall(r"Except (\w+) from rule (\d+)\.", skill))
        return min(CEILING, STEP * useful), {n: h for n, h in harms.items() if h}, excepted

    @cache  # noqa: B019
    def ease(self, item: str) -> float:
        return statistics.NormalDist(-1.0, 2.0).inv_cdf(self.draw("ease", item))

    def odds(self, skill: str, item: str) -> float:
        gain, harms, excepted = self.reading(skill, item.split("x")[0])
        level = (
            self.ease(item) + gain - sum(h for n, h in harms.items() if (item, n) not in excepted)
        )
        return float(level > 0) if self.agent == "steady" else 1 / (1 + math.exp(-level))

    def score(self, skill: str, item: str, chance: random.Random) -> float:
        odds = self.odds(skill, item)
        if self.agent == "graded":
            return round(0.95 * odds, 3)
        luck = self.draw(skill, item) if self.agent == "chaotic" else chance.random()
        return float(luck < odds)

    def truth(self, skill: str) -> list[float]:
        return [
            statistics.fmean(self.odds(skill, f"{group}xnew{i}") for i in range(UNSEEN))
            for group in self.names
        ]

    def repaired(self, skill: str, items: list[str], attempt: int) -> str:
        guilt = {item: self.reading(skill, item.split("x")[0])[1] for item in items}
        guilty = {item: max(h, key=lambda n: (h[n], int(n))) for item, h in guilt.items() if h}
        if self.draw("mend", attempt) < self.mends:
            lines = [f"Limit rule {n}." for n in dict.fromkeys(guilty.values())]
        else:
            lines = [f"Except {item} from rule {n}." for item, n in guilty.items()]
        return "\n".join([skill, *(lines or [f"Take care ({attempt})."])])

    def outcome(self, skills: list[str]) -> dict[str, float]:
        """`skills`: the first, and each that was committed."""
        truths = [self.truth(skill) for skill in skills]
        lost = [max(column) - column[-1] for column in zip(*truths, strict=True)]
        means = list(map(statistics.fmean, truths))
        return {
            "accuracy": 100 * means[-1],
            "forgetting": 100 * statistics.fmean(lost),
            "worst": 100 * max(lost),
            "commits": len(skills) - 1,
            "useless": sum(after <= before for before, after in pairwise(means)),
        }


WORLDS = {
    "steady": World(),
    "noisy": World(agent="noisy"),
    "chaotic": World(agent="chaotic"),
    "graded": World(agent="graded"),
    "idle-noisy": World(agent="noisy", useful=0, wipes=0),
    "idle-chaotic": World(agent="chaotic", useful=0, wipes=0),
    "erosion": World(wipes=0, erosion=0.2, mends=0.3),
    "erosion-noisy": World(agent="noisy", wipes=0, erosion=0.2, mends=0.3),
    "small": World(agent="noisy", groups=3, tasks=30),
    "few": World(groups=3, tasks=30),
    "many": World(groups=30, tasks=30),
    "large": World(groups=4, tasks=500),
}


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"content": self.server.answer(request["messages"][0]["content"])}
        data = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


class Writer(ThreadingHTTPServer):
    """The evolution model, on loopback. It tells operators apart by a prompt's first word."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self, world: World) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.world, self.rules, self.repairs = world, 0, 0
        self.options = {"model": "scripted", "base_url": f"http://127.0.0.1:{self.server_port}/v1"}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, prompt: str) -> str:
        def items(result: str) -> list[str]:
            return re.findall(rf'result="{result}".*?item (kind\d+x\d+)', prompt, re.DOTALL)

        def skill(tag: str) -> str:
            found = re.search(rf"<{tag}\b[^>]*>\n(.*?)\n?</{tag}>", prompt, re.DOTALL)
            return found[1] if found else ""

        operator = prompt.split()[0]
        if operator == "Propose" and (failed := items("failed")):
            self.rules += 1
            rule = f"Rule {self.rules} for {failed[0].split('x')[0]}."
            return f"<skill>\n{skill('current_skill')}\n{rule}\n</skill>"
        if operator == "Repair":
            self.repairs += 1
            latest = skill("revised_skill") or skill("current_skill")
            return f"<skill>\n{self.world.repaired(latest, items('broke'), self.repairs)}\n</skill>"
        if operator in ("Propose", "Shorten"):
            return "<no-update>Nothing to change.</no-update>"
        handles = re.findall(r'<capsule handle="(\w+)"', prompt)
        notes = {"tasks": "Items."}
        ratings = [{"capability": handle, "risk": "low"} for handle in handles]
        return json.dumps({"batch": notes, "overall": notes, "ratings": ratings})


def run(world: World, **options: object) -> dict[str, float]:
    chance, skills = random.Random(world.seed), ["Handle each item.\n"]

    async def agent(skill, task):
        return f"scored {world.score(str(skill), task.input.split()[-1], chance)}"

    def scorer(task, output):
        return float(output.split()[1])

    def watch(event):
        if isinstance(event, sspe.StepFinished) and event.skill != skills[-1]:
            skills.append(event.skill)

    with tempfile.TemporaryDirectory() as folder:
        result = sspe.evolve(
            world.rows(), run=folder, skill=skills[0], agent=agent, scorer=scorer,
            on_event=watch, max_skill_tokens=50_000, **Writer(world).options, **options,
        )  # fmt: skip
    return world.outcome(skills) | {"executions": result.rollouts, "calls": result.model_calls}


def average(world: World, seeds: range, play=run, **options: object) -> dict[str, float]:
    runs = [play(replace(world, seed=seed), **options) for seed in seeds]
    return {name: round(statistics.fmean(r[name] for r in runs), 1) for name in runs[0]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORLDS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--gate")
    given = parser.parse_args()
    for name in given.names:
        seeds = range(given.first_seed, given.first_seed + given.seeds)
        print(f"{name:14}", average(WORLDS[name], seeds, gate=given.gate), flush=True)
