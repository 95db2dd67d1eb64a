"""Tests that may be looked at after every wave of paired runs. docs/gate.md explains them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from sspe.core.entries import NOTICEABLE

EARLY_LOOKS, EARLY_ERROR, FINAL_ERROR = 4, 0.01, 0.08
ERROR = EARLY_LOOKS * EARLY_ERROR + FINAL_ERROR  # the most that luck can pass a test
# A test gives up when its net change falls behind this pace, which counts from this comparison.
PACE, GRACE = 0.1, 20
GRAIN = 8  # sizes of change that the exact test tells apart
KEPT_SHARE, KEPT_STAKE, KEPT_ERROR = 0.5, 1.2, 0.1


@dataclass
class SignTest:
    """Do the changes lean upwards?

    If an edit does nothing, each change is as likely to have either sign, so an exact test holds
    at every look. Each look spends a share of the error. Tasks may be chosen by anything but the
    signs.
    """

    changes: list[float] = field(default_factory=list)
    clear: bool = False  # at an early look
    _looks: int = 0

    def add(self, wave: Iterable[float]) -> None:
        self.changes += wave
        self._looks += 1
        self.clear = self._looks <= EARLY_LOOKS and self.net > 0 and self.p_value <= EARLY_ERROR

    @property
    def _largest(self) -> float:
        return max(map(abs, self.changes), default=0)

    @property
    def net(self) -> float:
        return math.fsum(self.changes)

    @property
    def hopeless(self) -> bool:
        return self.net < PACE * (len(self.changes) - GRACE) * (self._largest or 1)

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
