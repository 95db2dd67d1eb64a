"""Judge the repairs of an edit: each must keep what it gained, and mend what it broke."""

from dataclasses import dataclass, field, replace

from sspe.core.entries import Audit, Cause, Verdict
from sspe.core.options import MethodOptions
from sspe.core.skill import Skill
from sspe.methods.candidate import Ruling
from sspe.session.check.findings import Report, as_audit
from sspe.session.check.sides import Match, Side
from sspe.session.check.suite import Groups


@dataclass
class RepairJudge:
    edit: Match
    found: Report  # of the edit
    groups: Groups
    limits: MethodOptions
    strict: bool
    reports: dict[str, Report] = field(default_factory=dict)  # by the candidate's digest

    async def __call__(self, candidate: Skill) -> Ruling:
        if candidate == self.edit.new.skill:
            return Ruling(self.found.verdict, self.found.audits)
        side = replace(self.edit.new, skill=candidate)
        report = self.reports[candidate.digest] = await Report.of(
            Match(self.edit.old, side), self.groups.members, self.limits, strict=self.strict
        )
        if report.verdict.admitted and (lost := await self._lost_gains(side, report)):
            reason = "it gives up some of the edit's gain"
            verdict = Verdict(admitted=False, cause=Cause.LOST_EDIT, reason=reason)
            return Ruling(verdict, report.audits, lesson=lost)
        return Ruling(report.verdict, report.audits)

    async def _lost_gains(self, side: Side, repair: Report) -> list[Audit]:
        """Of the repair against the edit, on the tasks that the edit fixed."""
        before = self.found.groups
        gained = {h: [t.task for t in group.fixed] for h, group in before.items() if group.fixed}
        groups = await Match(self.edit.new, side).compare(gained, strict=True) if gained else {}
        # A group that lost on balance owes no net gain, so a plain revert would pass there.
        return [
            as_audit(handle, group)
            for handle, group in groups.items()
            if group.regressed
            and (before[handle].regressed or repair.groups[handle].net < before[handle].net)
        ]
