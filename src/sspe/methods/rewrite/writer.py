"""The model proposes, repairs and shortens a skill."""

from collections.abc import Sequence
from typing import Any

from sspe.core import refusals
from sspe.core.data import Episode
from sspe.core.entries import Cause
from sspe.core.skill import Skill, unified_diff
from sspe.core.text import count_tokens
from sspe.methods.asking import ask
from sspe.methods.candidate import Draft, Goal
from sspe.methods.cases import Case, batch_cases
from sspe.methods.gates.base import Policy
from sspe.methods.operators import TOO_LONG, Analysis, Repair, host_refusals
from sspe.methods.rewrite.parts import shown_parts
from sspe.methods.rewrite.replies import read_draft
from sspe.methods.step import Step
from sspe.runtime.calls import Unusable


class ModelWriter:
    def __init__(self, step: Step, policy: Policy) -> None:
        self.step, self.policy = step, policy
        self.episodes: Sequence[Episode] = ()

    async def propose(
        self,
        episodes: Sequence[Episode],
        analysis: Analysis,
        current: Sequence[str],
        turned_down: Sequence[tuple[str, str]],
    ) -> Draft:
        self.episodes, cases = episodes, batch_cases(episodes, analysis.diagnoses)
        values = {"momentum": analysis.momentum, "turned_down": turned_down}
        return await self._write("propose", Goal.GAIN, self.step.skill, cases, **values)

    async def project(self, repair: Repair) -> Draft:
        cases = [case for setback in repair.setbacks for case in setback.cases]
        return await self._write(
            "project",
            repair.goal,
            repair.setbacks[-1].skill,
            cases,
            repair=repair,
            parent=shown_parts(repair.parent, cases, self.step.settings),
            changes=[unified_diff(repair.parent, setback.skill) for setback in repair.setbacks],
        )

    async def shorten(self) -> Draft:
        return await self._write("shorten", Goal.SHORTER, self.step.skill, ())

    async def _write(
        self, template: str, goal: Goal, base: Skill, cases: Sequence[Case], **values: Any
    ) -> Draft:
        step, settings, too_long = self.step, self.step.settings, False
        parts = shown_parts(base, cases, settings)
        size = count_tokens(step.skill.render())
        cut = [part.name for part in parts if part.is_cut]

        def read(text: str) -> Draft:
            nonlocal too_long
            draft = read_draft(text, base, edit_scripts=settings.edit_scripts, cut=cut)
            if draft.skill is None:
                return draft
            if draft.skill == step.skill:
                return Draft(None, "the writer left the skill as it was")
            too_long = bool(refusals.oversize(step.skill, draft.skill, settings.max_skill_tokens))
            faults = host_refusals(step, draft.skill, self.episodes)
            if goal == Goal.SHORTER and count_tokens(draft.skill.render()) >= size:
                faults.append(f"With its references, it is not shorter than its {size} tokens now.")
            if faults:
                raise Unusable("\n".join(faults))
            return draft

        present = step.skill.lines()
        learnt = [line for line in present if line not in step.policy]
        guarded = (settings.owner_lines or self.policy.owner_lines) != "free"
        draft = await ask(
            step,
            template,
            read,
            cases=cases,
            parts=parts,
            size=size,
            edits=self.policy.asks_for_edits,
            owner=guarded and len(learnt) < len(present),
            learnt=learnt,
            **values,
        )
        if too_long and not draft:
            return Draft(None, TOO_LONG, cause=Cause.TOO_LONG)
        return draft or Draft(None, "the writer gave no usable skill")
