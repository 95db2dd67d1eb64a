"""Tests that may be looked at after every wave of paired runs. docs/gate.md explains them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from sspe.core.entries import NOTICEABLE

STAKES = (0.3, 0.55, 0.8)  # shares of its wealth that each of three gamblers bets on a rise
EARLY_ERROR, FINAL_ERROR = 0.03, 0.07  # together, the chance of a false "clear"
LIKELY_STAKE = 0.5  # suits a useful edit, which wins three disputed tasks of four
HOPELESS = 0.15  # that gambler's wealth when the test gives up
GRAIN = 8  # sizes of change that the exact test tells apart
KEPT_SHARE, KEPT_STAKE, KEPT_ERROR = 0.5, 1.2, 0.05


@dataclass
class SignTest:
    """Do the changes lean upwards?

    If an edit does nothing, each change is as likely to have either sign. Betting on the signs is
    then a fair game, which reaches 1 / EARLY_ERROR at most that share of the time, however often
    one looks (Ville's inequality). Tasks may be chosen by anything but the signs.
    """

    changes: list[float] = field(default_factory=list)
    _largest: float = 0.0
    _wealths: list[float] = field(default_factory=lambda: [1.0] * len(STAKES))
    _hope: float = 1.0

    def add(self, changes: Iterable[float]) -> None:
        for change in changes:
            self.changes.append(change)
            if abs(change) >= NOTICEABLE:
                self._largest = max(self._largest, abs(change))
                won = change / self._largest
                bets = zip(self._wealths, STAKES, strict=True)
                self._wealths = [wealth * (1 + stake * won) for wealth, stake in bets]
                self._hope *= 1 + LIKELY_STAKE * won

    @property
    def net(self) -> float:
        return math.fsum(self.changes)

    @property
    def clear(self) -> bool:
        return sum(self._wealths) / len(STAKES) >= 1 / EARLY_ERROR and self.net > 0

    @property
    def hopeless(self) -> bool:
        return self._hope <= HOPELESS

    @property
    def p_value(self) -> float:
        """Exact, for the last look only: the share of all choices of signs that do as well."""
        moved = [change for change in self.changes if abs(change) >= NOTICEABLE]
        sizes = [math.ceil(GRAIN * abs(change) / self._largest) for change in moved]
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
