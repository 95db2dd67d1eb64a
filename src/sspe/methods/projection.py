"""Audit and project (lines 12 to 30 of Algorithm 1). Steps, compaction and repairs all use it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from sspe.core.entries import Attempt
from sspe.core.rules import Acceptance
from sspe.core.skill import Skill
from sspe.methods.gates import Gate, Suite
from sspe.methods.step import Step


@dataclass(frozen=True)
class Draft:
    """What a writer returns. Without a skill it is a no-update, and `summary` says why."""

    skill: Skill | None
    summary: str
    forecast: str = ""
    too_long: bool = False


Tried = Sequence[tuple[Skill, Attempt]]


@dataclass(frozen=True)
class Decision:
    skill: Skill  # the first admissible candidate, or else the parent
    attempts: tuple[Attempt, ...]
    reason: str


async def audit_and_project(
    step: Step,
    draft: Draft,
    suite: Suite,
    gate: Gate,
    accept: Acceptance,
    project: Callable[[Tried], Awaitable[Draft]],
) -> Decision:
    parent, reason = step.skill, ""
    tried: list[tuple[Skill, Attempt]] = []
    while (candidate := draft.skill) is not None:
        may_repair = len(tried) < step.settings.repairs
        audits = await gate.audit(parent, candidate, suite, thorough=may_repair)
        lost = set(parent.lines_not_in(candidate))
        attempt = Attempt(
            skill=step.keep(candidate),
            summary=draft.summary,
            audits=tuple(audits),
            verdict=accept(audits),
            removed=tuple(line for line in step.policy if line in lost),
        )
        tried.append((candidate, attempt))
        reason = attempt.verdict.reason
        if attempt.verdict.admitted:
            return Decision(candidate, tuple(a for _, a in tried), reason)
        if not may_repair:
            return Decision(parent, tuple(a for _, a in tried), reason)
        draft = await project(tried)
    return Decision(
        parent, tuple(a for _, a in tried), "; ".join(filter(None, (reason, draft.summary)))
    )
