"""What the baselines share: asking the model, and recording a step."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel

from sspe.core.entries import Attempt, Findings, Verdict
from sspe.core.skill import Skill
from sspe.methods.step import Step
from sspe.runtime.calls import read_json
from sspe.runtime.prompts import render

TOO_LONG = "the candidate could not fit under --max-skill-tokens"
T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


async def ask(
    step: Step,
    template: str,
    read: Callable[[str], T],
    schema: dict[str, Any] | None = None,
    **values: Any,
) -> T | None:
    def prompt(room: int) -> str:
        shared = {"room": room, "skill": step.skill, "settings": step.settings}
        return render("sspe.methods", f"baselines/{template}", **shared, **values)

    return await step.calls.ask(template, prompt, read, schema=schema)


async def ask_json(step: Step, template: str, shape: type[M], **values: Any) -> M | None:
    return await ask(step, template, read_json(shape), shape.model_json_schema(), **values)


def unchecked(step: Step, candidate: Skill, summary: str) -> Attempt:
    verdict = Verdict(admitted=True, reason="this method checks nothing")
    return Attempt(skill=step.keep(candidate), summary=summary, verdict=verdict)


def findings(step: Step, result: Attempt | str, **rest: Any) -> Findings:
    """`result` is the step's one candidate, or why there was none."""
    filed = {e.task.identity: step.catalog.handle_of(e.task) for e in step.episodes}
    if isinstance(result, str):
        return Findings(reason=result, filed=filed, **rest)
    return Findings(reason=result.verdict.reason, attempts=(result,), filed=filed, **rest)
