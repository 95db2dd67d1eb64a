"""When a run worked, for how long, and what one task takes."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from sspe.core.costs import CostChange, TaskCost
from sspe.core.data import Execution
from sspe.core.entries import Mark
from sspe.core.skill import Skill
from sspe.front.report.reading import Reading
from sspe.front.report.timeline import marks_of

PAUSE = 1800  # seconds in which nothing finished or began


@dataclass(frozen=True)
class Spending:
    began: float | None  # None: stored by a release that kept no times
    ended: float | None
    seconds: float  # without pauses
    paused: bool
    a_task: CostChange | None  # under the starting skill and the measured one


def spending(run: Reading) -> Spending:
    times = [entry.time for entry in run.entries if entry.time]
    spans = [(time, time) for time in times]
    marks = [(task, mark) for entry in run.entries for _, task, mark in marks_of(entry)]
    marks += [
        (p.task, m) for one in run.measurements for p in one.pairs for m in (p.parent, p.candidate)
    ]
    for result in (run.result(m.ref) for task, m in marks if not run.catalog.task(task).recorded):
        if times and result.time and result.time >= times[0]:
            spans.append((result.time - (result.seconds or 0), result.time))
    spans.sort()
    reached, pauses = spans[0][1] if spans else 0, 0.0
    for (_, end), (start, _) in pairwise(spans):
        reached = max(reached, end)
        pauses += start - reached if start - reached > PAUSE else 0
    ended = max((end for _, end in spans), default=None)
    return Spending(
        began=run.entries[0].time,
        ended=ended,
        seconds=ended - times[0] - pauses if ended else 0,
        paused=bool(pauses),
        a_task=_a_task(run),
    )


def _a_task(run: Reading) -> CostChange | None:
    def cost(skill: Skill, marks: Iterable[Mark]) -> TaskCost:
        results = (run.result(mark.ref) for mark in marks)
        ran = [Execution(output=r.reply, usage=r.usage, seconds=r.seconds) for r in results]
        return TaskCost.of(skill, ran)

    if not (measurement := run.measurement):
        return None
    measured = run.skill(run.entries[measurement.entry].skill)
    return CostChange(
        before=cost(run.start, (pair.parent for pair in measurement.pairs)),
        after=cost(measured, (pair.candidate for pair in measurement.pairs)),
    )
