"""Time a run on the embedded model: python measure/embedded_speed.py TASKS.jsonl

It uses only the public surface, so PYTHONPATH may point to the source of another release.
"""

import sys
import tempfile
import time

import psutil

import sspe

loaded, peak = None, 0


def watch(event):
    global loaded, peak
    if isinstance(event, sspe.Spent):
        # The first reply shows that the model has loaded.
        loaded = loaded or (time.perf_counter(), event.rollouts)
        ours = psutil.Process()
        peak = max(peak, sum(p.memory_info().rss for p in (ours, *ours.children())))
    elif isinstance(event, sspe.StepFinished):
        print(event.text, flush=True)


with tempfile.TemporaryDirectory() as folder:
    began = time.perf_counter()
    result = sspe.evolve(sys.argv[1], run=folder, on_event=watch)
    ended = time.perf_counter()
rate = 60 * (result.rollouts - loaded[1]) / (ended - loaded[0])
print(f"{result.rollouts} executions, {rate:.1f} a minute, in {ended - began:.0f} s in all.")
print(f"{peak / 1e9:.1f} GB at the peak. Held out: {result.held_out}")
