"""What the learner knows of each capability, read from its state. Nothing is run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sspe.core.catalog import Catalog
from sspe.core.data import Task
from sspe.core.likeness import answer_of
from sspe.methods.state import MAX_RESTORATIONS, UNFILED, LearnerState, Remembered, sides

MISSES_TO_REST = 2


@dataclass(frozen=True)
class CapabilityFlags:
    handle: str
    slipped: bool  # a paired test has shown it below its best
    given_up: bool  # no more repairs of a slip are tried
    resting: bool
    suspects: list[Task]
    unfixed: list[Task]  # pinned tasks that were given up, and failed when they last ran
    conflict: tuple[list[Task], list[Task]] | None  # the new side, and the old


def capability_flags(
    state: Mapping[str, Any], catalog: Catalog, skill: str
) -> list[CapabilityFlags]:
    """Return the flags of each capability that has tasks. `skill`: the digest of the one in use."""
    learner, found = LearnerState.of(state), []
    for handle in tasks_by_capability(state, catalog):
        own = learner.capability(handle)
        conflict = sides(own, catalog)
        # More tasks of a conflict's new side are not lone mistakes, and may well be right.
        contested = set(map(answer_of, conflict[0])) if conflict else set()
        flags = CapabilityFlags(
            handle,
            slipped=own.slipped and learner.versions[-1:] == [skill],
            given_up=own.failed_restorations >= MAX_RESTORATIONS,
            resting=own.misses >= MISSES_TO_REST or bool(own.declined),
            suspects=[t for t in catalog.active(own.suspects) if answer_of(t) not in contested],
            unfixed=[t for t in catalog.active(own.failing) if t.version in learner.given_up],
            conflict=conflict,
        )
        found.append(flags)
    return found


def tasks_by_capability(state: Mapping[str, Any], catalog: Catalog) -> dict[str, list[Task]]:
    """Return each capability's bank tasks and then its stream tasks, runnable or not."""
    if catalog.discover:
        known = Remembered.model_validate(state).capabilities
        members = {handle: [*each.bank, *each.members] for handle, each in known.items()}
        filed = {task for tasks in members.values() for task in tasks}
        unfiled = [task.identity for task in catalog.reserve() if task.identity not in filed]
        members[UNFILED] = [*members.get(UNFILED, ()), *unfiled]
    else:
        members = {
            handle: [*(t.identity for t in catalog.bank(handle).tasks), *catalog.stream_of(handle)]
            for handle in catalog.handles.values()
        }
    active = {handle: catalog.active(dict.fromkeys(ids)) for handle, ids in members.items()}
    return {handle: tasks for handle, tasks in active.items() if tasks}
