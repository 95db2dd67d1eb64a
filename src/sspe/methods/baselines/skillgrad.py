"""SkillGrad, re-implemented: diagnose, update the momentum, patch, and always commit."""

from typing import Literal

from pydantic import BaseModel

from sspe.core.refusals import oversize
from sspe.core.text import clip
from sspe.methods.asking import ask, ask_json
from sspe.methods.baselines.common import findings, unchecked
from sspe.methods.candidate import Draft
from sspe.methods.cases import Case, batch_cases
from sspe.methods.operators import TOO_LONG, Diagnoses, own_diagnosis
from sspe.methods.rewrite.analyst import DIAGNOSIS_LENGTH
from sspe.methods.rewrite.replies import read_draft
from sspe.methods.step import Step, Update
from sspe.runtime.budget import together
from sspe.runtime.calls import Unusable

MAX_THEMES = 3


class Sighting(BaseModel):
    id: str
    kind: Literal["operation", "workflow", "mixed"] = "mixed"
    section: str = ""
    description: str
    remedy: str
    absorbs: list[str] = []


class Note(BaseModel):
    task: str
    pattern: str = ""
    gap: str = ""
    change: str = ""


class Overlay(BaseModel):
    """The momentum call's reading of one batch."""

    patterns: list[Sighting]
    tasks: list[Note] = []
    themes: list[str] = []


class Pattern(BaseModel):
    latest: Sighting
    steps: list[int]
    remedies: list[str]  # only ever added to

    def __str__(self) -> str:
        seen = self.latest
        earlier = "; ".join(remedy for remedy in self.remedies if remedy != seen.remedy)
        return (
            f"{seen.id} ({seen.kind}; section: {seen.section or 'none'}; steps seen: {self.steps}) "
            f"{seen.description} Best remedy: {seen.remedy} Earlier remedies: {earlier or 'none'}"
        )


class Momentum(BaseModel):
    """The record of patterns. The host keeps the counts and the history, so neither can be lost."""

    patterns: dict[str, Pattern] = {}

    def add(self, sighting: Sighting, number: int) -> None:
        names = dict.fromkeys([sighting.id, *sighting.absorbs])
        earlier = [self.patterns.pop(name) for name in names if name in self.patterns]
        remedies = [remedy for pattern in earlier for remedy in pattern.remedies]
        self.patterns[sighting.id] = Pattern(
            latest=sighting,
            steps=sorted({number, *(step for pattern in earlier for step in pattern.steps)}),
            remedies=list(dict.fromkeys([*remedies, sighting.remedy])),
        )

    def __str__(self) -> str:
        return "\n".join(map(str, sorted(self.patterns.values(), key=lambda p: -len(p.steps))))


class SkillGrad:
    async def step(self, step: Step) -> Update:
        momentum = Momentum.model_validate(step.state)
        diagnoses = await _diagnose(step)
        cases = batch_cases(step, step.episodes, diagnoses)
        if step.index == 0:  # as in the original, the first patch comes before any record
            draft = await _patch(step, cases, momentum, None)
            await _advance(step, cases, momentum)
        else:
            draft = await _patch(step, cases, momentum, await _advance(step, cases, momentum))
        result = unchecked(step, draft.skill, draft.summary) if draft.skill else draft.summary
        found = findings(step, result, diagnoses=diagnoses, momentum=str(momentum))
        return Update(draft.skill or step.skill, momentum.model_dump(), found)


async def _diagnose(step: Step) -> Diagnoses:
    cases = batch_cases(step, step.episodes)
    texts = await together(
        *(ask(step, "baselines/skillgrad-diagnose", str, case=case) for case in cases)
    )
    return {
        e.task.identity: clip(
            text or ("It passed." if e.passed else own_diagnosis(e)), DIAGNOSIS_LENGTH
        )
        for e, text in zip(step.episodes, texts, strict=True)
    }


async def _advance(step: Step, cases: list[Case], momentum: Momentum) -> Overlay | None:
    overlay = await ask_json(
        step, "baselines/skillgrad-momentum", Overlay, cases=cases, record=str(momentum)
    )
    if overlay:
        overlay.themes = overlay.themes[:MAX_THEMES]
        for sighting in overlay.patterns:
            momentum.add(sighting, step.index + 1)
    return overlay


async def _patch(
    step: Step, cases: list[Case], momentum: Momentum, overlay: Overlay | None
) -> Draft:
    parent, failure = step.skill, "the patcher gave no usable skill"

    def read(text: str) -> Draft:
        nonlocal failure
        draft = read_draft(text, parent)
        if draft.skill is None:
            return draft
        candidate = parent.revised(draft.skill.body)  # the body only: no reference files
        if candidate == parent:
            return Draft(None, "the patcher left the skill as it was")
        if faults := oversize(parent, candidate, step.settings.max_skill_tokens):
            failure = TOO_LONG
            raise Unusable("\n".join(faults))
        return Draft(candidate, draft.summary)

    draft = await ask(
        step, "baselines/skillgrad-patch", read, cases=cases, record=str(momentum), overlay=overlay
    )
    return draft or Draft(None, failure)
