"""How well a --discover run filed tasks that do have groups: python measure/filing.py RUN

Each group is matched with one capability, in the way that fits best. An unfiled task is wrong.
"""

import sys
from collections import Counter
from itertools import permutations
from pathlib import Path

from sspe.store.folder import Run

with Run(Path(sys.argv[1])) as run:
    catalog, filed = run.catalog, {}
    for entry in run.journal.entries():
        filed = {task: entry.findings.merged.get(handle, handle) for task, handle in filed.items()}
        filed |= entry.findings.filed
    for handle, capability in run.journal.snapshot().state["capabilities"].items():
        filed |= dict.fromkeys(capability.get("bank", []), handle)
    tasks = catalog.with_role("stream") + catalog.with_role("bank")

counts = Counter((task.group, filed.get(task.identity)) for task in tasks)
groups, handles = sorted({task.group for task in tasks}), sorted(set(filed.values()))
matchings = permutations([*handles, *[""] * (len(groups) - len(handles))], len(groups))
right = max(sum(counts[pair] for pair in zip(groups, each, strict=True)) for each in matchings)
print(f"{right} of {len(tasks)} tasks are with their own group, in {len(handles)} capabilities.")
