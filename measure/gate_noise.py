"""The careful gate's error rates where results are partly luck.

python measure/gate_noise.py [TRIALS [SEEDS]]
"""

import sys
import tempfile
from pathlib import Path
from statistics import mean

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from noise import gain_trial, harm_trial, rare_faults

trials = int(sys.argv[1]) if sys.argv[1:] else 1000
seeds = int(sys.argv[2]) if sys.argv[2:] else 20
for trial, shifts in ((gain_trial, (0, 0.66, 1.33)), (harm_trial, (0, -1.5, -4))):
    for shift in shifts:
        for size in (16, 72):
            for kind in ("noisy", "chaotic"):
                runs = [trial(seed, shift, size, kind == "noisy") for seed in range(trials)]
                found, executions = map(mean, zip(*runs, strict=True))
                print(
                    f"{trial.__name__} {shift=} {size=} {kind}: {found:.1%}, {executions:.0f} runs"
                )
with tempfile.TemporaryDirectory() as folder:
    mended, sixth = zip(*(rare_faults(Path(folder, str(s)), s) for s in range(seeds)), strict=True)
print(
    f"Mends {mean(mended):.2f} of five rare faults, and a later one in {sum(sixth)} of {seeds} runs"
)
