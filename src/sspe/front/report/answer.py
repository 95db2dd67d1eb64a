"""The top of the page: whether anything got worse, and how the skill scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from sspe.core.entries import NOTICEABLE
from sspe.core.stats import Comparison
from sspe.front.report.reading import Reading
from sspe.front.report.steps import StepView
from sspe.front.report.timeline import Timeline, value
from sspe.session.advice import why_nothing_committed
from sspe.session.results import BeforeAndAfter, before_and_after
from sspe.session.settings import Settings
from sspe.session.setup import with_writer


@dataclass(frozen=True)
class Answer:
    unchanged: bool
    scores: BeforeAndAfter | None
    stale: bool  # the skill has changed since it was measured
    unscored: int  # held-out tasks that the last measurement lacks
    levels: dict[str, list[str]]  # capabilities by their standing
    lower: dict[str, Comparison]  # groups whose held-out score fell
    surely_lower: list[str]
    lost: set[str]  # held-out tasks that passed at the start, and fail now
    broke: set[str]  # tasks that kept changes broke
    fixed: set[str]  # those that the same changes fixed
    still_broken: set[str]
    forgotten: set[str]  # others that once passed and now fail, where a capability has fallen
    touched: list[str]  # the capabilities and groups in which anything is worse
    breaking: list[StepView]
    untested: list[StepView]
    tested: int  # kept changes
    stopped: int  # revisions
    repaired: int  # steps
    dearer: list[StepView]  # kept changes that doubled what a task takes
    removed: dict[str, StepView]  # the owner's lines that the skill now lacks
    advice: str

    @property
    def worse_tasks(self) -> set[str]:
        return self.lost | self.still_broken | self.forgotten

    @property
    def hurt(self) -> list[str]:
        """The capabilities and groups that are worse beyond chance."""
        return list(dict.fromkeys([*self.levels["slipped"], *self.surely_lower]))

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


def answer(run: Reading, timeline: Timeline, steps: Sequence[StepView]) -> Answer:
    measurement, entries, known = run.measurement, run.entries, run.status.capabilities
    scores = before_and_after(measurement, run.catalog) if measurement else None
    stale = bool(measurement and entries[measurement.entry].skill != entries[-1].skill)
    groups = scores.groups if scores and not stale else {}
    lower = {name: group for name, group in groups.items() if _is_lower(group)}
    pairs = measurement.pairs if measurement else ()
    held_out = {task.identity for task in run.catalog.with_role("held_out")}
    had = {pair.task: value(pair.parent) for step in steps for pair in step.broke}
    kept = [(step, step.kept.attempt) for step in steps if step.kept]
    removed = {line: step for step, attempt in kept for line in attempt.removed}
    lines = set(run.current.lines())
    levels = {
        level: [name for name, each in known.items() if each.level == level]
        for level in ("slipped", "behind", "unmeasured")
    }
    pairs_now = [] if stale else [pair for pair in pairs if run.is_active(pair.task)]
    lost = {pair.task for pair in pairs_now if pair.parent.hard > pair.candidate.hard}
    still_broken = {
        task
        for task, (_, mark) in timeline.latest.items()
        if value(mark) <= had.get(task, 0) - NOTICEABLE or (had.get(task) == 1 and not mark.hard)
    }
    below = [*levels["slipped"], *levels["behind"]]
    fallen = {*below, *(name for step in steps for name in step.falls)}
    forgotten = {t for t in timeline.forgotten() - held_out if run.capability_of(t) in fallen}
    of_tasks = sorted({*map(run.capability_of, lost | still_broken | forgotten)})
    return Answer(
        unchanged=not any(entry.changed for entry in entries),
        scores=scores,
        stale=stale,
        unscored=len(held_out - {pair.task for pair in pairs}),
        levels=levels,
        lower=lower,
        surely_lower=[name for name, group in lower.items() if _is_surely_lower(group)],
        lost=lost,
        broke=set(had),
        fixed={task for step in steps if step.broke for task in step.fixed},
        still_broken=still_broken,
        forgotten=forgotten - still_broken - lost,
        touched=[name for name in dict.fromkeys([*below, *lower, *of_tasks]) if name],
        breaking=[step for step in steps if step.broke],
        untested=[step for step in steps if step.untested],
        tested=sum(bool(attempt.audits) for _, attempt in kept),
        stopped=sum(revision.stopped for step in steps for revision in step.revisions),
        repaired=sum(step.repaired for step in steps),
        dearer=[step for step, attempt in kept if attempt.cost and attempt.cost.doubled],
        removed={line: step for line, step in removed.items() if line not in lines},
        advice=_advice(run),
    )


def _is_lower(group: Comparison) -> bool:
    fall = (group.score_before or 0) - (group.score_after or 0)
    return group.after < group.before or (group.after == group.before and fall >= NOTICEABLE)


def _is_surely_lower(group: Comparison) -> bool:
    passes = group.after < group.before and not group.could_be_chance
    return passes or (group.is_graded and (group.score_high or 0) < 0)


def _advice(run: Reading) -> str:
    explained = run.waiting or run.status.conflicts or run.settings["method"] == "static"
    if not run.steps or run.status.commits or explained:
        return ""
    settings = Settings(**{name: run.settings[name] for name in ("model", "gate", "writer")})
    return why_nothing_committed(run.entries, with_writer(settings))
