"""Notice answers that look wrong, and tasks that contradict each other."""

from collections.abc import Iterable, Sequence

from sspe.core.catalog import Catalog
from sspe.core.data import Episode, Task
from sspe.core.entries import Audit, Pair
from sspe.core.likeness import Likeness, answer_of, gives
from sspe.methods.gates.careful.context import Context
from sspe.methods.state import TRADES_FOR_A_CONFLICT, CapabilityState, ConflictState, sides

MIN_A_SIDE, MAX_A_SIDE = 2, 64


def add_suspects(own: CapabilityState, failures: Sequence[Episode], tasks: Sequence[Task]) -> None:
    """Mark the failures whose answer differs from that of similar tasks. That only warns."""
    likeness = Likeness(tasks)
    for episode in failures:
        task, reply = episode.task, episode.outcome.execution.output
        if not (task.pinned or task.identity in own.suspects) and likeness.at_odds(task, reply):
            own.suspects.append(task.identity)


def traded(
    context: Context, audits: Sequence[Audit], least: int = MIN_A_SIDE
) -> ConflictState | None:
    """The like tasks that swapped their replies: some were fixed, and the others broke."""
    fixed = [pair for audit in audits if audit.role == "current" for pair in audit.fixed]
    broke = [pair for audit in audits for pair in audit.broke]
    if min(len(fixed), len(broke)) < least:
        return None
    task, outcome = context.step.catalog.task, context.step.rollouts.journal.outcome
    likeness = Likeness(context.pooled(a.bank for a in audits if a.fixed or a.broke))

    def contradict(new: Pair, old: Pair) -> bool:
        ours, theirs = answer_of(task(new.task)), answer_of(task(old.task))
        if ours == theirs:
            return task(new.task).expectations != task(old.task).expectations
        replies = (outcome(mark.ref).execution.output for mark in (new.parent, old.candidate))
        return all(map(gives, replies, (theirs, ours)))

    trades = []
    for pair in fixed:
        like = likeness.like(task(pair.task))
        trades += [(pair.task, p.task) for p in broke if p.task in like and contradict(pair, p)]
    new, old = (sorted({trade[side] for trade in trades}) for side in (0, 1))
    return ConflictState(new=new, old=old) if min(len(new), len(old)) >= least else None


def are_strays(context: Context, handle: str, trade: ConflictState) -> bool:
    """Whether the new side is only doubtful answers, after which the old answer still came."""
    sides = {*trade.new, *trade.old}
    latest = next((task for task in reversed(context.memory.stream(handle)) if task in sides), None)
    return latest in trade.old and set(trade.new) <= set(context.state.capability(handle).suspects)


def add_trade(own: CapabilityState, trade: ConflictState) -> None:
    earlier = own.conflict
    if earlier and set(trade.old) & set(earlier.old):
        new, old = sorted({*trade.new, *earlier.new}), sorted({*trade.old, *earlier.old})
        trade = ConflictState(new=new[:MAX_A_SIDE], old=old[:MAX_A_SIDE], times=earlier.times + 1)
    own.conflict = trade


def repeat_trade(capabilities: Iterable[CapabilityState]) -> None:
    """Count one more trade, as when the writer offers a refused change again."""
    for own in capabilities:
        if own.conflict:
            own.conflict.times += 1


def has_ended(own: CapabilityState, catalog: Catalog) -> bool:
    """Whether one side of a confirmed conflict has been retired or corrected."""
    confirmed = own.conflict is not None and own.conflict.times >= TRADES_FOR_A_CONFLICT
    return confirmed and not sides(own, catalog)


def uncontested(context: Context, handle: str, failures: Sequence[Episode]) -> list[Episode]:
    """Add the failures on the new side of a conflict to it, and return the others."""
    own = context.state.capability(handle)
    if not (own.conflict and (found := sides(own, context.step.catalog))):
        return list(failures)
    known = {task.identity: task for task in (*context.evidence(handle), *found[0], *found[1])}
    likeness, old = Likeness(list(known.values())), {*map(answer_of, found[1])} - {""}
    involved = {*own.conflict.new, *own.conflict.old}
    contested = [
        e.task.identity
        for e in failures
        if answer_of(e.task) not in old and involved & {e.task.identity, *likeness.like(e.task)}
    ]
    own.conflict.new = [*dict.fromkeys([*own.conflict.new, *contested])][-MAX_A_SIDE:]
    return [episode for episode in failures if episode.task.identity not in contested]
