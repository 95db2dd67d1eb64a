"""GEPA's side of `speed.py gepa`. It runs in an environment of its own.

python speed_gepa.py eval|evolve TASKS EXECUTIONS CONCURRENCY
"""

import json
import sys
from pathlib import Path

import gepa
from gepa.adapters.default_adapter.default_adapter import DefaultAdapter
from gepa.strategies.proposal_sampling import SameParentSampling

MODEL, BATCH, SEED = "openai/scripted", 8, {"skill": "Do the task."}

job, path, executions, concurrency = *sys.argv[1:3], *map(int, sys.argv[3:])
rows = [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]
tasks = [row | {"answer": row["expected"], "additional_context": {}} for row in rows]
adapter = DefaultAdapter(MODEL, max_litellm_workers=concurrency)
if job == "eval":
    adapter.evaluate(tasks, SEED)
else:
    gepa.optimize(
        SEED,
        trainset=[task for task in tasks if task["split"] == "stream"],
        valset=[task for task in tasks if task["split"] == "bank"],
        adapter=adapter,
        reflection_lm=MODEL,
        reflection_minibatch_size=BATCH,
        sampling_strategy=SameParentSampling(concurrency // BATCH),
        max_metric_calls=executions,
    )
