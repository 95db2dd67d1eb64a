"""Where each capability stands, read from the state. Nothing is run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sspe.core.catalog import Catalog
from sspe.core.data import Bank, Task
from sspe.core.likeness import answer_of
from sspe.methods.agent_kinds import Conduct
from sspe.methods.gates.doubts import TRADES_FOR_A_CONFLICT, suspects
from sspe.methods.gates.ledger import Account, Ledger
from sspe.methods.memory import UNFILED, Remembered


@dataclass(frozen=True)
class Standing:
    """A pass scores 1. Audits choose their tasks, so the scores are no random sample."""

    handle: str
    tasks: int  # that are its evidence
    scores: dict[str, float]  # each task's latest, by identity
    versions: dict[str, str]  # of the skill that gave each
    best_skill: str  # digest
    best_scores: dict[str, float]  # under that skill
    slipped: bool  # a paired test has shown it below its best
    resting: bool
    suspects: list[Task]
    conflict: tuple[list[Task], list[Task]] | None  # the new side, and the old


def standings(state: Mapping[str, Any], catalog: Catalog, skill: str) -> list[Standing]:
    """`skill`: the digest of the one in use."""
    ledger = Ledger.of(state, skill)

    def standing(bank: Bank, account: Account) -> Standing:
        notes = {
            t.identity: account.notes[t.identity] for t in bank.tasks if t.identity in account.notes
        }
        conflict = _sides(account, catalog)
        # More tasks of a conflict's new side are not lone mistakes, and may well be right.
        contested = set(map(answer_of, conflict[0])) if conflict else set()
        return Standing(
            handle=bank.handle,
            tasks=len(bank.tasks),
            scores={task: note.now for task, note in notes.items() if note.now is not None},
            versions={task: note.version for task, note in notes.items()},
            best_skill=account.best or skill,
            best_scores={task: note.best for task, note in notes.items() if note.best is not None},
            slipped=account.slipped,
            resting=account.misses >= ledger.patience(account),
            suspects=[t for t in suspects(account, bank.tasks) if answer_of(t) not in contested],
            conflict=conflict,
        )

    return [standing(bank, ledger.account(bank.handle)) for bank in evidence(state, catalog)]


def evidence(state: Mapping[str, Any], catalog: Catalog) -> list[Bank]:
    """Each capability's bank, and then its stream tasks. A logged task may not be runnable."""
    if catalog.discover:
        accounts = Ledger.of(state, "").accounts
        members = {
            handle: [*capability.bank, *accounts.get(handle, Account()).notes]
            for handle, capability in Remembered.model_validate(state).capabilities.items()
        }
        filed = {task for tasks in members.values() for task in tasks}
        members[UNFILED] = [t.identity for t in catalog.reserve() if t.identity not in filed]
    else:
        members = {
            handle: [
                *(task.identity for task in catalog.bank(handle).tasks),
                *catalog.stream_of(handle),
            ]
            for handle in catalog.handles.values()
        }
    banks = (Bank(h, tuple(catalog.active([*dict.fromkeys(ids)]))) for h, ids in members.items())
    return [bank for bank in banks if bank.tasks]


def known_agents(state: Mapping[str, Any]) -> dict[str, Conduct]:
    return Ledger.of(state, "").agents


def _sides(account: Account, catalog: Catalog) -> tuple[list[Task], list[Task]] | None:
    if not account.conflict or account.conflict.times < TRADES_FOR_A_CONFLICT:
        return None
    new, old = catalog.active(account.conflict.new), catalog.active(account.conflict.old)
    answers = {*map(answer_of, new)}, {*map(answer_of, old)}
    return (new, old) if new and old and (answers[0] != answers[1] or answers[0] == {""}) else None
