"""Run a check: compare the two sides, say what changed, and mend it if asked."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from sspe.adapters.models import address_owner
from sspe.core.errors import InputError, SspeError
from sspe.core.events import Listener, Phase
from sspe.core.skill import Skill
from sspe.core.text import counted
from sspe.evidence.drift import recheck_cache
from sspe.evidence.noise import Noise
from sspe.evidence.regression import likely_most_runs
from sspe.evidence.reruns import Reruns
from sspe.evidence.runner import Runner
from sspe.methods.algorithm import mend_edit
from sspe.methods.step import Step
from sspe.readers.tasks import Sources
from sspe.runtime.rollouts import Job
from sspe.session.check.findings import Report
from sspe.session.check.repair import RepairJudge
from sspe.session.check.results import CheckResult, GroupCheck, Repair, TaskChange
from sspe.session.check.skills import Checked, CheckedSource, read_sides, write_repair
from sspe.session.check.suite import Groups, groups_to_check
from sspe.session.check.upgrade import Upgrade
from sspe.session.estimate import estimate_evaluations
from sspe.session.evaluate import Selection, select
from sspe.session.history.log import diff
from sspe.session.results import Estimate, spending
from sspe.session.settings import MODELS
from sspe.session.setup import method_options
from sspe.store.journal import Journal
from sspe.store.records import Spend

UPGRADED = (
    "Another model or agent now follows the skill, so a task may have broken though no line "
    "changed. Say outright what the earlier one did without being told."
)


@dataclass(frozen=True)
class Checker:
    """Runs or estimates one check. Building one spends nothing."""

    old: Checked
    new: Checked
    selection: Selection
    groups: Groups
    upgrade: Upgrade | None  # what runs the new side, if not what runs the old
    repair: bool
    strict: bool  # one broken task is a regression, whatever else its group gains

    def estimate(self) -> Estimate:
        engine, tasks = self.selection.engine, self.groups.tasks
        sides = [(engine, self.old.skill), (self.upgrade or engine, self.new.skill)]
        rounds = likely_most_runs([len(members) for members in self.groups.members.values()])
        matches = 1 + engine.settings.repairs if self.repair else 1
        estimate = estimate_evaluations(sides, tasks, most=rounds * matches)
        notes = ["The higher figures are for an agent whose results vary, and are run again."]
        notes += ["Before it says safe, some 20 more runs show that the agent reads the edit."]
        if self.repair:
            notes += ["A repair also takes a model call, which is not priced here."]
        if self.selection.run:
            notes += ["Results that the run holds cost nothing."]
        return estimate.model_copy(update={"notes": estimate.notes + notes})

    async def run(self) -> CheckResult:
        engine, upgrade = self.selection.engine, self.upgrade
        earlier = self.selection.journal.spend()
        jobs = [
            Job(side.skill, task) for side in (self.old, self.new) for task in self.groups.tasks
        ]
        async with self.selection.running(jobs), upgrade.beside() if upgrade else nullcontext():
            if not self.selection.run:  # a run has its own watch
                await recheck_cache(engine.rollouts, jobs)
            engine.emit(Phase(f"Comparing on {counted(len(self.groups.tasks), 'task')}"))
            old, new = self.old.skill, self.new.skill
            runner = Runner(engine.rollouts, old, Noise())
            new_runner = Runner(upgrade.rollouts, old, Noise()) if upgrade else runner
            paired, tasks = Reruns(runner, old, new, new_runner), self.groups.members
            report = await Report.of(paired, tasks, engine.settings, strict=self.strict)
            if report.verdict.admitted or not self.repair:
                return self._result(report, earlier)
            engine.emit(Phase("Repairing the edit"))
            judge = RepairJudge(report, self.groups, self.strict)
            try:
                return self._result(report, earlier, await self._repaired(judge))
            except SspeError as error:  # the verdict is paid for, and stands
                error.so_far = self._result(report, earlier).model_dump()
                raise

    def _result(self, report: Report, earlier: Spend, repair: Repair | None = None) -> CheckResult:
        now, groups = self.selection.engine.budget.spend, report.groups.items()
        return CheckResult.model_validate(
            {
                **dict(report.overall),
                **spending(now, since=earlier),
                "old": self.old.name,
                "new": self.new.name,
                "verdict": report.in_words("The upgrade" if self.upgrade else "The edit"),
                "groups": self._by_group(report),
                "fixed": [self._change(report, h, t) for h, group in groups for t in group.fixed],
                "broke": [self._change(report, h, t) for h, group in groups for t in group.broke],
                "per_task": report.costs,
                "over_limit": report.over_limit,
                "warnings": report.warnings,
                "repair": repair,
            }
        )

    async def _repaired(self, judge: RepairJudge) -> Repair:
        engine = self.selection.engine
        guidance = f"{engine.settings.guidance} {UPGRADED if self.upgrade else ''}".strip()
        settings = method_options(engine.settings, self.new.skill, catalog=self.groups.catalog)
        step = Step(
            skill=self.old.skill,
            episodes=(),
            state={},
            index=0,
            planned=0,
            # The judge holds the limits, on all the tasks.
            settings=replace(
                settings,
                gate="careful",
                guidance=guidance,
                max_task_tokens=None,
                max_task_cost=None,
                max_task_seconds=None,
            ),
            catalog=self.groups.catalog,
            rollouts=judge.edit.paired.new_runner.rollouts,
            calls=engine.calls("repair"),
            edit=self.new.skill,
        )
        decision = await mend_edit(step, judge)
        last, skill = decision.attempts[-1], decision.skill
        if not last.verdict.admitted:
            return Repair(reason=last.verdict.reason if judge.reports else decision.reason)
        paths = list(map(str, write_repair(skill, self.new)))
        return Repair(
            reason=last.summary,
            skill=skill.text,
            parts=skill.parts,
            path=next(iter(paths), None),
            paths=paths,
            diff=diff(self.new.skill, skill),
            groups=self._by_group(judge.reports[skill.digest]),
            per_task=judge.reports[skill.digest].costs,
        )

    def _by_group(self, report: Report) -> dict[str, GroupCheck]:
        return {self.groups.names[handle]: report.figures(handle) for handle in report.groups}

    def _change(self, report: Report, handle: str, identity: str) -> TaskChange:
        task, runs = report.paired.tasks[identity], report.paired.outcomes[identity]
        old, new = report.typical(identity)
        return TaskChange(
            id=task.label,
            group=self.groups.names[handle],
            input=task.text,
            old_output=old.execution.output,
            new_output=new.execution.output,
            feedback=min(new, old, key=lambda run: run.value).score.feedback,
            runs=2 * len(runs),
            old_score=fmean(before.score.soft for before, _ in runs),
            new_score=fmean(after.score.soft for _, after in runs),
        )


@contextmanager
def prepared(
    old: CheckedSource,
    new: CheckedSource,
    sources: Sources,
    folder: Path | None,
    options: Mapping[str, Any],
    emit: Listener,
    *,
    repair: bool = False,
    strict: bool = False,
    dry: bool = False,
    cache: Path | None = None,
) -> Iterator[Checker]:
    """Yield a checker for the two sides. `options` may hold `new_executor` or `new_agent`."""
    if not sources and not folder:
        raise InputError("Name the tasks to check on, or give --run DIR to use a run's own.")
    shared = dict(options)
    executor, agent = shared.pop("new_executor", None), shared.pop("new_agent", None)
    if address_owner(executor) in ("served", "openai") and shared.get("base_url"):
        models = (shared.get(name) for name in MODELS)
        shared["base_url_for"] = address_owner(executor, *models)
    sides = None if folder else read_sides(old, new, None)
    # The placeholders of either skill decide how the tasks are read.
    both = sides and Skill.of_parts({"old": sides[0].skill.body, "new": sides[1].skill.body})
    with select(sources, folder, shared, emit, skill=both, dry=dry) as selection:
        before, after = sides or read_sides(old, new, selection.run)
        groups, engine = groups_to_check(selection, tasks_given=bool(sources)), selection.engine
        given = [before.in_working_tree, after.in_working_tree]
        for side in given:
            side.refuse_task_files({task.source for task in groups.tasks})
        # Either side's file may be the one that the application reads, so both get each version.
        project = engine.suite.project
        if not any(source.locations for source in project.sources):
            project.sources = given
        if cache and not (folder or dry):  # a run keeps its own
            _keep_results(selection, cache)
        upgrade = None if executor is None and agent is None else Upgrade(engine, executor, agent)
        if upgrade:
            upgrade.prepare(groups.tasks)
            if own := sum(task.agent is not None for task in groups.tasks):
                engine.notify(f"On both sides, {counted(own, 'task')} will keep their own agent.")
        elif before.skill.digest == after.skill.digest:
            engine.notify("The two skills are the same.")
        if repair:
            if not engine.settings.repairs:
                raise InputError(
                    "--repair needs at least 1 try, and the limit on repairs is 0. "
                    "Raise it with --projections."
                )
            cap = method_options(engine.settings, after.skill).max_skill_tokens
            if after.skill.is_single and after.skill.tokens > cap:
                raise InputError(
                    f"The edit is about {after.skill.tokens} tokens long, so no repair would fit "
                    "the size cap. Raise --max-skill-tokens."
                )
            engine.models.writer()
        with closing(selection.journal):
            yield Checker(before, after, selection, groups, upgrade, repair, strict)


def _keep_results(selection: Selection, cache: Path) -> None:
    """Store results in the cache, and raise each cap by what earlier checks have spent."""
    cache.mkdir(parents=True, exist_ok=True)
    selection.session.journal = Journal(cache, create=True)
    engine, spend = selection.engine, selection.journal.spend()
    caps = engine.settings
    engine.settings = replace(
        caps,
        max_rollouts=caps.max_rollouts and caps.max_rollouts + spend.rollouts,
        max_tokens=caps.max_tokens and caps.max_tokens + spend.tokens,
        max_cost=caps.max_cost and caps.max_cost + spend.known_cost,
    )
