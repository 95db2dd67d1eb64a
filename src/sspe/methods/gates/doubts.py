"""Failures that no revision should chase: wrong answers, and tasks that contradict each other."""

from collections import Counter
from collections.abc import Sequence

from sspe.core.data import Task
from sspe.core.entries import Attempt, Pair
from sspe.core.likeness import Likeness, answer_of, gives
from sspe.methods.gates.evidence import Evidence
from sspe.methods.gates.ledger import Account, Conflict

TRADES_FOR_A_CONFLICT = 2
FEWEST_A_SIDE, MOST_A_SIDE = 2, 64
FEWEST_FOR_A_RULE, SHARE_FOR_A_RULE = 4, 0.15  # of odd tasks with one answer: they are not lone


def suspects(account: Account, tasks: Sequence[Task]) -> list[Task]:
    notes = account.notes
    odd = [task for task in tasks if task.identity in notes and notes[task.identity].suspect]
    alike = Counter(map(answer_of, odd))
    many = max(FEWEST_FOR_A_RULE, SHARE_FOR_A_RULE * len(tasks))
    return [task for task in odd if alike[answer_of(task)] < many]


def standing_conflict(evidence: Evidence) -> Conflict | None:
    """It ends when one side is retired or corrected, and the capability then starts afresh."""
    account, active = evidence.account, evidence.step.catalog.active
    if not (conflict := account.conflict):
        return None
    new, old = ({answer_of(task) for task in active(side)} for side in (conflict.new, conflict.old))
    if not (new and old) or (new == old and new != {""}):
        account.conflict, account.misses, account.turned_down = None, 0, []
        account.awake = True
        return None
    return conflict if conflict.times >= TRADES_FOR_A_CONFLICT else None


def contested(evidence: Evidence, failure: Task) -> bool:
    """Whether a failure belongs to the new side of a conflict, which it then joins."""
    if not (conflict := standing_conflict(evidence)):
        return False
    if failure.identity in conflict.new:
        return True
    old = {answer_of(task) for task in evidence.step.catalog.active(conflict.old)}
    near = evidence.likeness.like(failure).keys() & {*conflict.new, *conflict.old}
    if joins := bool(near) and answer_of(failure) not in old - {""}:
        conflict.new = [*conflict.new, failure.identity][-MOST_A_SIDE:]
    return joins


def note_trade(own: Evidence, others: Sequence[Evidence], attempt: Attempt, *, exact: bool) -> None:
    """Count a refused candidate that fixed tasks at the cost of their like.

    Where results can be luck, the two sides must also have swapped their replies.
    """
    fixed = [pair for a in attempt.audits if a.bank == own.handle for pair in a.fixed]
    broke = [pair for audit in attempt.audits for pair in audit.broke]
    if min(len(fixed), len(broke)) < FEWEST_A_SIDE:
        return
    task, outcome = own.step.catalog.task, own.step.rollouts.journal.outcome
    tasks = {t.identity: t for evidence in (own, *others) for t in evidence.tasks}
    likeness = Likeness(list(tasks.values()))

    def contradict(new: Pair, old: Pair) -> bool:
        ours, theirs = answer_of(task(new.task)), answer_of(task(old.task))
        if ours == theirs:
            return exact and task(new.task).expectations != task(old.task).expectations
        replies = (outcome(mark.ref).execution.output for mark in (new.parent, old.candidate))
        return exact or all(map(gives, replies, (theirs, ours)))

    traded = [
        (new.task, old.task)
        for new in fixed
        for like in [likeness.like(task(new.task))]
        for old in broke
        if old.task in like and contradict(new, old)
    ]
    new, old = ({pair[side] for pair in traded} for side in (0, 1))
    if min(len(new), len(old)) < FEWEST_A_SIDE:
        return
    earlier = own.account.conflict
    if not (earlier and old.intersection(earlier.old)):
        earlier = Conflict(new=[], old=[], times=0)
    own.account.conflict = Conflict(
        new=sorted(new.union(earlier.new))[:MOST_A_SIDE],
        old=sorted(old.union(earlier.old))[:MOST_A_SIDE],
        times=earlier.times + 1,
    )
