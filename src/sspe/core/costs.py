"""What one task takes on average, and the limits that a user may put on that."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

from sspe.core.data import Execution, Record
from sspe.core.errors import InputError
from sspe.core.options import MethodOptions, flag
from sspe.core.skill import Skill
from sspe.core.text import count_tokens

MEASURES = ("tokens", "cost", "seconds")
NOTICEABLE_SECONDS = 0.5  # below this, a doubling says more of the machine than of the skill


class TaskCost(Record):
    """Means over tasks. None: unknown."""

    tokens: float | None = None
    cost: float | None = None  # US dollars
    seconds: float | None = None

    @classmethod
    def of(cls, skill: Skill, runs: Sequence[Execution]) -> "TaskCost":
        """Where an agent reports no usage, its tokens are those of the skill and its reply."""
        if not runs:
            return cls()
        read = count_tokens(skill.render())
        tokens = [
            run.usage.input_tokens + run.usage.output_tokens or read + count_tokens(run.output)
            for run in runs
        ]
        costs = [run.usage.cost for run in runs if run.usage.cost is not None]
        seconds = [run.seconds for run in runs if run.seconds is not None]
        return cls(
            tokens=fmean(tokens),
            cost=fmean(costs) if costs else None,
            seconds=fmean(seconds) if seconds else None,
        )


class CostChange(Record):
    before: TaskCost
    after: TaskCost

    @property
    def doubled(self) -> list[str]:
        """The measures that grew to more than twice their size."""
        sides = ((n, getattr(self.before, n), getattr(self.after, n)) for n in MEASURES)
        return [
            name
            for name, old, new in sides
            if old and new and new > 2 * old and (name != "seconds" or new > NOTICEABLE_SECONDS)
        ]


def task_limits(options: MethodOptions) -> dict[str, tuple[float, bool]]:
    """For each limited measure: the number, and whether it multiplies the starting skill's."""
    given = {name: getattr(options, f"max_task_{name}") for name in MEASURES}
    return {name: _limit(name, str(text)) for name, text in given.items() if text is not None}


def breaches(options: MethodOptions, start: TaskCost, now: TaskCost) -> Iterator[str]:
    for name, (number, relative) in task_limits(options).items():
        taken, base = getattr(now, name), getattr(start, name) if relative else 1
        option = flag(f"max_task_{name}")
        if taken is None or base is None:
            raise InputError(
                f"{option} cannot hold, because the {name} of a task is unknown. Have the agent "
                "report it, or use --max-task-tokens."
            )
        if taken > number * base * (1 + 1e-9):
            unit = "dollars" if name == "cost" else name
            yield f"a task takes {taken:.4g} {unit}, and {option} allows {number * base:.4g}"


def _limit(name: str, text: str) -> tuple[float, bool]:
    digits = text.strip().lower().removesuffix("x")
    try:
        number = float(digits)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise InputError(
            f"{flag(f'max_task_{name}')} takes a positive number, or a multiple of the starting "
            f"skill's such as 1.5x, not {text!r}."
        )
    return number, digits != text.strip().lower()
