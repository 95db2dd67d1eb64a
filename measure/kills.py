"""Kill `sspe evolve` at seeded moments, resume it, and compare with an unbroken run.

python measure/kills.py [--kills 50] [--seed 0]
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from loopback import Server
from world import World, make_tasks, write_tasks

import sspe
from sspe.store.folder import Run

CONCURRENCY = 4


def history(folder):
    with Run(folder) as run:
        untimed = {"attempts": {"__all__": {"cost": {"before": {"seconds"}, "after": {"seconds"}}}}}
        steps = [(e.skill, e.findings.model_dump(exclude=untimed)) for e in run.journal.entries()]
    return (folder / "SKILL.md").read_text(encoding="utf-8"), steps


def paid(server):
    """The requests since the last look, less each command's first check."""
    requests, server.requests = server.requests, []
    return Counter(json.dumps(r) for r in requests if "Reply with the word OK" not in str(r))


def kill(server, tasks, folder, after_requests, delay):
    """Whether the run was still going, `delay` seconds after that many requests."""
    command = [sys.executable, "-m", "sspe", "evolve", tasks, "--run", folder, *server.flags]
    command += ["--concurrency", str(CONCURRENCY)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (
            folder.exists() and len(server.requests) >= after_requests
        ):
            time.sleep(0.0005)
        time.sleep(delay)
        process.kill()
    return process.returncode < 0


def main(kills, seed):
    chance = random.Random(seed)
    server = Server(World(harms=lambda known: known[0]))
    with tempfile.TemporaryDirectory() as scratch, closing(server):
        root = Path(scratch)
        tasks = write_tasks(root / "tasks.jsonl", make_tasks())
        sspe.evolve(tasks, run=root / "unbroken", **server.options)
        needed, unbroken = paid(server), history(root / "unbroken")
        good, most = 0, 0
        for number in range(kills):
            folder = root / str(number)
            # Below zero, the kill lands while the folder and the journal are being made.
            moment = chance.randrange(-needed.total() // 10, needed.total())
            killed = kill(server, tasks, folder, moment, chance.uniform(0, 0.01))
            sspe.evolve(tasks, run=folder, **server.options)
            repeated = (paid(server) - needed).total()
            same = history(folder) == unbroken
            most = max(most, repeated)
            if killed and same and repeated <= CONCURRENCY:
                good += 1
            else:
                print(f"Kill {number} at request {moment}: {killed=}, {same=}, {repeated=}")
    print(
        f"| Kills that resume to the same skill and verdicts | {good} of {kills}; at most {most} "
        f"calls repeated at concurrency {CONCURRENCY} | all; only calls in flight |"
    )
    return good == kills


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    sys.exit(0 if main(**vars(parser.parse_args())) else 1)
