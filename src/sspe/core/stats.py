"""How sure a paired comparison is."""

import math
from collections.abc import Sequence

from sspe.core.data import Record

Z_95 = 1.959964


class Comparison(Record):
    """Two skills on the same tasks. `low` and `high` bound the change at 95%."""

    tasks: int
    before: float
    after: float
    repairs: int
    regressions: int
    low: float
    high: float
    p_value: float
    could_be_chance: bool


def compare(before: Sequence[bool], after: Sequence[bool]) -> Comparison:
    """Bonett and Price's adjusted interval for paired shares, with McNemar's exact test."""
    count = len(before)
    repairs = sum(new > old for old, new in zip(before, after, strict=True))
    regressions = sum(new < old for old, new in zip(before, after, strict=True))
    up, down = (repairs + 1) / (count + 2), (regressions + 1) / (count + 2)
    margin = Z_95 * math.sqrt((up + down - (up - down) ** 2) / (count + 2))
    low, high = max(-1.0, up - down - margin), min(1.0, up - down + margin)
    p_value = _sign_test(repairs, regressions)
    return Comparison(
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


def _sign_test(up: int, down: int) -> float:
    count = up + down
    whole = math.lgamma(count + 1) - count * math.log(2)
    terms = (
        whole - math.lgamma(k + 1) - math.lgamma(count - k + 1) for k in range(min(up, down) + 1)
    )
    return min(1.0, 2 * math.fsum(map(math.exp, terms)))
