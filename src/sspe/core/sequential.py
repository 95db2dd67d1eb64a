"""Tests that may be looked at after every wave of paired runs. docs/gate.md explains them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from sspe.core.entries import NOTICEABLE

GRAIN = 8  # sizes of change that the exact test tells apart
KEPT_SHARE, KEPT_STAKE, KEPT_ERROR = 0.5, 1.2, 0.1


@dataclass(frozen=True)
class Plan:
    """A test's design, fixed before its first run."""

    early: tuple[float, ...]  # the error that each of its first looks may spend
    error: float  # of all looks together. The last look gets what is left.
    most: int  # comparisons
    pace: float = 0.1  # net gain a comparison, behind which it gives up
    grace: int = 20  # comparisons, from which that pace is counted


@dataclass
class SignTest:
    """Do the changes lean upwards?

    If an edit does nothing, each change is as likely to have either sign, so an exact test holds
    at every look. Tasks may be chosen by anything but the signs.
    """

    plan: Plan
    changes: list[float] = field(default_factory=list)
    clear: bool = False  # at an early look
    _looks: int = 0

    def add(self, wave: Iterable[float]) -> None:
        self.changes += wave
        allowed = sum(self.plan.early[self._looks : self._looks + 1])
        self._looks += 1
        self.clear = self.net > 0 and self.p_value <= allowed

    @property
    def ended(self) -> bool:
        return self.clear or self.hopeless or len(self.changes) >= self.plan.most

    @property
    def passes(self) -> bool:
        """The last look, which takes the place of the latest early one."""
        left = self.plan.error - sum(self.plan.early[: max(0, self._looks - 1)])
        return self.clear or (self.net > 0 and self.p_value <= left)

    @property
    def _largest(self) -> float:
        return max(map(abs, self.changes), default=0)

    @property
    def net(self) -> float:
        return math.fsum(self.changes)

    @property
    def hopeless(self) -> bool:
        due = self.plan.pace * (len(self.changes) - self.plan.grace)
        return self.net < due * (self._largest or 1)

    @property
    def p_value(self) -> float:
        """The share of all choices of signs that do as well."""
        moved = [change for change in self.changes if abs(change) >= NOTICEABLE]
        largest = self._largest
        sizes = [math.ceil(GRAIN * abs(change) / largest) for change in moved]
        unit = math.gcd(*sizes)
        ways = [1]  # by the total size of the rises
        for size in sizes:
            gap = [0] * (size // unit)
            ways = [a + b for a, b in zip(ways + gap, gap + ways, strict=True)]
        risen = sum(size // unit for size, change in zip(sizes, moved, strict=True) if change > 0)
        return sum(ways[risen:]) / sum(ways)


@dataclass
class KeptTest:
    """Does the candidate keep more than half of the parent's score? A bet on new - old / 2."""

    old: float = 0.0
    new: float = 0.0
    _wealth: float = 1.0

    def add(self, values: Iterable[tuple[float, float]]) -> None:
        for old, new in values:
            self.old, self.new = self.old + old, self.new + new
            self._wealth *= 1 + KEPT_STAKE * (new - KEPT_SHARE * old)

    @property
    def clear(self) -> bool:
        return self._wealth >= 1 / KEPT_ERROR

    @property
    def looks_ruined(self) -> bool:
        return self.new < KEPT_SHARE * self.old
