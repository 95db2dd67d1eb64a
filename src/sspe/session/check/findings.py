"""What a check shows: regressed, safe or inconclusive, in figures and in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from sspe.core import stats
from sspe.core.costs import CostChange, TaskCost, breaches
from sspe.core.data import Outcome, Task
from sspe.core.entries import Audit, Cause, Mark, Pair, Verdict
from sspe.core.options import MethodOptions
from sspe.core.text import counted
from sspe.evidence.reading import edited, is_read
from sspe.evidence.regression import GroupFinding, find_regressions
from sspe.evidence.reruns import Reruns
from sspe.evidence.sampling import in_turn
from sspe.session.check.results import Finding, GroupCheck

SAFE_LOSS = 0.1  # what a check must exclude to call an edit safe


@dataclass(frozen=True)
class Report:
    paired: Reruns
    groups: dict[str, GroupFinding]  # by handle
    limits: MethodOptions
    unread: Sequence[str] = ()  # edited parts and files that the agent showed no sign of reading

    @classmethod
    async def of(
        cls,
        paired: Reruns,
        tasks: Mapping[str, Sequence[Task]],
        limits: MethodOptions,
        *,
        strict: bool,
    ) -> "Report":
        report = cls(paired, await find_regressions(paired, tasks, strict=strict), limits)
        findings = (report.figures(handle).finding for handle in report.groups)
        if report.overall.finding == "safe" or "safe" in findings:
            return replace(report, unread=await report._find_unread())
        return report

    @cached_property
    def overall(self) -> GroupCheck:
        return self.figures(*self.groups, over_limit=bool(self.over_limit))

    @cached_property
    def costs(self) -> CostChange:
        """Of each task's first run, so that the tasks which ran again weigh no more."""
        paired = self.paired
        old, new = zip(*(paired.outcomes[task][0] for task in paired.tasks), strict=True)
        return CostChange(
            before=TaskCost.of(paired.old, [run.execution for run in old]),
            after=TaskCost.of(paired.new, [run.execution for run in new]),
        )

    @property
    def over_limit(self) -> list[str]:
        return list(breaches(self.limits, self.costs.before, self.costs.after))

    @property
    def verdict(self) -> Verdict:
        broken = sum(len(group.broke) for group in self.groups.values() if group.regressed)
        if broken or self.over_limit:
            reasons = [f"it breaks {counted(broken, 'task')}"] if broken else []
            cause = Cause.HARM if broken else Cause.OVER_LIMIT
            return Verdict(admitted=False, cause=cause, reason="; ".join(reasons + self.over_limit))
        return Verdict(admitted=True, cause=Cause.NO_LOSS, reason="no group loses")

    @property
    def warnings(self) -> list[str]:
        before, after = self.costs.before, self.costs.after
        unread = [f"No task showed that the agent reads {name}." for name in self.unread]
        return unread + [
            f"A task now takes {getattr(after, name) / getattr(before, name):.1f} times the "
            f"{name}, more than double. --max-task-{name} sets a limit."
            for name in self.costs.doubled
        ]

    def typical(self, task: str) -> tuple[Outcome, Outcome]:
        """The task's old and new outcome, in the run that went furthest the way of most."""
        changes = self.paired.changes[task]
        furthest = max(changes) if sum(changes) > 0 else min(changes)
        return self.paired.outcomes[task][changes.index(furthest)]

    def audit(self, handle: str) -> Audit:
        """Return a group's audit for the writer, without the differences that are only chance."""
        group, pairs = self.groups[handle], []
        changed = {*group.fixed, *group.broke}
        for task in group.comparison.runs:
            old, new = self.typical(task)
            pairs.append(_pair(task, old, new if task in changed else old))
        return Audit(bank=handle, version="", role="historical", pairs=tuple(pairs), graded=True)

    def figures(self, *handles: str, over_limit: bool = False) -> GroupCheck:
        """Of these groups together. Bounds rest on first runs alone."""
        groups = [self.groups[handle] for handle in handles]
        runs = {t: self.paired.outcomes[t] for group in groups for t in group.comparison.runs}
        changes = [change for group in groups for change in group.comparison.first_changes]
        changed = [self.typical(task) for g in groups for task in (*g.fixed, *g.broke)]
        figures = dict(stats.compare_pairs([_pair(t, *each[0]) for t, each in runs.items()]))
        for side, name in enumerate(("before", "after")):
            scores = [[pair[side].score for pair in each] for each in runs.values()]
            figures[name] = fmean(fmean(score.hard for score in each) for each in scores)
            figures[f"score_{name}"] = fmean(fmean(score.soft for score in each) for each in scores)
        figures["repairs"] = sum(new.score.hard > old.score.hard for old, new in changed)
        figures["regressions"] = sum(new.score.hard < old.score.hard for old, new in changed)

        regressed = over_limit or any(group.regressed for group in groups)
        could_lose = figures["before"] or figures["score_before"]
        needed = stats.more_tasks_to_exclude(SAFE_LOSS, changes if could_lose else [])
        more = max([needed, *(len(g.comparison.runs) for g in groups if g.doubtful)])
        unsure: Finding = "inconclusive" if more or self.unread else "safe"
        return GroupCheck(
            **figures,
            regressed=regressed,
            finding="regressed" if regressed else unsure,
            excluded_loss=stats.excluded_loss(changes),
            more_tasks=None if regressed else more or None,
            strength=stats.strength(changes),
        )

    def in_words(self, subject: str) -> str:
        """Return the verdict. It names no group or part, so that it is safe as Markdown too."""
        limits = [f"It is over a limit: {breach}." for breach in self.over_limit]
        return " ".join(filter(None, [self._changes(subject), *limits, self._sureness()]))

    async def _find_unread(self) -> list[str]:
        paired, groups = self.paired, self.groups.values()
        names = edited(paired.old, paired.new)
        has_effect = any((group.fixed or group.broke) and not group.varies for group in groups)
        if has_effect and len(names) == 1 and paired.new_runner is paired.runner:
            return []
        # A task that changed, or passes, is the likeliest to need the skill.
        tasks = in_turn([[paired.tasks[task] for task in g.comparison.runs] for g in groups])
        tasks.sort(key=lambda task: -max(run.value for run in self.typical(task.identity)))
        return [name for name in names if not await is_read(paired, name, tasks)]

    def _changes(self, subject: str) -> str:
        overall, groups = self.overall, self.groups.values()
        fixed, broke = sum(len(g.fixed) for g in groups), sum(len(g.broke) for g in groups)
        scored = (fixed, broke) != (overall.repairs, overall.regressions)
        up, down = ("raised the score of", "lowered that of") if scored else ("fixed", "broke")
        counts = f"{subject} {up} {fixed} and {down} {broke} of {counted(overall.tasks, 'task')}"
        if any(group.regressed for group in groups):
            rose = sum(group.comparison.net for group in groups) > 0
            return counts + (": the mean rose, and hides the loss." if rose else ".")
        if any(group.doubtful for group in groups):
            return f"{counts}. A group keeps doing worse, though not by enough to rule out chance."
        if broke:
            return f"{counts}, and no group lost more than it gained. --strict counts each loss."
        if not (overall.before or overall.score_before):
            return f"{counts}. The old skill passes none, so no regression could show."
        return f"{counts}."

    def _sureness(self) -> str:
        overall = self.overall
        if overall.regressed:
            return ""
        if self.unread:
            return (
                "Inconclusive: the agent showed no sign of reading what was edited, and acts the "
                "same without those words. See that it uses the skill that it is given, and that "
                "a task needs that text."
            )
        if overall.more_tasks:
            more = counted(overall.more_tasks, "more task")
            if not (overall.before or overall.score_before):
                return f"Inconclusive: about {more} that it passes would settle it."
            return (
                f"Inconclusive: {overall.strength}. About {more} would settle whether it loses "
                f"{stats.points(SAFE_LOSS)}."
            )
        weakest = max(group.comparison.excluded_loss for group in self.groups.values())
        alone = f" One group alone could still have lost up to {stats.points(weakest)}."
        return f"Safe: {overall.strength}." + (alone if weakest > SAFE_LOSS else "")


def _pair(task: str, old: Outcome, new: Outcome) -> Pair:
    return Pair(task=task, parent=Mark.of(old), candidate=Mark.of(new))
