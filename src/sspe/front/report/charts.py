"""A chart for each capability. All places are percentages: from the left, and from the top."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from sspe.core.entries import Capsule
from sspe.core.stats import Z_95
from sspe.front.report.answer import Answer
from sspe.front.report.reading import Reading
from sspe.front.report.steps import StepView, Tally
from sspe.front.report.timeline import Point, Timeline
from sspe.session.status import CapabilityStatus

TICKS = 6
Event = tuple[StepView, str, Tally]


@dataclass(frozen=True)
class Spot:
    """A step to click on."""

    step: StepView
    kind: str  # gain, mixed, broke, stopped, slip or fell
    tally: Tally
    x: float
    y: float
    line: float  # where the line is, which a stopped revision would have left


@dataclass(frozen=True)
class Chart:
    name: str
    status: CapabilityStatus
    notes: Capsule | None
    points: list[Point]
    band: str  # SVG paths
    line: str
    fresh: str
    spots: list[Spot]

    @property
    def likely(self) -> list[float]:
        """The range of the present score."""
        return [_bound(self.status.now or 0, self.status.compared, sign) for sign in (-1, 1)]


@dataclass(frozen=True)
class Charts:
    rows: list[Chart]
    ticks: list[tuple[int, float]]  # entry, and place

    @property
    def kinds(self) -> set[str]:
        return {spot.kind for row in self.rows for spot in row.spots}


def charts(run: Reading, timeline: Timeline, answer: Answer, steps: Sequence[StepView]) -> Charts:
    last = max(1, run.entries[-1].number)
    notes = {run.name(c.capability): c for e in run.entries for c in e.findings.capsules}
    events = _events(run, steps)
    rows = []
    for name, status in run.status.capabilities.items():
        points = _thinned(timeline.points.get(name, []), last)
        spots = []
        for step, kind, tally in events[name] if points else ():
            number = step.entry.number
            score = next((p for p in reversed(points) if p.entry <= number), points[0]).score
            averted = timeline.averted.get((number, name), score) if kind == "stopped" else score
            y = _y(min(averted, score))
            spots.append(Spot(step, kind, tally, _x(number, last), y, _y(score)))
        rows.append(Chart(name, status, notes.get(name), points, *_paths(points, last), spots))
    rows.sort(key=lambda chart: (chart.name not in answer.hurt, chart.status.level != "behind"))
    gap = next(n * 10**p for p in range(9) for n in (1, 2, 5) if n * 10**p * TICKS >= last)
    return Charts(rows, [(number, _x(number, last)) for number in range(0, last + 1, gap)])


def _events(run: Reading, steps: Sequence[StepView]) -> dict[str, list[Event]]:
    events = defaultdict(list)
    for step in steps:
        found: dict[tuple[str, str], Tally] = {}
        for audit in step.entry.findings.slipped:
            found[run.name(audit.bank), "slip"] = Tally(broke=len(audit.broke))
        for revision in step.revisions:
            for name, tally in revision.tallies.items():
                if revision.kept and tally.fixed > tally.broke:
                    found[name, "mixed" if tally.broke else "gain"] = tally
                elif revision.kept and tally.broke:
                    found[name, "broke"] = tally
                elif revision.stopped and tally.broke >= max(1, tally.fixed):
                    found.setdefault((name, "stopped"), tally)
        found |= {(name, "fell"): Tally(broke=len(tasks)) for name, tasks in step.falls.items()}
        for (name, kind), tally in found.items():
            events[name].append((step, kind, tally))
    return events


def _thinned(points: list[Point], last: int) -> list[Point]:
    """Only those at which something changes, and then one at the run's end."""
    alike = groupby(points, lambda point: (round(point.score, 3), point.tasks, point.fresh))
    kept = [next(group) for _, group in alike]
    return kept + [Point(last, p.score, p.tasks, p.fresh) for p in kept[-1:] if p.entry < last]


def _paths(points: Sequence[Point], last: int) -> tuple[str, str, str]:
    """A score holds until the step before the next one."""
    held = []
    for point, following in zip(points, [*points[1:], None], strict=False):
        held.append((_x(point.entry, last), point))
        if following and following.entry > point.entry + 1:
            held.append((_x(following.entry - 1, last), point))
    line = [f"{x},{_y(point.score)}" for x, point in held]
    low, high = ([f"{x},{_y(_bound(p.score, p.tasks, s))}" for x, p in held] for s in (-1, 1))
    fresh = (f"M{a} {b}" for a, b, (_, p) in zip(line, line[1:], held[1:], strict=False) if p.fresh)
    return f"M{' '.join(high + low[::-1])}Z", f"M{' '.join(line)}", "".join(fresh)


def _bound(share: float, tasks: int, sign: int) -> float:
    """Wilson's interval at 95%."""
    weight = Z_95**2 / max(1, tasks)
    margin = math.sqrt(max(0, weight * share * (1 - share)) + weight**2 / 4)
    return round((share + weight / 2 + sign * margin) / (1 + weight), 6)


def _x(number: int, last: int) -> float:
    return round(100 * number / last, 2)


def _y(score: float) -> float:
    return round(100 * (1 - score), 1)
