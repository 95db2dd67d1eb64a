"""Judge the repairs of an edit: each must keep what it gained, and mend what it broke."""

from dataclasses import dataclass, field, replace

from sspe.core.entries import Cause, Verdict
from sspe.core.options import MethodOptions
from sspe.core.skill import Skill
from sspe.methods.candidate import Ruling
from sspe.session.check.findings import Report
from sspe.session.check.sides import Match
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
        verdict = report.verdict
        if verdict.admitted and await self._gives_up_gains(Match(self.edit.new, side), report):
            reason = "it gives up some of the edit's gain"
            verdict = Verdict(admitted=False, cause=Cause.LOST_EDIT, reason=reason)
        return Ruling(verdict, report.audits)

    async def _gives_up_gains(self, against_edit: Match, repair: Report) -> bool:
        before = self.found.groups
        gained = {h: [t.task for t in group.fixed] for h, group in before.items() if group.fixed}
        if not gained:
            return False
        # A group that lost on balance owes no net gain, so a plain revert would pass there.
        return any(
            before[handle].regressed or repair.groups[handle].net < before[handle].net
            for handle, group in (await against_edit.compare(gained, strict=True)).items()
            if group.regressed
        )
