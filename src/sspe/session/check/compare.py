"""Audit an edit with the careful gate, and say what it fixed and broke."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sspe.adapters.tasks import Sources
from sspe.core import stats
from sspe.core.entries import Audit, Pair
from sspe.core.errors import InputError, SspeError
from sspe.core.events import Listener, Phase
from sspe.methods.gates import DECISIVE_LEAD, CarefulGate
from sspe.session.check.repair import RepairGate, project_edit, write_beside
from sspe.session.check.results import CheckResult, GroupCheck, Repair, TaskChange
from sspe.session.check.suite import Groups, groups_to_check
from sspe.session.estimate import DISPUTED, estimate_evaluation
from sspe.session.evaluate import Selection, select
from sspe.session.history.log import diff
from sspe.session.history.versions import Version, VersionSource, read_version
from sspe.session.results import Estimate, spending
from sspe.store.journal import Spend


@dataclass(frozen=True)
class Checker:
    """Building one spends nothing."""

    old: Version
    new: Version
    selection: Selection
    groups: Groups
    repair: bool
    strict: bool  # one broken task is a regression, whatever else its group gains

    def estimate(self) -> Estimate:
        engine, tasks = self.selection.engine, self.groups.tasks
        longer = max(self.old.skill, self.new.skill, key=lambda skill: skill.tokens)
        repairs = self.repair * engine.settings.repairs
        reruns = DISPUTED * 2 * (DECISIVE_LEAD - 1)
        likely, high = (
            estimate_evaluation(engine, longer, tasks, times)
            for times in (2, 1 + (1 + repairs) * (1 + reruns))
        )
        notes = [f"The higher figures assume that the skills differ on {DISPUTED:.0%} of tasks."]
        notes += ["A repair also takes a model call, which is not priced here."] * self.repair
        notes += ["Results that the run holds cost nothing."] * bool(self.selection.run)
        highs = {f"{name}_high": getattr(high, name) for name in ("rollouts", "tokens", "cost")}
        return likely.model_copy(update={**highs, "notes": likely.notes + notes})

    async def run(self) -> CheckResult:
        engine, old, new = self.selection.engine, self.old.skill, self.new.skill
        async with engine.running(self.selection.journal):
            earlier = engine.budget.spend
            engine.emit(Phase(f"Comparing on {len(self.groups.tasks)} tasks"))
            gate = CarefulGate(engine.rollouts, self.groups.state.agents)
            audits = await gate.audit(old, new, self.groups.checks)
            result = self._result(audits, earlier)
            if not (result.regressed and self.repair):
                return result
            engine.emit(Phase("Repairing the edit"))
            try:
                return self._result(
                    audits, earlier, await self._repaired(RepairGate(gate, new, audits))
                )
            except SspeError as error:  # the verdict is paid for, and stands
                error.so_far = self._result(audits, earlier).model_dump()
                raise

    def _result(
        self, audits: list[Audit], earlier: Spend, repair: Repair | None = None
    ) -> CheckResult:
        engine, groups = self.selection.engine, self._by_group(audits)
        overall = _compared([pair for audit in audits for pair in audit.pairs])
        spent = Spend(**{n: v - getattr(earlier, n) for n, v in engine.budget.spend})
        return CheckResult.model_validate(
            {
                **dict(overall),
                **spending(spent),
                "old": self.old.name,
                "new": self.new.name,
                "regressed": any(group.regressed for group in groups.values()),
                "verdict": _verdict(overall, groups),
                "groups": groups,
                "fixed": [self._change(a, pair) for a in audits for pair in a.fixed],
                "broke": [self._change(a, pair) for a in audits for pair in a.broke],
                "repair": repair,
            }
        )

    async def _repaired(self, gate: RepairGate) -> Repair:
        decision = await project_edit(
            self.selection.engine, self.groups, self.old.skill, gate, strict=self.strict
        )
        last = decision.attempts[-1]
        if not last.verdict.admitted:
            return Repair(reason=decision.reason)
        return Repair(
            reason=last.summary,
            skill=decision.skill.text,
            path=str(write_beside(decision.skill, self.new.path)) if self.new.is_stored else None,
            diff=diff(self.new.skill, decision.skill),
            groups=self._by_group(last.audits),
        )

    def _by_group(self, audits: Sequence[Audit]) -> dict[str, GroupCheck]:
        return {
            self.groups.names[audit.bank]: GroupCheck(
                **dict(_compared(audit.pairs)),
                regressed=bool(audit.broke) if self.strict else audit.net < 0,
            )
            for audit in audits
        }

    def _change(self, audit: Audit, pair: Pair) -> TaskChange:
        task = self.groups.catalog.task(pair.task)
        old, new = (self.selection.journal.outcome(m.ref) for m in (pair.parent, pair.candidate))
        return TaskChange(
            id=task.label,
            group=self.groups.names[audit.bank],
            input=task.text,
            old_output=old.execution.output,
            new_output=new.execution.output,
            feedback=(old if pair.candidate.hard else new).score.feedback,
            runs=pair.runs,
        )


@contextmanager
def prepared(
    old: VersionSource,
    new: VersionSource,
    sources: Sources,
    folder: Path | None,
    options: Mapping[str, Any],
    emit: Listener,
    *,
    repair: bool = False,
    strict: bool = False,
) -> Iterator[Checker]:
    if not sources and not folder:
        raise InputError("Name the tasks to check on, or give --run DIR to use a run's banks.")
    with select(sources, folder, options, emit) as selection:
        before, after = (read_version(source, selection.run) for source in (old, new))
        groups, engine = groups_to_check(selection, tasks_given=bool(sources)), selection.engine
        if before.skill.digest == after.skill.digest:
            engine.notify("The two skills are the same.")
        if repair:
            if not engine.settings.repairs:
                raise InputError("--repair needs --projections of at least 1.")
            if after.skill.tokens > engine.settings.max_skill_tokens:
                raise InputError(
                    f"The edit is about {after.skill.tokens} tokens long, so no repair would fit "
                    "the size cap. Raise --max-skill-tokens."
                )
            engine.evolution_model()
        yield Checker(before, after, selection, groups, repair, strict)


def _compared(pairs: Sequence[Pair]) -> stats.Comparison:
    return stats.compare([p.parent.hard for p in pairs], [p.candidate.hard for p in pairs])


def _verdict(overall: stats.Comparison, groups: dict[str, GroupCheck]) -> str:
    """Names no group, so that it is safe as Markdown too."""
    counts = (
        f"The edit fixed {overall.repairs} and broke {overall.regressions} of {overall.tasks} tasks"
    )
    if any(group.regressed for group in groups.values()):
        return counts + (
            ": the mean rose, and hides the loss." if overall.after > overall.before else "."
        )
    if overall.regressions:
        return f"{counts}, and no group lost more than it gained. With --strict this would fail."
    if not overall.before:
        return f"{counts}. The old skill passes none, so no regression could show."
    return f"{counts}."
