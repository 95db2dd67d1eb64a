"""Check the BFCL agent and scorer against the ground truth and the official checker.

    python measure/benchmarks_bfcl.py

A scripted model makes the calls, through the real agent. The official checker evaluates call
text, so it gets only the data set's own calls and the seeded changes below.
"""

import asyncio
import inspect
import json
import sys
import uuid
from collections import Counter

from sspe.core.data import ToolCall, seeded
from sspe.core.protocols import Assignment, Reply
from sspe.core.skill import Skill
from sspe.research.benchmarks import load_all, make_agent, make_scorer
from sspe.research.benchmarks.bfcl.backends import Backends, Scenario, official
from sspe.research.benchmarks.bfcl.scorer import ground_truth, parse_call
from sspe.runtime.retries import RetryingModel
from sspe.session.settings import Settings

WRONG = 200


class Replay:
    """Makes each turn's calls in one reply, and then ends the turn."""

    name = "replay"

    def __init__(self, turns):
        self.turns = turns

    async def complete(self, request):
        if request.messages[-1].role != "user":
            return Reply(text="Done.")
        calls = self.turns[sum(m.role == "user" for m in request.messages) - 1]
        return Reply(tool_calls=[ToolCall(name=n, arguments=json.dumps(a)) for n, a in calls])


def true_calls(task):
    """The ground truth as a model would write it: (name, named arguments), by turn."""
    objects = Backends(Scenario(**task.metadata["scenario"])).objects.values()

    def named(text):
        name, arguments, positional = parse_call(text)
        method = next(getattr(backend, name) for backend in objects if hasattr(backend, name))
        names = inspect.signature(method).parameters
        return name, dict(zip(names, positional, strict=False)) | arguments

    return [[named(text) for text in turn] for turn in ground_truth(task)]


async def our_score(task, turns):
    agent = make_agent("bfcl", Settings(), RetryingModel(Replay(turns)))
    given = Assignment(skill=Skill.of(""), input=task.input, metadata=task.shared_metadata)
    return await make_scorer("bfcl", Settings()).score(task, await agent.run(given))


def official_verdict(task, turns):
    """Success, and the share of turns before the first that fails."""
    check = official("eval_checker.multi_turn_eval.multi_turn_checker").multi_turn_checker
    scenario, truth = task.metadata["scenario"], ground_truth(task)
    entry = {
        "id": task.id,
        "initial_config": scenario["state"],
        "involved_classes": scenario["classes"],
    }
    texts = [
        [[f"{name}({', '.join(f'{k}={v!r}' for k, v in named.items())})"] for name, named in turn]
        for turn in turns
    ]
    for count in range(1, len(truth) + 1):
        # It keeps its back ends under the model's name, so each check needs a new one.
        if not check(texts[:count], truth[:count], entry, "", f"m{uuid.uuid4().hex}")["valid"]:
            return False, (count - 1) / len(truth)
    return True, 1.0


def spoiled(task, random):
    """The ground truth with one change. Some changes do no harm, which must be agreed on too."""
    turns = true_calls(task)
    number = random.choice([n for n, turn in enumerate(turns) if turn])
    turn = turns[number]
    index = random.randrange(len(turn))
    name, arguments = turn[index]
    kind = random.choice(["drop", "silence", "repeat", "reverse", "move", "rename", "argument"])
    if kind == "drop":
        del turn[index]
    elif kind == "silence":
        turn.clear()
    elif kind == "repeat":
        turn.append(turn[index])
    elif kind == "reverse":
        turn.reverse()
    elif kind == "move":
        random.choice(turns).append(turn.pop(index))
    elif kind == "rename" or not arguments:
        turn[index] = f"{name}_now", arguments
    else:
        key = random.choice(sorted(arguments))
        value = arguments[key]
        changed = value + 1 if isinstance(value, int | float) else f"{value}x"
        turn[index] = name, arguments | {key: changed}
    return turns


async def agreement(tasks, wrong):
    """Counts by (the official checker passes it, we agree), until `wrong` have failed."""
    random, counts = seeded("wrong trajectories"), Counter()
    while counts[False, True] + counts[False, False] < wrong:
        task = random.choice(tasks)
        turns = spoiled(task, random)
        score, verdict = await our_score(task, turns), official_verdict(task, turns)
        counts[verdict[0], (score.hard, score.soft) == verdict] += 1
    return counts


async def main():
    tasks = load_all("bfcl", None)
    passed = sum([(await our_score(task, true_calls(task))).hard for task in tasks])
    print(f"ground truth: {passed} of {len(tasks)} pass")
    counts = await agreement(tasks, WRONG)
    for valid, kind in ((False, "wrong trajectories"), (True, "harmless changes")):
        total = counts[valid, True] + counts[valid, False]
        print(f"{kind}: same verdict and turn prefix on {counts[valid, True]} of {total}")
    return passed < len(tasks) or bool(counts[False, False] or counts[True, False])


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
