"""Runs with an instant agent and model, so that all their time is the host's.

    python speed_host.py eval|evolve|profile|steps|capabilities SIZE FOLDER

`speed.py` starts each in a process of its own, and reads its figures as JSON.
"""

import json
import signal
import statistics
import sys
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import psutil
from world import TOPICS, World, make_tasks, skill_reply, solve, write_tasks

import sspe
from sspe.core.events import StepFinished


def agent(skill, task):
    """A plain function, which costs the host more than an async one."""
    return solve(skill, task.input)


class Forgetful(World):
    """Keeps only the size of the largest prompt since it was last asked."""

    largest = 0

    def reply(self, messages):
        reply = super().reply(messages)
        self.largest = max(self.largest, len(self.prompts.pop()[1]))
        return reply


class Futile(Forgetful):
    """Never learns, so every step diagnoses, proposes and audits a new candidate."""

    drafts = 0

    def propose(self, prompt):
        self.drafts += 1
        return skill_reply(f"Try harder, in way {self.drafts:06}.")

    project = propose


def whole(job, size, folder):
    tasks = folder / "tasks.jsonl"
    if not tasks.exists():
        write_tasks(tasks, make_tasks(TOPICS, stream=size // 8 - 32, bank=16, held_out=16))
    options = {"run": folder / "run", "model": Forgetful(), "agent": agent}
    if job == "eval":
        sspe.evolve(make_tasks(), **options)  # so that there is a journal to write to
    began, used = time.perf_counter(), time.process_time()
    result = (sspe.evaluate if job == "eval" else sspe.evolve)(tasks, **options)
    return {
        "seconds": time.perf_counter() - began,
        "processor": time.process_time() - used,
        "executions": result.rollouts,
        "steps": getattr(result, "steps", 0),
    }


def by_layer(size, folder):
    """Shares of the loop's processor time in `evolve`, by the innermost of sspe's frames."""
    package, spent, last = Path(sspe.evolve.__code__.co_filename).parents[1], Counter(), 0.0

    def sample(_, frame):
        nonlocal last
        while frame and not frame.f_code.co_filename.startswith(str(package)):
            frame = frame.f_back
        if frame:
            layer = Path(frame.f_code.co_filename).relative_to(package).parts[0]
            spent[layer] += time.thread_time() - last
        last = time.thread_time()

    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, 0.002, 0.002)
    whole("evolve", size, folder)
    signal.setitimer(signal.ITIMER_PROF, 0)
    return {layer: seconds / spent.total() for layer, seconds in spent.most_common()}


def by_step(job, size, folder):
    """Time, prompt size and memory in the second fifth of the steps, and in the last."""
    if job == "steps":
        world, tasks = Futile(), make_tasks(TOPICS[:1], stream=8 * size, bank=16, held_out=0)
    else:
        world, tasks = Forgetful(), make_tasks([f"t{n:03}x" for n in range(size)], held_out=0)
    marks = []

    def note(event):
        if isinstance(event, StepFinished):
            marks.append((time.process_time(), world.largest, megabytes()))
            world.largest = 0

    sspe.evolve(tasks, run=folder / "run", model=world, agent=agent, on_event=note)
    fifth = size // 5
    return [
        {
            "ms": 1000 * statistics.median(b[0] - a[0] for a, b in pairwise(part)),
            "prompt": max(mark[1] for mark in part),
            "megabytes": part[-1][2],
        }
        for part in (marks[fifth : 2 * fifth], marks[-fifth:])
    ]


def megabytes():
    """Not the peak, which a process inherits from the one that started it."""
    return psutil.Process().memory_info().rss / 2**20


if __name__ == "__main__":
    job, size, folder = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
    folder.mkdir(exist_ok=True)
    if job in ("eval", "evolve"):
        print(json.dumps(whole(job, size, folder) | {"megabytes": megabytes()}))
    elif job == "profile":
        print(json.dumps(by_layer(size, folder)))
    else:
        print(json.dumps(by_step(job, size, folder)))
