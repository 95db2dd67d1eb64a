"""Run `make demo`, and show where its time and memory go: python measure/demo_time.py

The embedded model does one thing at a time, so each wait belongs to the record that ends it.
"""

import sqlite3
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path
from statistics import median

import psutil

ROOT = Path(__file__).parents[1]
JOURNAL = ROOT / "sspe-demo" / "journal.sqlite"
NEW = "SELECT seq, kind FROM records WHERE seq > ? AND kind IN ('check','execution','call','entry')"

if JOURNAL.exists():
    sys.exit(f"Delete {JOURNAL.parent} first: the demo would resume.")
demo = psutil.Popen(["make", "demo"], cwd=ROOT, stdin=subprocess.DEVNULL)
records, peak, position, last = [], 0, 0, time.monotonic()
while demo.poll() is None:
    time.sleep(0.2)
    with suppress(psutil.Error):
        peak = max(peak, sum(child.memory_info().rss for child in demo.children(recursive=True)))
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{JOURNAL.as_uri()}?mode=ro", uri=True)) as db,
    ):
        for seq, kind in sorted(db.execute(NEW, (position,))):
            records.append((kind, time.monotonic() - last))
            position, last = seq, time.monotonic()

sealed = max(index for index, (kind, _) in enumerate(records) if kind == "entry")
usual = median(seconds for kind, seconds in records if kind == "execution")
spent = defaultdict(list)
for index, (kind, seconds) in enumerate(records):
    if kind == "execution":
        if seconds > 3 * usual:
            spent["Reading a new skill"].append(seconds - usual)
            seconds = usual
        spent["Stream tasks and audits" if index < sealed else "Held-out tasks"].append(seconds)
    elif kind == "call":
        spent["The writer's choices"].append(seconds)
    elif kind == "check":
        spent["Downloading, converting and loading the model"].append(seconds)
    else:
        spent["The host's own work" if index else "Installing"].append(seconds)
for name, waits in spent.items():
    print(f"| {name} | {len(waits)} | {sum(waits):.0f} s |")
print(
    f"In all {sum(seconds for _, seconds in records):.0f} s, and {peak / 1e9:.1f} GB at the peak."
)
sys.exit(demo.returncode)
