"""How the baselines record a step."""

from typing import Any

from sspe.core.entries import Attempt, Findings, Verdict
from sspe.core.skill import Skill
from sspe.methods.step import Step


def unchecked(step: Step, candidate: Skill, summary: str) -> Attempt:
    verdict = Verdict(admitted=True, reason="this method checks nothing")
    return Attempt(skill=step.keep(candidate), summary=summary, verdict=verdict)


def findings(step: Step, result: Attempt | str, **rest: Any) -> Findings:
    """`result` is the step's one candidate, or why there was none."""
    filed = {e.task.identity: step.catalog.handle_of(e.task) for e in step.episodes}
    if isinstance(result, str):
        return Findings(reason=result, filed=filed, **rest)
    return Findings(reason=result.verdict.reason, attempts=(result,), filed=filed, **rest)
