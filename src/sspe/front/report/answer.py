"""The top of the page: whether anything got worse, and how the skill scores."""

from collections.abc import Sequence

from sspe.core.data import worth
from sspe.core.entries import NOTICEABLE
from sspe.core.stats import ChangeSummary
from sspe.front.report.reading import Reading
from sspe.front.report.steps import StepView
from sspe.front.report.timeline import Timeline
from sspe.session.advice import why_nothing_committed
from sspe.session.narration import doubled
from sspe.session.results import before_and_after
from sspe.session.settings import Settings
from sspe.session.setup import with_writer


class Answer:
    def __init__(self, timeline: Timeline, steps: Sequence[StepView]) -> None:
        run, latest = timeline.run, timeline.latest
        measured, known = run.measurement, run.status.capabilities
        self.levels = {
            level: [name for name, each in known.items() if each.level == level]
            for level in ("slipped", "behind", "unmeasured")
        }
        self.unchanged = not any(entry.changed for entry in run.entries)
        self.advice = _advice(run)

        # The held-out tasks. Stale: the skill has changed since they were scored.
        self.scores = before_and_after(measured, run.catalog) if measured else None
        self.stale = bool(measured and run.entries[measured.entry].skill != run.entries[-1].skill)
        pairs = measured.pairs if measured else ()
        scored = run.scores(run.entries[measured.entry].skill) if measured else {}
        self.unscored = sum(t.identity not in scored for t in run.catalog.with_role("held_out"))
        groups = self.scores.groups if self.scores and not self.stale else {}
        self.lower = {name: group for name, group in groups.items() if _is_lower(group)}
        self.surely_lower = [name for name, group in self.lower.items() if _is_surely_lower(group)]
        self.lost = {p.task for p in pairs if p.parent.hard > p.candidate.hard and not self.stale}

        self.a_task = run.board.cost_change(None if self.stale else measured)
        self.doubled = doubled(self.a_task, run.entries[0].skill)

        # The changes that were kept.
        kept = [(step, step.kept) for step in steps if step.kept]
        self.tested = {task for _, revision in kept for task in revision.tested}
        self.untested = [step for step in steps if step.untested]
        self.dearer = [s for s, one in kept if one.doubled]
        lines = set(run.current.lines())
        self.removed = {x: step for step, _ in kept for x in step.removed if x not in lines}
        self.breaking = [step for step in steps if step.broke]
        self.fixed = {task for step in self.breaking for task in step.fixed}
        self.broke = {p.task: worth(p.parent.hard, p.parent.soft) for s in steps for p in s.broke}
        self.still_broken = {
            task
            for task, had in self.broke.items()
            if task in latest and (latest[task] <= had - NOTICEABLE or had == 1 > latest[task])
        }

        # Other tasks that once passed count only where their capability has fallen.
        below = [*self.levels["slipped"], *self.levels["behind"]]
        fallen = {*below, *(name for step in steps for name in step.falls)}
        failing = {task for task in timeline.passed if latest.get(task, 1) < 1}
        self.forgotten = {t for t in failing - self.still_broken if run.capability_of(t) in fallen}
        self.worse_tasks = self.lost | self.still_broken | self.forgotten
        of_tasks = sorted({*map(run.capability_of, self.worse_tasks)})
        self.touched = [name for name in dict.fromkeys([*below, *self.lower, *of_tasks]) if name]
        self.hurt = list(dict.fromkeys([*self.levels["slipped"], *self.surely_lower]))

    @property
    def worse(self) -> str:
        """yes: beyond chance. some: tasks were lost. unknown, partly: too little has looked."""
        if self.unchanged:
            return "unchanged"
        if self.hurt:
            return "yes"
        if self.levels["behind"] or self.lower or self.worse_tasks:
            return "some"
        if self.untested and (self.stale or not self.scores):
            return "unknown"
        return "partly" if self.levels["unmeasured"] else "no"


def _is_lower(group: ChangeSummary) -> bool:
    fall = (group.score_before or 0) - (group.score_after or 0)
    return group.after < group.before or (group.after == group.before and fall >= NOTICEABLE)


def _is_surely_lower(group: ChangeSummary) -> bool:
    passes = group.after < group.before and not group.could_be_chance
    return passes or (group.is_graded and (group.score_high or 0) < 0)


def _advice(run: Reading) -> str:
    explained = run.waiting or run.status.conflicts or run.settings["method"] == "static"
    if not run.status.steps or run.status.commits or explained:
        return ""
    names = ("model", "gate", "writer", "agent", "project")
    settings = Settings(**{name: run.settings[name] for name in names if name in run.settings})
    return why_nothing_committed(run.entries, with_writer(settings))
