"""Intervals and bounds on the change between two skills."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist, fmean

from sspe.core.data import Record
from sspe.core.entries import Pair
from sspe.core.text import counted

Z_95 = 1.959964


class ChangeSummary(Record):
    """Two skills on the same tasks. `low` and `high` bound the change in passes at 95%."""

    tasks: int
    before: float
    after: float
    repairs: int
    regressions: int
    low: float
    high: float
    p_value: float
    could_be_chance: bool
    # Scores as numbers, for scorers that give more than a pass or a failure.
    score_before: float | None = None
    score_after: float | None = None
    score_low: float | None = None  # these two bound the change in the mean score at 95%
    score_high: float | None = None

    @property
    def is_graded(self) -> bool:
        """Whether the scores say something that the passes do not."""
        sides = (self.before, self.score_before), (self.after, self.score_after)
        return any(score is not None and abs(score - passes) > 1e-9 for passes, score in sides)


def compare(before: Sequence[bool], after: Sequence[bool]) -> ChangeSummary:
    """Bonett and Price's adjusted interval for paired shares, with McNemar's exact test."""
    count = len(before)
    repairs = sum(new > old for old, new in zip(before, after, strict=True))
    regressions = sum(new < old for old, new in zip(before, after, strict=True))
    up, down = (repairs + 1) / (count + 2), (regressions + 1) / (count + 2)
    margin = Z_95 * math.sqrt((up + down - (up - down) ** 2) / (count + 2))
    low, high = max(-1.0, up - down - margin), min(1.0, up - down + margin)
    p_value = _sign_test(repairs, regressions)
    return ChangeSummary(
        tasks=count,
        before=sum(before) / count,
        after=sum(after) / count,
        repairs=repairs,
        regressions=regressions,
        low=low,
        high=high,
        p_value=p_value,
        could_be_chance=p_value > 0.05 or low <= 0 <= high,
    )


def compare_pairs(pairs: Sequence[Pair]) -> ChangeSummary:
    passes = compare([p.parent.hard for p in pairs], [p.candidate.hard for p in pairs])
    rises = [pair.candidate.soft - pair.parent.soft for pair in pairs]
    scores = {
        "score_before": fmean(pair.parent.soft for pair in pairs),
        "score_after": fmean(pair.candidate.soft for pair in pairs),
        "score_low": lower_bound(rises, 0.025),
        "score_high": -lower_bound([-rise for rise in rises], 0.025),
    }
    return passes.model_copy(update=scores)


def more_tasks_to_exclude(loss: float, changes: Sequence[float]) -> int:
    """How many more tasks would exclude `loss`, if they vary as these do and lose nothing."""
    mirrored = [-change for change in changes] if sum(changes) < 0 else []
    known, coming = _tally([*changes, -1.0]), _tally([*changes, *mirrored] or [0.0])

    def enough(more: int) -> bool:
        share = more / sum(coming.values())
        counts = {v: known.get(v, 0) + share * coming.get(v, 0) for v in known | coming}
        return -_lower_bound(counts, 0.05) <= loss

    return bisect_left(range(2**20), True, key=enough)


def excluded_loss(changes: Sequence[float]) -> float:
    """The mean loss on such tasks is below this, at 95%. Each change lies from -1 to 1."""
    return max(0.0, -lower_bound(changes))


def strength(changes: Sequence[float]) -> str:
    """What these changes show, in the words that checks and commits share."""
    if not changes:
        return "no task was compared, so no loss is excluded"
    tasks, bound = counted(len(changes), "task"), lower_bound(changes)
    verb = "s" * (len(changes) == 1)
    if bound >= 0.01:
        gain = counted(math.floor(100 * bound), "point")
        return f"{tasks} show{verb} a gain of at least {gain}, at 95% confidence"
    return f"{tasks} exclude{verb} a loss of {points(max(-bound, 0.01))} or more, at 95% confidence"


def points(loss: float) -> str:
    """Rounded up, so that no claim is stronger than its bound."""
    return counted(math.ceil(round(100 * loss, 6)), "point")


def lower_bound(changes: Sequence[float], error: float = 0.05) -> float:
    """Gaffke's bound on the mean change: the Bayesian bootstrap, with one worst task added.

    Where tasks only break or stay, it is Clopper and Pearson's bound.
    """
    return _lower_bound(_tally([*changes, -1.0]), error)


def _tally(changes: Sequence[float]) -> dict[float, float]:
    return dict(Counter(round(change, 3) for change in changes))


def _lower_bound(counts: dict[float, float], error: float) -> float:
    low, high = -1.0, fmean(list(counts), list(counts.values()))
    wanted = NormalDist().inv_cdf(error)
    while high - low > 1e-5:
        middle = (low + high) / 2
        low, high = (middle, high) if _z_score(counts, middle) < wanted else (low, middle)
    return low


def _z_score(counts: dict[float, float], level: float) -> float:
    """How rarely a mean with random weights falls below `level`, by the saddlepoint method."""
    gaps = [(level - value, times) for value, times in counts.items()]
    tilt, low, high = 0.0, 0.0, 1 / (level + 1)
    for _ in range(60):  # Newton's method, kept inside a bracket
        ratios = [(gap / (1 - tilt * gap), times) for gap, times in gaps]
        slope = sum(ratio * times for ratio, times in ratios)
        curve = sum(ratio * ratio * times for ratio, times in ratios)
        if slope * slope < 1e-12 * curve:
            break
        low, high = (tilt, high) if slope < 0 else (low, tilt)
        step = tilt - slope / curve
        tilt = step if low < step < high else (low + high) / 2
    root = math.sqrt(max(0.0, 2 * sum(times * math.log1p(-tilt * gap) for gap, times in gaps)))
    return -root - math.log(tilt * math.sqrt(curve) / root) / root if root > 1e-3 else 0.0


def _sign_test(up: int, down: int) -> float:
    count = up + down
    whole = math.lgamma(count + 1) - count * math.log(2)
    terms = (
        whole - math.lgamma(k + 1) - math.lgamma(count - k + 1) for k in range(min(up, down) + 1)
    )
    return min(1.0, 2 * math.fsum(map(math.exp, terms)))
