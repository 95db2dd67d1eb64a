"""Wall time to a true accuracy of 85%, with a 250 ms agent at concurrency 32.

python measure/time_to_learn.py WORLDS.py [SEEDS]

WORLDS.py is the script of scripted worlds that docs/gate.md describes. This uses `steady`.
"""

import asyncio
import random
import runpy
import sys
import tempfile
import time
from dataclasses import replace
from statistics import fmean

import sspe

worlds = runpy.run_path(sys.argv[1])


def seconds_to_learn(world):
    chance, began, reached = random.Random(0), time.monotonic(), []

    async def agent(skill, task):
        await asyncio.sleep(0.25)
        return str(world.score(skill, task.input.split()[-1], chance))

    def watch(event):
        committed = isinstance(event, sspe.StepFinished) and event.committed
        if committed and fmean(world.truth(event.skill)) >= 0.85:
            reached.append(time.monotonic() - began)

    with tempfile.TemporaryDirectory() as folder:
        result = sspe.evolve(
            world.rows(),
            run=folder,
            skill="Handle each item.\n",
            agent=agent,
            scorer=lambda task, output: float(output),
            concurrency=32,
            on_event=watch,
            **worlds["Writer"](world).options,
        )
    when = f"{reached[0]:.0f} s" if reached else "never"
    return f"85%: {when}; the run: {time.monotonic() - began:.0f} s, {result.rollouts} executions"


for seed in range(int(sys.argv[2]) if sys.argv[2:] else 3):
    print(seed, seconds_to_learn(replace(worlds["WORLDS"]["steady"], seed=seed)), flush=True)
