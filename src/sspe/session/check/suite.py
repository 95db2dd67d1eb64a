"""The tasks that a check runs, in groups."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from sspe.core.catalog import Catalog, Placement
from sspe.core.data import Role, Task
from sspe.core.errors import InputError
from sspe.core.text import counted
from sspe.methods.state import UNFILED
from sspe.session.evaluate import Selection
from sspe.session.intake.roles import roles_of
from sspe.session.narration import capability_name
from sspe.session.results import NO_GROUP
from sspe.session.status import capability_tasks
from sspe.store.folder import Run

MAX_GUARDS, MAX_TAUGHT = 16, 96  # the latest, of each capability


@dataclass
class Groups:
    """Each group is a bank with an opaque handle, so that a repair's prompt names none."""

    members: dict[str, list[Task]] = field(default_factory=dict)  # by handle
    names: dict[str, str] = field(default_factory=dict)  # by handle
    catalog: Catalog = field(default_factory=Catalog)

    @property
    def tasks(self) -> list[Task]:
        return [task for tasks in self.members.values() for task in tasks]

    def add(self, name: str, tasks: list[Task], role: Role = "bank") -> None:
        """Add a group of the tasks that are new. A repair may quote only a `stream` task."""
        known = self.catalog.placements
        fresh = {task.identity: task for task in tasks if task.identity not in known}
        if not fresh:
            return
        for task in fresh.values():
            self.catalog.add(Placement(task=task, role=role, pool=name))
        handle = self.catalog.handles[name]
        self.names[handle] = name
        self.members[handle] = list(fresh.values())


def groups_to_check(selection: Selection, *, tasks_given: bool) -> Groups:
    run, groups = selection.run, Groups()
    if run and not tasks_given:
        _add_banks(groups, run, {task.identity for task in selection.tasks})
    else:
        _add_given(groups, selection)
    if not groups.members:
        raise InputError(
            "There is no task to check on, as held-out tasks are left out. Name a file with others."
        )
    return groups


def _add_given(groups: Groups, selection: Selection) -> None:
    run = selection.run
    roles = roles_of(selection.tasks, run, selection.session.settings) if run else {}
    by_group = defaultdict(list)
    for task in selection.tasks:
        if "held_out" not in (task.split, roles.get(task.identity)):
            by_group[task.group or NO_GROUP].append(task)
    if left_out := len(selection.tasks) - sum(map(len, by_group.values())):
        selection.engine.notify(f"Left out {counted(left_out, 'held-out task')}.")
    for name, tasks in by_group.items():
        groups.add(name, tasks)


def _add_banks(groups: Groups, run: Run, scorable: set[str]) -> None:
    catalog, guards = run.catalog, _guards(run)

    def add(name: str, tasks: Iterable[Task], role: Role = "bank") -> None:
        groups.add(name, [task for task in tasks if task.identity in scorable], role)

    for handle, tasks in capability_tasks(run).items():
        name = capability_name(handle, catalog) if handle != UNFILED else "unfiled"
        if bank := [task for task in tasks if task.identity in catalog.bank_order]:
            add(name, bank)
        else:  # the default learner sets no task aside
            add(name, [task for task in tasks if task.identity in scorable][-MAX_TAUGHT:], "stream")
        pinned = [task for task in tasks if task.pinned]
        add(f"{name} (guards)", [*pinned, *catalog.active(guards[handle][-MAX_GUARDS:])], "stream")


def _guards(run: Run) -> defaultdict[str, list[str]]:
    """By capability, the stream tasks that a commit fixed where its bank had nothing to show."""
    placements, guards = run.catalog.placements, defaultdict[str, list[str]](list)
    for attempt in filter(None, (entry.admitted for entry in run.journal.entries())):
        banked = [
            pair
            for audit in attempt.audits
            for pair in audit.pairs
            if audit.role != "historical" and placements[pair.task].role == "bank"
        ]
        if banked and all(pair.change <= 0 for pair in banked):
            for audit in attempt.audits:
                guards[audit.bank] += [pair.task for pair in audit.fixed]
    return guards
