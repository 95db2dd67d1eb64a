"""A revision on its way from the writer to a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from sspe.core.edits import edits_between
from sspe.core.entries import Attempt, Audit, Cause, Edit, Verdict
from sspe.core.skill import Skill


class Goal(StrEnum):
    """What a candidate must do to replace its parent. None of them allows a loss."""

    GAIN = "gain"
    RESTORE = "restore"  # gain on capabilities that have slipped from their best
    SHORTER = "shorter"
    EDIT = "edit"  # keep the gains of the owner's edit


@dataclass(frozen=True)
class Draft:
    """What a writer returns. Without a skill it is a no-update, and `summary` says why."""

    skill: Skill | None
    summary: str
    forecast: str = ""
    cause: Cause = Cause.DECLINED


@dataclass(frozen=True)
class Candidate:
    parent: Skill
    skill: Skill
    summary: str = ""
    forecast: str = ""
    shown: frozenset[str] = frozenset()  # tasks that any call leading to it was shown

    @cached_property
    def edits(self) -> list[Edit]:
        return edits_between(self.parent, self.skill)


@dataclass(frozen=True)
class Ruling:
    """A gate's answer, with its evidence."""

    verdict: Verdict
    audits: Sequence[Audit]
    lesson: Sequence[Audit] | None = None  # the part that a repair may see. None: all
    repairable: bool = True


@dataclass(frozen=True)
class Decision:
    skill: Skill  # the first admissible candidate, or else the parent
    attempts: tuple[Attempt, ...]
    reason: str
    cause: Cause | None
