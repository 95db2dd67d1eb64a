"""The records that go in, and the tasks and notes that come out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import Any

from sspe.adapters.values import number_of, read_time
from sspe.core.data import Execution, Message, Recorded, Task, Usage
from sspe.core.feedback import verdict
from sspe.core.text import clip, counted

RESULT_LENGTH = 8000  # characters of one tool's result that a trace keeps


class LeftOut(Exception):
    """Skips a record. Its text ends the phrase "Left out 3 runs"."""


@dataclass
class Reading:
    tasks: list[Task] = field(default_factory=list)
    owners: dict[str, str] = field(default_factory=dict)  # id of a trace, span or reply -> task id
    formats: Counter[str] = field(default_factory=Counter)  # runs of each
    left_out: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))
    remarks: list[str] = field(default_factory=list)

    def add(self, format: str, task: Task) -> None:
        self.tasks.append(task)
        self.formats[format] += 1

    def leave_out(self, noun: str, reason: str, where: str) -> None:
        self.left_out[noun, reason].append(where)

    @contextmanager
    def attempt(self, noun: str, where: str) -> Iterator[None]:
        """Leave out what fails, so that one odd record does not cost the rest."""
        try:
            yield
        except LeftOut as reason:
            self.leave_out(noun, str(reason), where)
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
            detail = f"no {error}" if isinstance(error, KeyError) else str(error).split("\n")[0]
            self.leave_out(noun, f"that could not be read ({detail[:120]})", where)

    def notes(self) -> list[str]:
        runs = [task.recorded for task in self.tasks if task.recorded]
        calls = sum(len(step.tool_calls) for run in runs for step in run.execution.trace)
        rated = [run for run in runs if verdict(run.feedback)]
        liked = sum(run.liked for run in rated)
        unrated = sum(run.score is None for run in runs)
        read = " and ".join(f"{counted(n, 'run')} from {name}" for name, n in self.formats.items())
        summary = (
            f"Read {read}, with {counted(calls, 'tool call')}: {liked} liked, "
            f"{len(rated) - liked} turned down, {len(runs) - len(rated) - unrated} scored by an "
            f"evaluator, {unrated} unrated."
        )
        omissions = [
            f"Left out {counted(len(places), noun)} {reason}, the first at {places[0]}."
            for (noun, reason), places in self.left_out.items()
        ]
        return [*([summary] if runs else []), *self.remarks, *omissions]


def time_of(value: Any) -> float | None:
    """Read a time that must be exact: the order of spans decides which is the reply."""
    if (time := read_time(value)) is None and value and number_of(value) is None:
        raise LeftOut("whose time is not ISO 8601 (use the export as it came, not a sheet's copy)")
    return time


def task_input(asked: Sequence[Message]) -> str | tuple[Message, ...]:
    """Make the input, without the opening system message, which was the skill of that day."""
    turns = tuple(dropwhile(lambda message: message.role == "system", asked))
    if not turns or not (turns[-1].content.strip() or turns[-1].images):
        raise LeftOut("whose input was not recorded")
    return turns[0].content if len(turns) == 1 and not turns[0].images else turns


def recorded(
    output: str, steps: Sequence[Message], usage: Usage, start: float | None, end: float | None
) -> Recorded:
    trace = tuple(
        step.model_copy(update={"content": clip(step.content, RESULT_LENGTH)})
        if step.role == "tool"
        else step
        for step in steps
        if step.role != "system"
    )
    seconds = max(0, end - start) if end and start else None
    run = Execution(output=output, trace=trace, usage=usage, seconds=seconds, time=end)
    return Recorded(execution=run)
