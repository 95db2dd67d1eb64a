"""Take tasks into a run: roles for new ones, and corrections of old ones."""

import time
from collections.abc import Sequence

from sspe.core import splits
from sspe.core.catalog import Placement
from sspe.core.data import Task
from sspe.core.errors import BadField
from sspe.core.observation import REPORTED, Observation, lesson, revised, superseded
from sspe.core.text import counted
from sspe.readers.tasks import grouped_by_file, several_ungrouped_files
from sspe.session.engine import Engine
from sspe.session.intake.planner import Planner
from sspe.session.intake.recognition import duplicates, recognize
from sspe.session.intake.revising import Reviser
from sspe.session.intake.roles import describe_roles, discovers
from sspe.session.intake.roles import refuse_too_few as refuse_too_few
from sspe.store.erasure import Erased as Erased
from sspe.store.folder import Run

Reports = list[tuple[int, Observation]]  # each with its position in the inbox


class Intake:
    """Adds tasks and reports to a run. It needs the run's lock."""

    def __init__(self, run: Run, engine: Engine, planner: Planner) -> None:
        self.run, self.engine, self.planner = run, engine, planner
        self.settings, self.notify = engine.settings, engine.notify
        self._inbox_position = 0
        self._mended = False

    def add(self, tasks: Sequence[Task], *, reread: bool = False) -> None:
        """Take in the tasks of files. `reread`: the user has chosen other columns than before."""
        reviser, now = Reviser(self.run, self.engine, self.planner), time.time()
        if tasks or not self._mended:
            self.store(reviser.mended(duplicates(tasks, self.run.catalog)))
            self._mended = True
        if not (tasks := self._not_erased(tasks, reread=reread)):
            return
        self._decide_boundaries(tasks, trickling=False)
        given = self._distinct(grouped_by_file(tasks) if self.run.setup.grouped_by_file else tasks)
        catalog = self.run.catalog
        new = [
            p.model_copy(update={"time": now, "source": reviser.source_of_file(p.task)})
            for p in self._place([t for key, t in given.items() if key not in catalog.placements])
        ]
        for note in describe_roles(new, catalog, banks=self.settings.needs_banks) if new else ():
            self.notify(note)
        self._commit(new, reviser.reread(given) + reviser.gone(given, reread=reread))

    def reported(self) -> Reports:
        """What applications have reported, and the run has not taken in."""
        reports = list(self.run.journal.read("inbox", Observation, self._inbox_position))
        catalog, erased = self.run.catalog, self.run.erased.tasks if reports else set()
        fresh = []
        for position, seen in reports:
            task = catalog.recognize(self.run.located(seen.task))
            known = catalog.placements.get(task.identity)
            if task.identity not in erased and not (known and known.inbox >= position):
                fresh.append((position, seen.model_copy(update={"task": task})))
        if reports and not fresh:
            self._inbox_position = reports[-1][0]
        return fresh

    def add_reported(self, reports: Reports) -> None:
        known, reviser = self.run.catalog.placements, Reviser(self.run, self.engine, self.planner)
        changed: dict[str, Placement] = {}
        new: dict[str, Task] = {}
        stamps = {}
        for position, seen in reports:
            task, key = seen.task, seen.task.identity
            if not self._usable(task):
                continue
            stamps[key] = {"inbox": position, "time": seen.time, "source": REPORTED}
            if key not in known:
                new[key] = superseded(new[key], task) if key in new else task
            elif placement := reviser.reported(changed.get(key, known[key]), seen):
                changed[key] = placement.model_copy(update={"inbox": position})
        if new:
            self._decide_boundaries(list(new.values()), trickling=True)
        placed = self._place(list(new.values()), trickling=True)
        stamped = [p.model_copy(update=stamps[p.task.identity]) for p in placed]
        self._commit(stamped, list(changed.values()))
        self._inbox_position = reports[-1][0] if reports else self._inbox_position

    def store(self, placements: Sequence[Placement]) -> None:
        if placements:
            with self.run.journal.transaction():
                for number, placement in enumerate(placements, self.run.catalog.records):
                    self.run.journal.append("task", str(number), placement)

    def _commit(self, new: list[Placement], changed: list[Placement]) -> None:
        """Store these, and stop holding out any task that they give away."""
        catalog = self.run.catalog
        exposed = splits.exposed(new + [p for p in changed if p.task.pinned], catalog)
        latest = {placement.task.identity: placement for placement in new + changed}
        known = (latest.get(identity) or catalog.placements.get(identity) for identity in exposed)
        if released := [p for p in known if p and p.role == "held_out"]:
            latest |= {p.task.identity: p.model_copy(update={"role": "stream"}) for p in released}
            self.notify(
                f"No longer held out: {counted(len(released), 'task')}, the first "
                f"{released[0].task.label}. A task that is taught gives it away."
            )
        self.store(list(latest.values()))

    def _place(self, new: list[Task], *, trickling: bool = False) -> list[Placement]:
        catalog, settings, can_score = self.run.catalog, self.settings, self.engine.can_score
        size, banks = settings.bank_size, settings.needs_banks
        return splits.place(new, catalog, size, can_score, banks=banks, trickling=trickling)

    def _not_erased(self, tasks: Sequence[Task], *, reread: bool) -> list[Task]:
        """Return the tasks that were not erased, each under the identity that the run knows."""
        if not tasks:
            return []
        erased, catalog = self.run.erased.tasks, self.run.catalog

        def is_erased(task: Task) -> bool:
            if erased and task.source_input and task.identity not in catalog.placements:
                # An erased task keeps no text, so only format 1's identity can find it.
                task = revised(task, input=task.source_input)
            return task.identity in erased

        allowed = self.run.erased.without(list(tasks), self.notify)
        known = recognize(allowed, catalog, reread=reread)
        return [task for task in known if not is_erased(task)]

    def _usable(self, reported: Task) -> bool:
        """Whether a report can become a task. A faulty one is left out, and stops nothing."""
        run = reported.recorded
        rated = not run or run.score or reported.answers or reported.expectations or reported.scorer
        if not (rated or (self.settings.scorer and self.engine.can_score(reported))):
            return False  # until somebody says what they made of it
        try:
            self.engine.prepare([reported])
        except BadField as error:
            self.notify(f"Left out the reported task {reported.label}, {error.fault}")
            return False
        return True

    def _decide_boundaries(self, tasks: list[Task], *, trickling: bool) -> None:
        """Decide from a run's first tasks whether groups, files or the model give capabilities."""
        if (setup := self.run.setup).discover is not None:
            return
        by_file = several_ungrouped_files(tasks)
        ungrouped = not by_file and all(task.group is None for task in tasks)
        many = trickling or len(tasks) >= splits.MIN_FOR_HELD_OUT
        discover = discovers(self.settings, many_ungrouped=many and ungrouped)
        self.run.record_setup(
            setup.model_copy(update={"discover": discover, "grouped_by_file": by_file})
        )
        if by_file and not discover:
            self.notify("Each file without groups counts as one group. --discover ignores that.")
        if ungrouped and discover:
            self.notify("The tasks have no groups, so the model will sort them into some.")
        elif ungrouped:
            self.notify("The tasks have no groups, so they count as one group.")

    def _distinct(self, tasks: list[Task]) -> dict[str, Task]:
        distinct: dict[str, Task] = {}
        repeats, clashes = [], []
        for task in tasks:
            if (first := distinct.setdefault(task.identity, task)) is task:
                continue
            repeats.append((task, first))
            if lesson(task) != lesson(first):
                clashes.append((task, first))
            if lesson(task) != lesson(first) or task.pinned:
                distinct[task.identity] = superseded(first, task)
        if repeats:
            task, first = (clashes or repeats)[0]
            clash = " with another answer, and the newer or pinned one holds" if clashes else ""
            self.notify(
                f"An input counts once. {counted(len(repeats), 'repeat')}: "
                f"{task.where} repeats {first.where}{clash}."
            )
        return distinct
