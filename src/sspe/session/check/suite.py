"""The tasks that a check runs, in groups."""

from collections import defaultdict
from dataclasses import dataclass, field

from sspe.core.catalog import Catalog, Placement
from sspe.core.data import Bank, Task, counted
from sspe.core.entries import AuditRole
from sspe.core.errors import InputError
from sspe.methods import SSPE_METHODS
from sspe.methods.gates import Check
from sspe.methods.state import State
from sspe.session.evaluate import Selection
from sspe.session.narration import capability_name
from sspe.session.results import NO_GROUP
from sspe.store.folder import Run


@dataclass
class Groups:
    """Each group is a bank with an opaque handle, so that a repair's prompt names none."""

    state: State  # the run's, where there is one: it knows whether the agent is repeatable
    checks: list[Check] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)  # by handle
    catalog: Catalog = field(default_factory=Catalog)

    @property
    def tasks(self) -> list[Task]:
        return [task for check in self.checks for task in check.bank.tasks]

    def add(self, name: str, tasks: list[Task], role: AuditRole = "historical") -> None:
        known = self.catalog.placements
        fresh = {task.identity: task for task in tasks if task.identity not in known}
        if not fresh:
            return
        for task in fresh.values():
            # Guards are stream tasks, which a skill may quote.
            place = Placement(task=task, role="stream" if role == "guard" else "bank", pool=name)
            self.catalog.add(place)
        handle = self.catalog.handles[name]
        self.names[handle] = name
        self.checks.append(Check(role, Bank(handle, tuple(fresh.values()))))


def groups_to_check(selection: Selection, *, tasks_given: bool) -> Groups:
    run = selection.run
    ours = run and run.setup.settings["method"] in SSPE_METHODS
    groups = Groups(State.model_validate(run.journal.snapshot().state if run and ours else {}))
    if run and not tasks_given:
        _add_banks(groups, run, {task.identity for task in selection.tasks})
    else:
        _add_given(groups, selection)
    if not groups.checks:
        raise InputError(
            "There is no task to check on: held-out tasks are left out, and a run needs banks. "
            "Name a file with other tasks."
        )
    return groups


def _add_given(groups: Groups, selection: Selection) -> None:
    roles = selection.run.catalog.role_of_likeness if selection.run else {}
    by_group = defaultdict(list)
    for task in selection.tasks:
        if "held_out" not in (task.split, roles.get(task.likeness)):
            by_group[task.group or NO_GROUP].append(task)
    if left_out := len(selection.tasks) - sum(map(len, by_group.values())):
        selection.engine.notify(f"Left out {counted(left_out, 'held-out task')}.")
    for name, tasks in by_group.items():
        groups.add(name, tasks)


def _add_banks(groups: Groups, run: Run, scorable: set[str]) -> None:
    catalog, capabilities = run.catalog, groups.state.capabilities

    def usable(identities: list[str]) -> list[Task]:
        return [catalog.task(identity) for identity in identities if identity in scorable]

    banks = {bank.handle: [task.identity for task in bank.tasks] for bank in catalog.banks()}
    if catalog.discover:
        banks = {handle: capability.bank for handle, capability in capabilities.items()}
        banks["unfiled"] = [task.identity for task in catalog.reserve()]  # less those added above
    for handle, bank in banks.items():
        name = capability_name(handle, catalog)
        groups.add(name, usable(bank))
        if handle in capabilities:
            groups.add(f"{name} (guards)", usable(capabilities[handle].guards), "guard")
