"""Paired audits: the paper's gate, and a careful one that noise cannot fool."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from sspe.core import rules
from sspe.core.data import Bank, Task
from sspe.core.entries import Audit, AuditRole, Mark, Pair
from sspe.core.refusals import copied
from sspe.core.skill import Skill
from sspe.methods.state import Repeatability
from sspe.runtime.rollouts import Job, Rollouts

DECISIVE_LEAD = 4  # passes over failures, or the reverse, before a difference is believed
MOST_RUNS = 12
SOFT_CONFIRMATIONS = 4  # chance wins five times running once in 32
FIRST_WAVE = 2


class Check(NamedTuple):
    role: AuditRole
    bank: Bank


Suite = Sequence[Check]  # the current banks, any open failures, then the rest by risk


class Gate(Protocol):
    async def audit(
        self, parent: Skill, candidate: Skill, suite: Suite, *, thorough: bool = True
    ) -> list[Audit]:
        """`thorough`: a projection may follow, so find all the harm and not only the first."""


@dataclass
class Trial:
    """Every run of one task, under the parent (side 0) and the candidate (side 1)."""

    task: Task
    sides: tuple[list[Mark], list[Mark]]
    soft_is_chance: bool = False

    def lead(self, side: int) -> int:
        return sum(1 if mark.hard else -1 for mark in self.sides[side])

    @property
    def disputed(self) -> bool:
        return self.sides[0][0].hard != self.sides[1][0].hard

    def unsettled(self) -> list[int]:
        """The sides to run again before the task's result can be believed."""
        leads = self.lead(0), self.lead(1)
        if not self.disputed or leads[0] * leads[1] > 0:
            return []
        bar = 1 if 0 in leads else DECISIVE_LEAD
        return [s for s in (0, 1) if abs(leads[s]) < bar and len(self.sides[s]) < MOST_RUNS]

    def pair(self) -> Pair:
        leads = self.lead(0), self.lead(1)
        passed = [lead > 0 for lead in leads]
        wavered = any(abs(lead) < len(side) for lead, side in zip(leads, self.sides, strict=True))
        if wavered and min(map(abs, leads)) < DECISIVE_LEAD and leads[0] * leads[1] <= 0:
            # Undecided, so no difference is believed: take a result that both sides have shown.
            shown = {m.hard for m in self.sides[0]} & {m.hard for m in self.sides[1]}
            passed = [min(shown)] * 2
        old, new = (
            next(mark for mark in side if mark.hard == hard)
            for side, hard in zip(self.sides, passed, strict=True)
        )
        if self.soft_is_chance:
            new = new.model_copy(update={"soft": old.soft})
        return Pair(
            task=self.task.identity, parent=old, candidate=new, runs=sum(map(len, self.sides))
        )


class PaperGate:
    """One run of each task a side. The parent's results are reused."""

    def __init__(self, rollouts: Rollouts) -> None:
        self.rollouts = rollouts

    async def audit(
        self, parent: Skill, candidate: Skill, suite: Suite, *, thorough: bool = True
    ) -> list[Audit]:
        return _audits(suite, await _first_runs(self.rollouts, parent, candidate, suite))


class CarefulGate:
    def __init__(self, rollouts: Rollouts, agents: dict[str, Repeatability]) -> None:
        self.rollouts = rollouts
        self.agents = agents  # updated in place: it is part of the method's state

    async def audit(
        self, parent: Skill, candidate: Skill, suite: Suite, *, thorough: bool = True
    ) -> list[Audit]:
        audits: list[Audit] = []
        if any(check.role == "current" for check in suite):
            audits = await self._seek_gain(parent, candidate, suite)
            worth_repairing = thorough and any(audit.fixed for audit in audits)
            if not (worth_repairing or rules.strict_gain(audits).admitted):
                return audits
        rest = [check for check in suite if check.role in ("historical", "guard")]
        wave = len(rest) if thorough else FIRST_WAVE
        while rest and (thorough or not rules.harmed(audits)):
            audits += await self._compare(parent, candidate, rest[:wave])
            rest, wave = rest[wave:], 2 * wave
        return audits

    async def _seek_gain(self, parent: Skill, candidate: Skill, suite: Suite) -> list[Audit]:
        """Stop at the strongest kind of evidence that shows a gain."""
        audits = await self._compare(parent, candidate, [c for c in suite if c.role == "current"])
        for role in ("unseen", "seen"):
            if rules.gain(audits):
                break
            fair = [
                Check(c.role, Bank(c.bank.handle, tasks))
                for c in suite
                if c.role == role
                and (tasks := tuple(t for t in c.bank.tasks if not copied(t, candidate)))
            ]
            audits += await self._compare(parent, candidate, fair)
        return audits

    async def _compare(self, parent: Skill, candidate: Skill, suite: Suite) -> list[Audit]:
        skills = parent, candidate
        trials = await _first_runs(self.rollouts, parent, candidate, suite)
        disputed = [trial for trial in trials.values() if trial.disputed]
        # A repeatable agent still re-runs one task, or it could never be seen to change.
        trusted = [trial for trial in disputed if self._record(trial).proved]
        await self._rerun(skills, [(trial, side) for trial in trusted[:1] for side in (0, 1)])
        while wanted := [
            (t, s) for t in disputed if not self._record(t).proved for s in t.unsettled()
        ]:
            await self._rerun(skills, wanted)
        audits = _audits(suite, trials)
        if rules.gain(audits) == "bank" and sum(audit.net for audit in audits) == 0:
            await self._confirm_soft_gain(skills, list(trials.values()))
            return _audits(suite, trials)
        return audits

    async def _confirm_soft_gain(self, skills: tuple[Skill, Skill], trials: list[Trial]) -> None:
        differing = [t for t in trials if (pair := t.pair()).parent.soft != pair.candidate.soft]
        for replicate in range(1, SOFT_CONFIRMATIONS + 1):
            jobs = [Job(skill, trial.task, replicate) for skill in skills for trial in differing]
            marks = list(map(Mark.of, await self.rollouts.run(jobs, control=skills[0])))
            old, new = marks[: len(differing)], marks[len(differing) :]
            for trial, *again in zip(differing, old, new, strict=True):
                for side in (0, 1):
                    self._observe(trial, side, again[side])
            if rules.utility(new) <= rules.utility(old):
                for trial in differing:
                    trial.soft_is_chance = True
                return
            if all(self._record(trial).proved for trial in differing):
                return

    async def _rerun(self, skills: tuple[Skill, Skill], wanted: list[tuple[Trial, int]]) -> None:
        wanted = sorted(wanted, key=lambda item: -item[1])  # one skill's runs back to back
        jobs = [Job(skills[side], trial.task, len(trial.sides[side])) for trial, side in wanted]
        outcomes = await self.rollouts.run(jobs, control=skills[0])
        for (trial, side), outcome in zip(wanted, outcomes, strict=True):
            trial.sides[side].append(Mark.of(outcome))
            self._observe(trial, side, trial.sides[side][-1])

    def _observe(self, trial: Trial, side: int, mark: Mark) -> None:
        record, first = self._record(trial), trial.sides[side][0]
        if (mark.hard, mark.soft) != (first.hard, first.soft):
            record.agreements, record.disagreements = 0, record.disagreements + 1
        else:
            record.agreements += side  # the parent's re-runs may be stored ones, counted before

    def _record(self, trial: Trial) -> Repeatability:
        fingerprint = self.rollouts.agent_for(trial.task).fingerprint
        return self.agents.setdefault(fingerprint, Repeatability())


async def _first_runs(
    rollouts: Rollouts, parent: Skill, candidate: Skill, suite: Suite
) -> dict[str, Trial]:
    tasks = list({task.identity: task for check in suite for task in check.bank.tasks}.values())
    jobs = [Job(skill, task) for skill in (parent, candidate) for task in tasks]
    marks = list(map(Mark.of, await rollouts.run(jobs, control=parent)))
    return {
        task.identity: Trial(task, ([marks[index]], [marks[len(tasks) + index]]))
        for index, task in enumerate(tasks)
    }


def _audits(suite: Suite, trials: dict[str, Trial]) -> list[Audit]:
    return [
        Audit(
            bank=bank.handle,
            version=bank.version,
            role=role,
            pairs=tuple(trials[task.identity].pair() for task in bank.tasks),
        )
        for role, bank in suite
    ]
