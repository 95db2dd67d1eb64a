"""Table 11, the other metrics, and the paired analysis, as text."""

from collections.abc import Iterator

from sspe.research.simulator.analysis import (
    TOLERATED_GAIN_LOSS,
    difference,
    fall_in_forgetting,
    with_interference,
)
from sspe.research.simulator.policies import POLICIES
from sspe.research.simulator.study import MAIN_METRICS, OTHER_METRICS, Results, mean

Rows = list[list[str]]


def main_means(results: Results) -> dict[str, dict[str, float | None]]:
    return {policy: {m: mean(results, policy, m) for m in MAIN_METRICS} for policy in POLICIES}


def tables(results: Results, worlds: int) -> Iterator[tuple[str, list[str], Rows]]:
    """Each with its title and its header."""
    titled = {f"Means over {_size(results, worlds)}": MAIN_METRICS, "Other metrics": OTHER_METRICS}
    for title, metrics in titled.items():
        rows = [
            [policy.title, *(_cell(mean(results, name, metric)) for metric in metrics)]
            for name, policy in POLICIES.items()
        ]
        yield title, ["Method", *metrics.values()], rows
    if harmful := with_interference(results):
        title = f"SSPE against SkillGrad with interference: {_size(harmful, worlds)}"
        yield title, ["Measure", "Paired change", "95% interval", ""], _paired(harmful)


def _paired(results: Results) -> Rows:
    rows = []
    if fall := fall_in_forgetting(results):
        low, high = -fall.mean - fall.margin, -fall.mean + fall.margin
        rows.append(
            ["Forgetting, relative", f"{-fall.mean:+.2%}", f"{low:+.2%} to {high:+.2%}", ""]
        )
    for name, metric, against in (
        ("Final performance", "final", "skillgrad"),
        ("Prequential reward", "preq", "skillgrad"),
        ("Harmful updates", "harm", "skillgrad"),
        ("Immediate gain", "gain", "skillgrad"),
        ("Forgetting, against random replay", "forget", "random-replay"),
    ):
        change, margin = difference(results, metric, against)
        costly = metric == "gain" and change < -TOLERATED_GAIN_LOSS
        remark = f"over the tolerated {TOLERATED_GAIN_LOSS}" if costly else ""
        rows.append(
            [name, f"{change:+.4f}", f"{change - margin:+.4f} to {change + margin:+.4f}", remark]
        )
    return rows


def _size(results: Results, worlds: int) -> str:
    if len(results) > 1:
        return f"{len(results)} configurations, {len(results) * worlds:,} paired worlds"
    return f"one configuration, {worlds:,} paired worlds"


def _cell(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
