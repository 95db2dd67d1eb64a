"""Both gates under 10% noise: python measure/gate_noise.py [TRIALS [SEEDS]]"""

import sys
import tempfile
from pathlib import Path
from statistics import mean

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from noise import gate_trial, rare_faults

trials = int(sys.argv[1]) if sys.argv[1:] else 1000
seeds = int(sys.argv[2]) if sys.argv[2:] else 20
for gate in ("careful", "paper"):
    for gains, losses in ((0, 0), (3, 0), (3, 3)):
        admitted, executions = zip(
            *(gate_trial(gate, gains, losses, s) for s in range(trials)), strict=True
        )
        print(
            f"{gate}: gains {gains}, loses {losses}: "
            f"admits {mean(admitted):.1%}, {mean(executions):.0f} executions"
        )
    with tempfile.TemporaryDirectory() as folder:
        runs = [rare_faults(Path(folder, str(seed)), seed, gate) for seed in range(seeds)]
    mended, sixth = zip(*runs, strict=True)
    print(
        f"{gate}: mends {mean(mended):.2f} of five rare faults, "
        f"and a later one in {sum(sixth)} of {seeds} runs"
    )
