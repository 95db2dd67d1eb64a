"""The paper's diagnoses, one call for each failure, and the momentum that sums them up."""

from sspe.core.data import Episode
from sspe.core.text import clip
from sspe.methods.asking import ask
from sspe.methods.cases import batch_cases
from sspe.methods.operators import Diagnoses, own_diagnosis
from sspe.methods.rewrite.parts import shown_parts
from sspe.methods.step import Step
from sspe.runtime.budget import together

DIAGNOSIS_LENGTH, MOMENTUM_LENGTH = 1500, 3000


async def analyse(step: Step, momentum: str) -> tuple[Diagnoses, str]:
    failed = [episode for episode in step.episodes if not episode.passed]
    if not (failed and step.settings.writes_rules):
        return {episode.task.identity: own_diagnosis(episode) for episode in failed}, momentum

    async def diagnose(episode: Episode) -> tuple[str, str]:
        [case] = batch_cases(step, [episode])
        parts = shown_parts(step.skill, [case], step.settings)
        text = await ask(step, "diagnose", str, case=case, parts=parts)
        return case.task, clip(text or own_diagnosis(episode), DIAGNOSIS_LENGTH)

    diagnoses = dict(await together(*map(diagnose, failed)))
    text = await ask(step, "momentum", str, momentum=momentum, diagnoses=list(diagnoses.values()))
    return diagnoses, clip(text or momentum, MOMENTUM_LENGTH)
