"""Run the projection loop on a hand edit, with the check as its judge."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from sspe.core.entries import Audit, Verdict
from sspe.core.skill import Skill
from sspe.methods.algorithm import Turn
from sspe.methods.projection import Decision, Draft, audit_and_project
from sspe.methods.step import Step


class Ruling(NamedTuple):
    verdict: Verdict
    audits: tuple[Audit, ...]


async def mend_edit(step: Step, judge: Callable[[Skill], Awaitable[Ruling]]) -> Decision:
    rulings: list[Ruling] = []

    class Gate:
        async def audit(self, parent: Skill, candidate: Skill, *_: Any, **__: Any) -> list[Audit]:
            rulings.append(await judge(candidate))
            return list(rulings[-1].audits)

    project = partial(Turn(step).writer.project, goal="edit", forecast="", risks=[], capsules=[])
    draft = Draft(step.edit, "the owner's edit")
    return await audit_and_project(step, draft, [], Gate(), lambda _: rulings[-1].verdict, project)
