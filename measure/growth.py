"""How cost grows with a run's size: python measure/growth.py {status,live}

status: times the whole command `sspe status` on a made-up run with a million results. Every version
of the skill has run on every task, and fails a tenth of them, each version its own.

live: the processor time of one live run, stretch by stretch. The application serves the skill,
reports each task and steps after every 12. The agent and the writer are scripted. One task in 20
fails whatever the skill, so the learner always has something to look at.
"""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import sspe
from sspe.core.data import digest
from sspe.core.entries import Findings
from sspe.core.skill import Skill
from sspe.store.folder import Run
from sspe.store.results import ResultRow

GROUPS, FAILING, REPEATS = 20, 0.1, 5
STEP_EVERY, STRETCHES = 12, 8


async def agent(skill, task):
    return "yes" if random.Random(task.input).random() >= FAILING else "no"


def large_run(folder, tasks, versions):
    """Returns how many results it holds."""
    rows = [
        {"input": f"Question {n}", "expected": "yes", "group": f"group {n % GROUPS}"}
        | {"split": "stream"}
        for n in range(tasks)
    ]
    sspe.evolve(rows, run=folder, agent=agent, method="static", batch_size=tasks)
    chance = random.Random(0)
    with Run(folder) as run, run.locked():
        present = run.journal.database.query("SELECT task, agent, scorer FROM present")
        for version in range(1, versions):
            skill = run.seal("edit", Skill.of(f"Version {version}.\n"), Findings()).skill
            ref = digest(version)  # status opens no reply
            run.journal.results.add(
                [ResultRow(*key, skill, 0, chance.random() >= FAILING, ref) for key in present]
            )
        return run.journal.database.query("SELECT COUNT(*) FROM results")[0][0]


def time_status(given):
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.run or Path(scratch, "run")
        if not folder.exists():
            print(f"{large_run(folder, given.tasks, given.results // given.tasks):,} results")
        # An installed package has its bytecode. Here the first run writes it, and is not timed.
        env = os.environ | {"PYTHONPYCACHEPREFIX": scratch, "PYTHONDONTWRITEBYTECODE": ""}
        seconds = []
        for _ in range(1 + REPEATS):
            start = time.perf_counter()
            command = [sys.executable, "-m", "sspe", "status", "--run", folder]
            subprocess.run(command, check=True, capture_output=True, env=env)
            seconds.append(time.perf_counter() - start)
        print(f"sspe status: {median(seconds[1:]):.2f} s (the median of {REPEATS})")


async def knowing(skill, task):
    _, topic, number = task.input.split()
    return "yes" if f"Know {topic}." in skill and int(number) % 20 else "no"


async def writer(prompt):
    """Adds a line for each topic that it is shown."""
    skill = re.search(r"<current_skill>\n(.*?)</current_skill>", prompt, re.DOTALL)
    lines = dict.fromkeys(f"Know {topic}.\n" for topic in re.findall(r"About (topic\d+)", prompt))
    new = [line for line in lines if skill and line.strip() not in skill[1]]
    return f"<skill>\n{skill[1]}{''.join(new)}</skill>" if new else "<no-update>"


def live_run(folder, reports):
    """Returns the processor seconds so far, after each report."""
    chance, seconds = random.Random(0), []
    with sspe.Live(folder, skill="Answer.\n", agent=knowing, model=writer) as live:
        start = time.process_time()
        for number in range(reports):
            topic, skill = f"topic{chance.randrange(5)}", live.skill
            reply = "yes" if f"Know {topic}." in skill and number % 20 else "no"
            live.report(f"About {topic} {number}", reply, expected="yes", group=topic, skill=skill)
            if number % STEP_EVERY == STEP_EVERY - 1:
                live.step()
            seconds.append(time.process_time() - start)
        assert live.skill.count("Know") == 5
    return seconds


def time_live(given):
    with tempfile.TemporaryDirectory() as scratch:
        live_run(Path(scratch, "warm"), 240)  # imports would flatter the small run
        seconds = [0, *live_run(Path(scratch, "run"), given.reports)]
    size, tenth = given.reports // STRETCHES, given.reports // 10
    stretches = [seconds[end] - seconds[end - size] for end in range(size, len(seconds), size)]
    print(f"each {size:,} reports: {', '.join(f'{each:.1f}' for each in stretches)} s")
    print(f"the last stretch takes {stretches[-1] / stretches[1]:.2f} times the second")
    print(f"{given.reports:,} reports take {seconds[-1] / seconds[tenth]:.1f} times {tenth:,}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    status = parts.add_parser("status")
    status.add_argument("--results", type=int, default=1_000_000)
    status.add_argument("--tasks", type=int, default=10_000)
    status.add_argument("--run", type=Path, help="keep the run here, and reuse it")
    status.set_defaults(measure=time_status)
    live = parts.add_parser("live")
    live.add_argument("--reports", type=int, default=12_000)
    live.set_defaults(measure=time_live)
    given = parser.parse_args()
    given.measure(given)


if __name__ == "__main__":
    main()
