"""The careful gate's error rates where results are partly luck.

python measure/gate_noise.py [TRIALS [SEEDS]]
"""

import sys
import tempfile
from itertools import product
from pathlib import Path
from statistics import mean

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from noise import gain_trial, harm_trial, rare_faults, small_gain_trial, small_harm_trial

trials = int(sys.argv[1]) if sys.argv[1:] else 400
seeds = int(sys.argv[2]) if sys.argv[2:] else 10


def show(trial, shift, size, kind, **options):
    runs = [trial(seed, shift, size, **options) for seed in range(trials)]
    found, executions = map(mean, zip(*runs, strict=True))
    print(f"{trial.__name__} {shift=} {size=} {kind}: {found:.1%}, {executions:.0f} runs")


for trial, shifts in ((gain_trial, (0, 0.66, 1.33)), (harm_trial, (0, -1.5, -4))):
    for shift, size, kind in product(shifts, (16, 72), ("noisy", "chaotic")):
        show(trial, shift, size, kind, reruns=kind == "noisy")
for trial, shifts in ((small_gain_trial, (0, 1.75)), (small_harm_trial, (0, -0.9))):
    for shift, size in product(shifts, (12, 40)):
        show(trial, shift, size, "small model")
with tempfile.TemporaryDirectory() as folder:
    mended, sixth = zip(*(rare_faults(Path(folder, str(s)), s) for s in range(seeds)), strict=True)
print(
    f"Mends {mean(mended):.2f} of five rare faults, and a later one in {sum(sixth)} of {seeds} runs"
)
