"""Each capability's score under each version of the skill.

Audits choose their tasks, so neither an audit's pass rate nor the mean of the tasks met so far
estimates anything: the line would move with the choice. Every version is scored on the same tasks
instead, which are all that the run ever met. Where a version did not run a task, the task is taken
to have moved as the others did: failing ones as the failing, and passing ones as the passing.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean

from sspe.core.entries import Entry, Mark, Pair
from sspe.core.stats import compare
from sspe.front.report.reading import Reading

Scores = dict[str, float]  # by task
LEAST_FALL = 2  # tasks, net. One alone is too often noise to put on a chart.


@dataclass(frozen=True)
class Point:
    entry: int  # that brought the version
    score: float
    tasks: int  # whose score is a result, and no estimate
    fresh: bool  # some task has run under this very version


def value(mark: Mark) -> float:
    return 1.0 if mark.hard else min(mark.soft, 0.999)


def marks_of(entry: Entry) -> Iterator[tuple[str | None, str, Mark]]:
    """Skill, task and result, for all that an entry ran. An unknown skill is None."""
    yield from ((seen.skill, seen.task, seen.mark) for seen in entry.batch)
    yield from (
        (entry.parent, p.task, p.candidate) for a in entry.findings.slipped for p in a.pairs
    )
    for attempt in entry.findings.attempts:
        for pair in (pair for audit in attempt.audits for pair in audit.pairs):
            yield entry.parent, pair.task, pair.parent
            yield attempt.skill, pair.task, pair.candidate


def moved(scores: Scores, tested: Mapping[str, float]) -> Scores:
    """All tasks' scores under another skill, which has run on those `tested`."""
    pairs = [(scores[task], new) for task, new in tested.items() if task in scores]
    rise = sum(max(0, new - old) for old, new in pairs) / (sum(1 - old for old, _ in pairs) or 1)
    fall = sum(max(0, old - new) for old, new in pairs) / (sum(old for old, _ in pairs) or 1)
    estimates = {task: old + rise * (1 - old) - fall * old for task, old in scores.items()}
    return {**estimates, **tested}


def is_a_fall(lost: int, gained: int) -> bool:
    """A real model flips tasks both ways at any rewording, which is no loss."""
    if lost - gained < LEAST_FALL:
        return False
    before = [True] * lost + [False] * gained
    return not gained or not compare(before, [not was for was in before]).could_be_chance


class Timeline:
    """Held-out, retired and erased tasks are no part of a capability's score."""

    def __init__(self, run: Reading) -> None:
        self.run = run
        self.versions = [entry for entry in run.entries if entry.changed or not entry.number]
        self.points: dict[str, list[Point]] = {}  # by capability: one for each version
        self.averted: dict[tuple[int, str], float] = {}  # the lowest that a revision would give
        # By entry and capability: tasks lost under its skill, which its own audits did not run.
        self.falls: dict[int, dict[str, list[Pair]]] = defaultdict(dict)
        self._tested: dict[str, dict[str, Scores]] = defaultdict(lambda: defaultdict(dict))
        self._sampled: dict[tuple[str, str], list[float]] = defaultdict(list)  # in batches
        self._refused: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
        self._marks: dict[str, dict[str, tuple[str | None, Mark]]] = defaultdict(dict)
        self._in_use = {version.skill for version in self.versions}
        for entry in run.entries:
            self._take(entry)
        for name in self._tested:
            self.points[name] = self._points(name)
            self._find_falls(name)
        self.latest = self._latest()

    def forgotten(self) -> set[str]:
        """Tasks that some version passed, and that failed when they were last run."""
        passed = {t for skill in self._in_use for t, (_, m) in self._marks[skill].items() if m.hard}
        return {task for task in passed if not self.latest[task][1].hard}

    def _take(self, entry: Entry) -> None:
        run, tried = self.run, {attempt.skill for attempt in entry.findings.attempts}
        for place, (skill, task, mark) in enumerate(marks_of(entry)):
            if run.is_active(task):
                # A reply that was logged elsewhere counts for the skill that was then in use.
                known = skill in self._in_use or skill in tried
                under = skill if skill and known else entry.parent
                name = run.capability_of(task)
                self._tested[name][under][task] = value(mark)
                self._marks[under][task] = skill, mark
                if place < len(entry.batch):
                    self._sampled[name, under].append(value(mark))
        for attempt in entry.findings.attempts:
            for name in {run.name(audit.bank) for audit in attempt.audits if audit.broke}:
                if not attempt.verdict.admitted:
                    self._refused[name, entry.parent].append((entry.number, attempt.skill))

    def _points(self, name: str) -> list[Point]:
        """From the last version back, so that each also has the tasks that were met later."""
        points, scores, tested = [], Scores(), self._tested[name]
        for version, known, results in reversed(list(self._as_known(name))):
            scores = moved(scores, known)
            fresh = bool(tested[version.skill])
            points.append(Point(version.number, fmean(scores.values()), results, fresh))
            for number, skill in self._refused[name, version.skill]:
                score = fmean(moved(scores, tested[skill]).values())
                self.averted[number, name] = min(score, self.averted.get((number, name), 1))
        return points[::-1]

    def _as_known(self, name: str) -> Iterator[tuple[Entry, Scores, int]]:
        """Each version, the scores of the tasks met by then, and how many are no estimate."""
        scores, results, count = Scores(), Scores(), 0
        for version in self.versions:
            if tested := self._tested[name][version.skill]:
                sample = self._sampled[name, version.skill]
                if sample and scores.keys().isdisjoint(tested):  # only its batches can tell
                    scores = dict.fromkeys(scores, fmean(sample))
                scores, results = moved(scores, tested), results | tested
                count = sum(scores[task] == result for task, result in results.items())
            if scores:
                yield version, scores, count

    def _find_falls(self, name: str) -> None:
        known: dict[str, Mark] = {}
        for version in self.versions:
            audits = version.admitted.audits if version.admitted else ()
            audited = {pair.task for audit in audits for pair in audit.pairs}
            marks = {t: self._marks[version.skill][t][1] for t in self._tested[name][version.skill]}
            turned = [t for t, mark in marks.items() if known.get(t, mark).hard != mark.hard]
            lost = [task for task in turned if known[task].hard and task not in audited]
            if is_a_fall(len(lost), sum(marks[task].hard for task in turned)):
                pairs = [Pair(task=t, parent=known[t], candidate=marks[t]) for t in lost]
                self.falls[version.number][name] = pairs
            known |= marks

    def _latest(self) -> dict[str, tuple[str | None, Mark]]:
        """Each task's result under the last version that ran it, and that skill if it is known."""
        entries = self.run.entries
        for measurement in self.run.measurements:
            first, last = entries[0].skill, entries[measurement.entry].skill
            for pair in (pair for pair in measurement.pairs if self.run.is_active(pair.task)):
                self._marks[first][pair.task] = first, pair.parent
                self._marks[last][pair.task] = last, pair.candidate
        return {t: found for v in self.versions for t, found in self._marks[v.skill].items()}
