"""Project a hand edit: keep what it gained, and mend what it broke."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

from sspe.core import rules
from sspe.core.data import Bank
from sspe.core.entries import Audit, Pair, Verdict
from sspe.core.skill import MAIN, Skill
from sspe.methods.algorithm import Turn
from sspe.methods.gates import Check, Gate, Suite
from sspe.methods.projection import Decision, Draft, audit_and_project
from sspe.methods.step import Step
from sspe.session.check.suite import Groups
from sspe.session.engine import Engine
from sspe.session.setup import with_writer
from sspe.store.skill_files import main_file, read_skill, write_file, write_skill


@dataclass(frozen=True)
class RepairGate:
    """Audits repairs of an edit that has been audited already."""

    gate: Gate
    edit: Skill
    found: list[Audit]

    async def audit(
        self, parent: Skill, candidate: Skill, suite: Suite, *, thorough: bool = True
    ) -> list[Audit]:
        if candidate == self.edit:
            return self.found
        # Always thorough: a loss that ended the audit early might be taken back below.
        audits = await self.gate.audit(parent, candidate, suite)
        # Failing where the old skill fails too is no dispute, so one unlucky run would count as
        # a lost gain. Against the edit it is a dispute, and is run again.
        gained = {pair.task for audit in self.found for pair in audit.fixed}
        lost = gained & {p.task for audit in audits for p in audit.pairs if not p.candidate.hard}
        doubted = tuple(t for check in suite for t in check.bank.tasks if t.identity in lost)
        if not doubted:
            return audits
        [again] = await self.gate.audit(
            self.edit, candidate, [Check("historical", Bank("", doubted))]
        )
        marks = {pair.task: pair.candidate for pair in again.pairs}

        def settled(pair: Pair) -> Pair:
            return pair.model_copy(update={"candidate": marks.get(pair.task, pair.candidate)})

        return [a.model_copy(update={"pairs": tuple(map(settled, a.pairs))}) for a in audits]


async def project_edit(
    engine: Engine, groups: Groups, old: Skill, gate: RepairGate, *, strict: bool
) -> Decision:
    step = Step(
        skill=old,
        episodes=(),
        state={},
        index=0,
        planned=0,
        settings=replace(with_writer(engine.settings), gate="careful"),
        catalog=groups.catalog,
        rollouts=engine.rollouts,
        calls=engine.calls("repair"),
        edit=gate.edit,
    )

    def accept(audits: Sequence[Audit]) -> Verdict:
        if strict and (broken := sum(len(audit.broke) for audit in audits)):
            return Verdict(admitted=False, reason=f"it breaks {broken}")
        verdict = rules.keeping_gains(gate.found)(audits)
        # A group that lost on balance owes no net gain, so a plain revert would pass there.
        owed = {pair.task for audit in rules.harmed(gate.found) for pair in audit.fixed}
        failing = {p.task for audit in audits for p in audit.pairs if not p.candidate.hard}
        if verdict.admitted and owed & failing:
            return Verdict(admitted=False, reason="it gives up some of the edit's gain")
        return verdict

    project = partial(Turn(step).writer.project, goal="edit", forecast="", risks=[], capsules=[])
    draft = Draft(gate.edit, "the owner's edit")
    return await audit_and_project(step, draft, groups.checks, gate, accept, project)


def write_beside(skill: Skill, edit: Path | None) -> Path:
    """NAME.repaired.md, or for several files FOLDER.repaired. Nothing is written over."""
    main = main_file(edit) if edit else Path(MAIN)
    several = len(skill.files) + len(skill.binaries) > 1
    if not several:
        stem, suffix = main.with_suffix(""), main.suffix
    elif edit and main.name == MAIN:
        stem, suffix = main.parent.resolve(), ""
    else:
        stem, suffix = main.with_suffix(""), ""
    tags = ("repaired" if number == 1 else f"repaired-{number}" for number in count(1))
    paths = (stem.with_name(f"{stem.name}.{tag}{suffix}") for tag in tags)
    path = next(p for p in paths if not p.exists() or _holds(p, skill))
    if several:
        write_skill(skill, path)
    else:
        write_file(path, skill.text.encode())
    return path


def _holds(path: Path, skill: Skill) -> bool:
    return main_file(path).is_file() and read_skill(path).digest == skill.digest
