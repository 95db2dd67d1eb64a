"""What the table says of the skill in use. "Now" is always a run under that very skill."""

from collections.abc import Sequence
from functools import cache, partial
from heapq import nlargest
from statistics import fmean
from typing import Literal

from sspe.core.catalog import Catalog
from sspe.core.costs import CostChange, TaskCost
from sspe.core.data import Record, Task
from sspe.core.entries import NOTICEABLE, Mark, Measurement, Pair
from sspe.core.rote import quoted
from sspe.evidence.table import Results, Source
from sspe.store.journal import Journal

# Earlier skills are compared in full, first those that pass most of what now fails.
MIN_CONTENDERS, MAX_COMPARED = 3, 30_000  # skills; and results, in all capabilities together
MAX_COSTED = 100  # tasks
Level = Literal["at_best", "behind", "slipped", "unsolved", "unmeasured"]
Scores = dict[str, float]  # by task


class LastKnown(Record):
    """A score from the latest skill that ran any of the capability's tasks."""

    score: float
    tasks: int
    entry: int | None  # None: reported without a skill that the run knows
    source: Source


class CapabilityStatus(Record):
    """`now` and `best` are mean scores on the same `compared` tasks, where a pass is 1."""

    level: Level = "unmeasured"
    now: float | None = None
    best: float | None = None
    best_entry: int | None = None
    last_known: LastKnown | None = None  # where `now` is not measured
    tasks: int
    compared: int = 0
    fresh: int = 0  # tasks that have run under the present skill
    failing: int = 0  # among those
    resting: bool = False
    given_up: bool = False  # it has slipped, and no more repairs are tried


class Scoreboard:
    def __init__(
        self, journal: Journal, catalog: Catalog, *, edited: bool = False, other_code: bool = False
    ) -> None:
        """On disk the skill may be `edited`, or the agent have `other_code`, unknown to the run."""
        self.journal, self.catalog = journal, catalog
        self.results, self.lineage = Results(journal), journal.lineage()
        self.under = cache(partial(self.results.under, catalog=catalog))
        self._now, self._other_code = None if edited else self.lineage[-1], other_code
        self._outdated = self.results.outdated(catalog)
        self._latest_first = dict.fromkeys(reversed(self.lineage))
        self._entry_of = {skill: n for n, skill in reversed([*enumerate(self.lineage)])}

    def capability(
        self, tasks: Sequence[Task], *, slipped: bool = False, resting: bool = False
    ) -> CapabilityStatus:
        """Compare these tasks now with their best. `slipped`: a paired test has shown a loss."""
        skill, source, scores = self._latest(tasks)
        if source == "present" and self._other_code:
            source = "other"
        found: dict[str, object] = {"tasks": len(tasks), "resting": resting}
        if source == "present":
            leader, best = self._best(skill, scores)
            found |= {"best": fmean(best.values()), "best_entry": self._entry_of[leader]}
            found["compared"] = len(best)
        if source == "present" and skill == self._now:
            now = fmean(scores[task] for task in best)
            found |= {"now": now, "fresh": len(scores), "level": "at_best" if now else "unsolved"}
            found["failing"] = sum(score < 1 for score in scores.values())
            found["resting"] = resting and min(scores.values()) < 1
            if leader != skill:
                found["level"] = "slipped" if slipped else "behind"
        elif scores:
            score, entry = fmean(scores.values()), self._entry_of.get(skill)
            last = LastKnown(score=score, tasks=len(scores), entry=entry, source=source)
            found["last_known"] = last
        return CapabilityStatus.model_validate(found)

    def held_out(self) -> Measurement | None:
        """The starting skill against the latest one that has run on held-out tasks."""
        in_sample = self.catalog.in_sample
        tasks = self.catalog.with_role("stream" if in_sample else "held_out")
        before = self._scores(self.lineage[0], tasks, "present")
        # Steps choose among in-sample tasks, so only all of those together are a measurement.
        needed = sum(not task.recorded for task in tasks) if in_sample else 1
        for skill in self._latest_first if before else ():
            shared = [task for task in self._scores(skill, tasks, "present") if task in before]
            if shared and not in_sample:  # a task that the skill quotes is held out no longer
                by_rote = quoted(self.journal.skill(skill), tasks)
                if by_rote:  # a name that taught tasks share is no id of a held-out one
                    by_rote = quoted(self.journal.skill(skill), self.catalog.tasks())
                if not (shared := [task for task in shared if task not in by_rote]):
                    return None  # an earlier skill's score would pass for this one's
            if shared and len(shared) >= needed:
                pairs = self._against_start(skill, shared)
                return Measurement(entry=self._entry_of[skill], pairs=pairs, in_sample=in_sample)
        return None

    def cost_change(self, measurement: Measurement | None) -> CostChange | None:
        """Return what a task takes under the first skill and now, on tasks that both have run."""
        first, last = self.lineage[0], self.lineage[-1]
        pairs = measurement.pairs if measurement else ()
        if not pairs and first != last:
            tasks = self.catalog.tasks()
            before, now = (self._scores(skill, tasks, "present") for skill in (first, last))
            pairs = self._against_start(last, [t for t in now if t in before][-MAX_COSTED:])
        if not pairs:
            return None
        skill, outcome = self.journal.skill, self.journal.outcome
        return CostChange(
            before=TaskCost.of(skill(first), [outcome(p.parent.ref).execution for p in pairs]),
            after=TaskCost.of(skill(last), [outcome(p.candidate.ref).execution for p in pairs]),
        )

    def _against_start(self, skill: str, tasks: Sequence[str]) -> tuple[Pair, ...]:
        marks = ((task, self.mark(self.lineage[0], task), self.mark(skill, task)) for task in tasks)
        return tuple(Pair(task=task, parent=old, candidate=new) for task, old, new in marks)

    def mark(self, skill: str, task: str) -> Mark:
        """The task's first run under the skill."""
        return Mark.of(self.journal.outcome(self.under(skill)[task].refs[0]))

    def _scores(self, skill: str, tasks: Sequence[Task], source: Source) -> Scores:
        if source == "present":
            wanted = [task.identity for task in tasks if task.identity not in self._outdated]
            means = self.results.means(skill, wanted)
            return {task: means[task] for task in wanted if task in means}
        known = self.under(skill)
        found = ((task.identity, known[task.identity]) for task in tasks if task.identity in known)
        return {task: runs.value for task, runs in found if runs.source == source}

    def _latest(self, tasks: Sequence[Task]) -> tuple[str, Source, Scores]:
        """The last skill that ran any of the tasks, what ran them, and their scores."""
        skill = self.results.first_to_run([*self._latest_first, ""], tasks)
        if skill is not None:
            for source in ("present", "reported", "other"):
                if scores := self._scores(skill, tasks, source):
                    return skill, source, scores
        return "", "other", {}

    def _best(self, skill: str, scores: Scores) -> tuple[str, Scores]:
        """The version with the greatest lead over this one, and its scores on the tasks of both."""
        wins = self.results.wins({task: score for task, score in scores.items() if score < 1})
        versions = [other for other in self._latest_first if other in wins and other != skill]
        room = max(MIN_CONTENDERS, MAX_COMPARED // len(self.catalog.placements))
        contenders = nlargest(room, versions, key=wins.__getitem__)
        best, most = (skill, scores), 0.0
        for other in sorted(contenders, key=versions.index):  # a tie goes to the latest
            theirs = self.results.means(other, scores)
            lead = sum(theirs[key] - scores[key] for key in theirs)
            if lead > most and lead >= NOTICEABLE * len(theirs):
                best, most = (other, theirs), lead
        return best
