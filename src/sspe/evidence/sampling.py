"""Choose which tasks to run next."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import TypeVar

from sspe.core.data import Task
from sspe.core.likeness import answer_of, plain_words

T = TypeVar("T")


def in_turn(lists: Iterable[Sequence[T]]) -> list[T]:
    """One from each list in turn, so that a limit hides none of them."""
    return [item for item in chain(*zip_longest(*lists)) if item is not None]


def varied(tasks: Iterable[Task]) -> list[Task]:
    """One task of each wording and answer before a second of any, so that rare cases come early."""
    seen: Counter[object] = Counter()

    def novelty(task: Task) -> tuple[int, int]:
        wording, answer = plain_words(task), (answer_of(task),)
        rank = min(map(seen.__getitem__, wording), default=0), seen[answer]
        seen.update([*wording, answer])
        return rank

    return sorted(tasks, key=novelty)


@dataclass(frozen=True)
class Sample:
    """Tasks by their last result. Failures can show a gain and passes a loss, so each kind gets
    an equal share of the runs, however rare it is. Weights undo that, or a task that failed by
    bad luck would pass for a gain.
    """

    failing: list[Task]
    passing: list[Task]
    unknown: list[Task]
    extra: Collection[str] = ()  # failures that joined because they fail, and stand for no others

    @classmethod
    def of(
        cls,
        tasks: Iterable[Task],
        last_score: Callable[[Task], float | None],
        extra: Collection[str] = (),
    ) -> "Sample":
        sample = cls([], [], [], extra)
        for task in tasks:
            score = last_score(task)
            kind = sample.passing if score == 1 else sample.failing
            (sample.unknown if score is None else kind).append(task)
        return sample

    @property
    def order(self) -> list[Task]:
        return in_turn([self.failing, self.passing, self.unknown])

    @property
    def mostly_passes(self) -> bool:
        return len(self.passing) > 2 * len(self.failing)

    def weights(self, taken: Collection[str]) -> dict[str, float]:
        weights: dict[str, float] = {}
        for tasks in (self.failing, self.passing, self.unknown):
            own = [task.identity for task in tasks if task.identity in taken]
            size = max(1, sum(task.identity not in self.extra for task in tasks))
            weights |= dict.fromkeys(own, size / max(1, len(own)))
        return weights
