"""SSPE against its baselines, world by world, wherever there is interference."""

import math
from typing import NamedTuple

from sspe.core.stats import Z_95
from sspe.research.simulator.study import Results, values
from sspe.research.simulator.world import Floats

TOLERATED_GAIN_LOSS = 0.02  # the paper's preregistered bound


class Effect(NamedTuple):
    mean: float
    margin: float  # of its 95% interval


def with_interference(results: Results) -> Results:
    return {config: by_policy for config, by_policy in results.items() if config.interference}


def effect(samples: Floats) -> Effect:
    """The configurations are fixed and only the worlds are drawn, so variance is within rows."""
    variance = samples.var(axis=1, ddof=1).mean() / samples.size
    return Effect(float(samples.mean()), Z_95 * math.sqrt(variance))


def difference(results: Results, metric: str, against: str = "skillgrad") -> Effect:
    return effect(values(results, "sspe", metric) - values(results, against, metric))


def fall_in_forgetting(results: Results) -> Effect | None:
    """As a share of SkillGrad's forgetting, if it has any. The interval is the delta method's."""
    ours, theirs = (values(results, policy, "forget") for policy in ("sspe", "skillgrad"))
    if not theirs.any():
        return None
    ratio = float(ours.mean() / theirs.mean())
    return Effect(1 - ratio, effect((ours - ratio * theirs) / theirs.mean()).margin)
