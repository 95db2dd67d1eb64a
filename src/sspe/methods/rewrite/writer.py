"""The model proposes, repairs and shortens a skill."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sspe.core import refusals, rote
from sspe.core.entries import Cause
from sspe.core.skill import MAIN_PART, Skill, unified_diff
from sspe.core.text import count_tokens, headline
from sspe.evidence.ablation import lines_by_use
from sspe.methods.asking import ask
from sspe.methods.candidate import Draft, Goal
from sspe.methods.cases import Case, batch_cases
from sspe.methods.examples import Example, add_examples, extended, split_examples, unretired, usable
from sspe.methods.operators import TOO_LONG, Brief, Repair, host_refusals
from sspe.methods.rewrite.parts import shown_parts
from sspe.methods.rewrite.replies import read_draft
from sspe.methods.step import Step
from sspe.runtime.calls import Unusable

ASIDE = re.compile(r"^<(diagnosis|rewrite)>(.*?)</\1>", re.DOTALL | re.MULTILINE)
DIAGNOSIS_LENGTH = 400
BY_ROTE = "It only names the tasks that were shown. State the rule that covers others like them."


class ModelWriter:
    """Asks the model for the rules, and adds worked examples that the model does not see."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.shown: dict[str, Case] = {}  # in any prompt of this step

    async def propose(self, brief: Brief) -> list[Draft]:
        step = self.step
        rules, held = self._split(step.skill)
        held = unretired(step, held)
        cases = batch_cases(step, brief.episodes, brief.diagnoses)
        others = usable(step, brief.earlier or (), brief.episodes)
        learnt = rules.lines_not_in(step.start or rules)
        drafts = await self._write(
            "learn" if step.settings.rules.races else "propose",
            Goal.GAIN,
            rules,
            cases,
            brief=brief,
            earlier=[*map(Example.of, others)],
            held=len(held),
            rewrite=brief.earlier is not None and rules.is_single and bool(learnt),
        )
        revision, *rewrites = drafts
        tasks = usable(step, brief.examples, brief.episodes) if rules.is_single else []
        if not (brief.example_count and (tasks or held)):
            return [self._joined(draft, held) for draft in drafts]
        if held and revision.skill and not rewrites:
            rewrites = [replace(revision, kind="rewrite")]
        examples = extended(held, tasks, brief.example_count)
        both = self._joined(replace(revision, kind="rules and examples"), examples)
        if step.start and not step.policy:  # no line is the owner's, so examples can stand alone
            rules, examples = step.start, extended(examples, others, len(others))
        alone = self._joined(Draft(rules, "worked examples", kind="examples"), examples)
        return [self._joined(revision, held), *rewrites, both, alone]

    async def project(self, repair: Repair) -> Draft:
        cases = [case for setback in repair.setbacks for case in setback.cases]
        parent = self._split(repair.parent)[0]
        rules, held = self._split(repair.setbacks[-1].skill)
        changes = [unified_diff(repair.parent, setback.skill) for setback in repair.setbacks]
        if self.step.settings.rules.races:  # both texts are shown, and only a short diff adds more
            short = len(changes[-1]) < len(rules.render())
            changes = [*[""] * len(changes[1:]), changes[-1] if short else ""]
        drafts = await self._write(
            "project",
            repair.goal,
            rules,
            cases,
            repair=repair,
            parent=shown_parts(parent, cases, self.step.settings),
            changes=changes,
        )
        return self._joined(drafts[0], held)

    async def shorten(self) -> Draft:
        journal, skill = self.step.rollouts.journal, self.step.skill
        needed = lines_by_use(journal, skill, "needed", "covered", "unsure").values()
        return (await self._write("shorten", Goal.SHORTER, skill, (), needed=[*needed]))[0]

    def _split(self, skill: Skill) -> tuple[Skill, list[Example]]:
        return split_examples(skill, MAIN_PART) if skill.is_single else (skill, [])

    def _joined(self, draft: Draft, examples: Sequence[Example]) -> Draft:
        if not (draft.skill and examples):
            return draft
        return replace(draft, skill=add_examples(self.step, draft.skill, MAIN_PART, examples))

    async def _write(
        self, template: str, goal: Goal, base: Skill, cases: Sequence[Case], **values: Any
    ) -> list[Draft]:
        """The revision, and after it the whole rewrite if one was given."""
        step, settings, too_long = self.step, self.step.settings, False
        self.shown |= {case.task: case for case in cases}
        parts = shown_parts(base, cases, settings)
        cut = [part.name for part in parts if part.is_cut]

        def checked(text: str) -> Draft:
            nonlocal too_long
            draft = read_draft(text, base, edit_scripts=settings.edit_scripts, cut=cut)
            if draft.skill in (step.skill, self._split(step.skill)[0]) and template != "project":
                return Draft(None, "the writer left the skill as it was")
            if draft.skill:
                cap = settings.max_skill_tokens
                too_long = bool(refusals.oversize(step.skill, draft.skill, cap))
                if faults := self._faults(draft.skill, base, goal, repairing=template == "project"):
                    raise Unusable("\n".join(faults))
            return draft

        def read(text: str) -> list[Draft]:
            aside = {match[1]: match[2] for match in ASIDE.finditer(text)}
            drafts = [checked(ASIDE.sub("", text))]
            with suppress(Unusable):  # the first candidate is not worth asking for again
                if "rewrite" in aside and (whole := checked(f"<skill>{aside['rewrite']}</skill>")):
                    drafts.append(replace(whole, summary="a whole rewrite", kind="rewrite"))
            diagnosis = headline(" ".join(aside.get("diagnosis", "").split()), DIAGNOSIS_LENGTH)
            return [replace(draft, diagnosis=diagnosis) for draft in drafts]

        present = base.lines()
        learnt = [line for line in present if line not in step.policy]
        drafts = await ask(
            step,
            template,
            read,
            cases=cases,
            parts=parts,
            size=count_tokens(step.skill.render()),
            owner=settings.owner_rule != "free" and len(learnt) < len(present),
            learnt=learnt,
            **values,
        )
        if too_long and not drafts:
            return [Draft(None, TOO_LONG, cause=Cause.TOO_LONG)]
        return drafts or [Draft(None, "the writer gave no usable skill")]

    def _faults(self, skill: Skill, base: Skill, goal: Goal, *, repairing: bool) -> list[str]:
        step = self.step
        shown = [step.catalog.task(task) for task in self.shown]
        faults = host_refusals(step, skill, shown)
        size = count_tokens(step.skill.render())
        if goal == Goal.SHORTER and count_tokens(skill.render()) >= size:
            faults.append(f"With its references, it is not shorter than its {size} tokens now.")
        added = skill.lines_not_in(base) if repairing and step.settings.rules.races else []
        if added and all(rote.quoted(Skill.of(line), shown) for line in added):
            faults.append(BY_ROTE)
        return faults
