"""A revision on its way from the writer to a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from sspe.core.edits import Swaps
from sspe.core.entries import Attempt, Audit, Cause, Edit, Kind, Verdict
from sspe.core.skill import Skill


class Goal(StrEnum):
    """What a candidate must do to replace its parent. None of them allows a loss."""

    GAIN = "gain"
    FIX = "fix"  # pass the pinned tasks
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
    kind: Kind = "rules"
    diagnosis: str = ""  # of the failures that it was written for
    swaps: Swaps = frozenset()


@dataclass(frozen=True)
class Candidate:
    parent: Skill
    skill: Skill
    shown: frozenset[str] = frozenset()  # tasks that any call leading to it was shown


@dataclass(frozen=True)
class Ruling:
    """A gate's answer, with its evidence."""

    verdict: Verdict
    audits: Sequence[Audit]
    # What a repair may see; None is all. With an admitted candidate: losses worth one repair.
    lesson: Sequence[Audit] | None = None
    guilty: Sequence[Edit] = ()  # the edits that the harm was traced to
    repairable: bool = True
    losses: int = 0  # to choose between two admitted candidates


@dataclass(frozen=True)
class Decision:
    skill: Skill  # the admitted candidate, or else the parent
    attempts: tuple[Attempt, ...]
    reason: str
    cause: Cause | None
