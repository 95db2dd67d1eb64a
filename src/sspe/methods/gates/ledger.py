"""What the careful gate carries from step to step. It is bounded for each capability."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, Self

from pydantic import BaseModel, Field, TypeAdapter

from sspe.methods.agent_kinds import Conduct, Kind

MOST_NOTES = 200  # for each capability
MOST_PROMISED = 4  # waiting changes whose scores are kept
RISE = 0.1  # of a score, for its task to count as fixed
FIRST_PATIENCE, LEAST_PATIENCE, PATIENCE_FOR_ALL_FAILING = 4, 1, 9  # misses in a row
SLIGHT, FEWEST_COMPARED = 0.1, 6  # a mean fall from the best, on this many tasks, is no worry
UNKNOWN = 0.3  # the score assumed for a task that has never run


def version_of(digest: str) -> str:
    return digest[:8]


@dataclass  # which parses twice as fast as a model
class Note:
    """What is known of one task, under skills that were committed."""

    now: float | None = None  # its latest score
    version: str = ""  # of the skill that gave it
    before: float | None = None  # a running mean of its scores under earlier skills
    best: float | None = None  # its score under the capability's best skill
    fixed: int = 0  # the number of the change after which it last rose
    shown: int = 0  # proposals that it was shown to
    suspect: bool = False  # its answer is at odds with those of its like

    def history(self, version: str) -> float:
        """Its usual score, without the run under this skill, whose luck a test must not use."""
        known = [self.before, self.now if self.version != version else None]
        scores = [score for score in known if score is not None]
        return sum(scores) / len(scores) if scores else UNKNOWN

    @property
    def fails(self) -> bool:
        return self.now is not None and self.now < 1


NOTES = TypeAdapter(dict[str, Note])


class Conflict(BaseModel):
    """Like tasks with other answers: each revision that fixed the one side broke the other."""

    new: list[str]
    old: list[str]
    times: int = 1


class Account(BaseModel):
    """One capability."""

    packed: str = "{}"  # the notes, as JSON: most steps touch few accounts
    best: str = ""  # digest of the skill under which it did best
    admitted: str = ""  # digest of a gain that has not been seen in use yet
    reviewed: int = 0  # the number of the change at which it was last held against its best
    slipped: bool = False
    restorations: int = 0  # tried in vain on the skill that was last reviewed
    misses: int = 0  # proposals in a row that came to nothing
    rested: int = 0  # batches with failures since its last proposal
    awake: bool = False  # its open failures may get a step of their own
    turned_down: list[tuple[str, str, str]] = Field(default_factory=list)  # digest, what, why
    conflict: Conflict | None = None

    @cached_property
    def notes(self) -> dict[str, Note]:
        """By identity, oldest first."""
        return NOTES.validate_json(self.packed)

    def see(self, identity: str, score: float, version: str, change: int) -> Note:
        note = self.notes.get(identity) or self.notes.setdefault(identity, Note())
        if note.now is not None and note.version != version:
            note.before = round(note.history(version), 3)
            note.fixed = change if score >= note.now + RISE else note.fixed
        note.now, note.version = round(score, 3), version
        if version == version_of(self.best):
            note.best = note.now
        return note

    def stands_at_best(self, digest: str, change: int) -> None:
        self.best, self.reviewed, self.slipped, self.restorations = digest, change, False, 0
        for note in self.notes.values():
            note.best = note.now if note.version == version_of(digest) else None

    def trails_best(self, digest: str) -> bool:
        """A small gain after a long slide is no new best."""
        ran = (n for n in self.notes.values() if n.version == version_of(digest))
        falls = [n.best - n.now for n in ran if n.best is not None and n.now is not None]
        return len(falls) >= FEWEST_COMPARED and sum(falls) > 0

    @property
    def may_have_slipped(self) -> bool:
        """As far as the runs show that audits have made anyway."""
        later = (n for n in self.notes.values() if n.version != version_of(self.best))
        falls = [n.best - n.history("") for n in later if n.best is not None]
        return self.slipped or len(falls) < FEWEST_COMPARED or fmean(falls) > SLIGHT

    def pack(self) -> None:
        """Past the limit, open failures and tasks that a change fixed stay longest."""
        if "notes" not in vars(self):
            return
        surplus = max(0, len(self.notes) - MOST_NOTES)
        old = list(self.notes.items())[: MOST_NOTES // 2 + surplus] if surplus else []
        for identity, _ in sorted(old, key=lambda n: n[1].fails or n[1].fixed > 0)[:surplus]:
            del self.notes[identity]
        self.packed = NOTES.dump_json(self.notes, exclude_defaults=True).decode()


class Ledger(BaseModel):
    accounts: dict[str, Account] = Field(default_factory=dict)
    agents: dict[str, Conduct] = Field(default_factory=dict)
    skill: str = ""  # digest, at the last step
    changes: int = 0  # of the skill, by whomever
    gains: int = 0  # that the gate admitted
    writing: str = ""  # digest of the options under which proposals missed
    # By skill, capability and task: the scores of changes that wait. They count once in use.
    promised: dict[str, dict[str, dict[str, float]]] = Field(default_factory=dict)
    rejections: int = 0  # by a person, that the open failures were last tried under

    @classmethod
    def of(cls, state: Mapping[str, Any], skill: str) -> Self:
        """The ledger as it stands now that `skill` is in use."""
        ledger = cls.model_validate(state.get("ledger") or _from_format_1(state))
        ledger.changes += ledger.skill not in ("", skill)
        ledger.skill = skill
        for handle, scores in ledger.promised.pop(skill, {}).items():
            for task, score in scores.items() if handle in ledger.accounts else ():
                note = ledger.accounts[handle].see(task, score, version_of(skill), ledger.changes)
                note.suspect &= note.fails
        for account in ledger.accounts.values():
            if account.admitted == skill:
                account.admitted = ""
                if not (account.slipped or account.trails_best(skill)):
                    account.stands_at_best(skill, ledger.changes)
        return ledger

    def promise(self, skill: str, scores: dict[str, dict[str, float]]) -> None:
        self.promised = dict([*(self.promised | {skill: scores}).items()][-MOST_PROMISED:])

    def patience(self, account: Account) -> int:
        """Misses before a rest: more where much still fails, once proposals are known to help."""
        scores = [note.now for note in account.notes.values() if note.now is not None]
        earned = LEAST_PATIENCE + round(PATIENCE_FOR_ALL_FAILING * (1 - fmean(scores or [0])))
        earned += all(agent.kind != Kind.NOISY for agent in self.agents.values())  # a try is cheap
        return min(earned, FIRST_PATIENCE + max(0, self.gains - 1))

    def account(self, handle: str) -> Account:
        if handle not in self.accounts:
            self.accounts[handle] = Account(best=self.skill, reviewed=self.changes)
        return self.accounts[handle]


def _from_format_1(state: Mapping[str, Any]) -> dict[str, Any]:
    accounts = {
        handle: {
            "packed": json.dumps(
                {task: {"now": 0} for task in capability.get("failures", ())}
                | {task: {"now": 1, "fixed": 1} for task in capability.get("guards", ())}
            )
        }
        for handle, capability in state.get("capabilities", {}).items()
    }
    return {"accounts": accounts, "agents": state.get("agents", {})}
