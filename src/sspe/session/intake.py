"""Take tasks into a run: roles for new ones, corrections of old ones, and batches."""

from collections import Counter, defaultdict
from pathlib import Path

from sspe.adapters.tasks import grouped_by_file, several_ungrouped_files
from sspe.core import splits
from sspe.core.catalog import Catalog, Placement
from sspe.core.data import Task, counted
from sspe.core.errors import BadField, InputError, redact, secrets
from sspe.methods import SSPE_METHODS
from sspe.session.engine import Engine
from sspe.session.settings import Settings
from sspe.store.folder import Run
from sspe.store.journal import Batch


def refuse_too_few(tasks: list[Task], settings: Settings) -> None:
    count = len({task.identity for task in tasks})
    if not count:
        raise InputError("No tasks were given. Name a task file.")
    if count < splits.FEWEST_TASKS and not settings.no_split:
        raise InputError(
            f"{count} distinct tasks are too few to split into a stream and a bank; that takes "
            f"{splits.FEWEST_TASKS}. Add tasks, or use --no-split to learn and audit on all of "
            "them, with every figure in-sample."
        )


def _as_stored(task: Task, hidden: list[str]) -> Task:
    """The journal keeps no key, and a task must be known again by what it does keep."""
    text = task.model_dump_json()
    stored = redact(text, hidden)
    return task if stored == text else Task.model_validate_json(stored)


def _differs(old: Task, new: Task) -> bool:
    """Of two tasks with one identity. Nearly all print alike, which spares hashing them."""
    was, now = (repr((t.expected, t.expectations, t.scorer, t.metadata)) for t in (old, new))
    return old.files != new.files or (was != now and old.version != new.version)


class Intake:
    """Only the holder of the run's lock may use it."""

    def __init__(self, run: Run, engine: Engine) -> None:
        self.run = run
        self.journal = run.journal
        self.engine = engine
        self.settings = engine.settings
        self.notify = engine.notify
        self._positions = {"inbox": 0, "batch": 0, "task": 0}
        self._passes: Counter[str] = Counter()  # how many batches hold each task
        self._waiting: dict[str, None] = {}  # stream tasks that lack a batch in some epoch
        self.planned = 0  # batches, done or not

    def add(self, tasks: list[Task], *, trickling: bool = False, reread: bool = False) -> None:
        """`reread`: the files are read in a new way, so what they gave before was a mistake."""
        if not tasks:
            return
        if hidden := secrets():
            tasks = [_as_stored(task, hidden) for task in tasks]
        self._decide_boundaries(tasks, trickling)
        catalog = self.run.catalog
        given = self._distinct(grouped_by_file(tasks) if self.run.setup.grouped_by_file else tasks)
        new = [task for task in given.values() if task.identity not in catalog.placements]
        placements = splits.place(
            new, catalog, self.settings.bank_size, self.engine.can_score, trickling=trickling
        )
        if not trickling:
            self._describe(placements, catalog)
            self._name_regrouped(given, catalog)
            placements += self._corrections(given, catalog)
            placements += self._retirements(given, catalog, reread=reread)
        with self.journal.transaction():
            first = self.journal.count("task")
            for number, placement in enumerate(placements, first):
                self.journal.append("task", str(number), placement)

    def add_reported(self) -> None:
        """Take in what applications have reported since the last look."""
        reported = list(self.journal.read("inbox", Task, self._positions["inbox"]))
        known = self.run.catalog.placements
        new = [self.run.located(task) for _, task in reported if task.identity not in known]
        self.add(list(filter(self._usable, new)), trickling=True)
        if reported:
            self._positions["inbox"] = reported[-1][0]

    def plan(self, *, full_only: bool = False) -> None:
        """Fix the batches of all waiting stream tasks. Later tasks never change them."""
        catalog, settings = self.run.catalog, self.settings
        for position, batch in self.journal.read("batch", Batch, self._positions["batch"]):
            self._passes.update(batch.tasks)
            self._positions["batch"], self.planned = position, self.planned + 1
        self._waiting.update(dict.fromkeys(catalog.streamed[self._positions["task"] :]))
        self._positions["task"] = len(catalog.streamed)
        self._waiting = {
            task: None for task in self._waiting if self._passes[task] < settings.epochs
        }
        order = settings.order or ("given" if catalog.discover else "grouped")
        group_of = (lambda task: task.group) if catalog.discover else catalog.handle_of
        with self.journal.transaction():
            number = self.planned
            for epoch in range(settings.epochs):
                tasks = catalog.active(
                    [task for task in self._waiting if self._passes[task] <= epoch]
                )
                seed = settings.seed and (settings.seed, epoch)
                for members in splits.batches(tasks, group_of, order, settings.batch_size, seed):
                    if len(members) == settings.batch_size or not full_only:
                        self.journal.append(
                            "batch", str(number), Batch(tasks=tuple(t.identity for t in members))
                        )
                        number += 1
        if number > self.planned:
            self.plan(full_only=full_only)  # counts the new batches in

    def _usable(self, reported: Task) -> bool:
        """A report cannot be taken back, so one with a fault of its own must not stop the run."""
        try:
            self.engine.prepare([reported])
        except BadField as error:
            self.notify(f"Left out the reported task {reported.label}, {error.fault}")
            return False
        return True

    def _decide_boundaries(self, tasks: list[Task], trickling: bool) -> None:
        setup, settings = self.run.setup, self.settings
        if setup.discover is not None:
            return
        by_file = several_ungrouped_files(tasks)
        ungrouped = not by_file and all(task.group is None for task in tasks)
        enough = trickling or len(tasks) >= splits.FEWEST_FOR_HELD_OUT
        able = settings.method in SSPE_METHODS and not settings.no_split
        if settings.discover and not able:
            raise InputError("--discover works only with --method sspe, and not with --no-split.")
        discover = settings.discover or (able and ungrouped and enough)
        self.run.record_setup(
            setup.model_copy(update={"discover": discover, "grouped_by_file": by_file})
        )
        if by_file and not discover:
            self.notify("Each file without groups counts as one group. --discover ignores that.")
        if ungrouped:
            how = (
                "memory will discover their capabilities" if discover else "they count as one group"
            )
            self.notify(f"The tasks have no groups, so {how}.")

    def _distinct(self, tasks: list[Task]) -> dict[str, Task]:
        distinct: dict[str, Task] = {}
        repeats = [
            (t, first) for t in tasks if (first := distinct.setdefault(t.identity, t)) is not t
        ]
        if repeats:
            task, first = next(((t, f) for t, f in repeats if t.expected != f.expected), repeats[0])
            clash = " with another answer" if task.expected != first.expected else ""
            self.notify(
                f"An input counts once, as first given. {counted(len(repeats), 'repeat')}: "
                f"{task.where} repeats {first.where}{clash}."
            )
        return distinct

    def _describe(self, placements: list[Placement], catalog: Catalog) -> None:
        if not placements:
            return
        roles = Counter(placement.role for placement in placements)
        if catalog.in_sample:
            self.notify(
                f"Learning and auditing on all {len(placements)} tasks: every figure is in-sample."
            )
            return
        self.notify(
            f"{counted(len(placements), 'new task')}: {roles['stream']} stream, "
            f"{roles['bank']} bank, {roles['held_out']} held out."
        )
        if not catalog.placements and not roles["held_out"]:
            self.notify("There is no held-out split, so no figure will show results on new tasks.")
        if pooled := {str(p.task.group) for p in placements if p.pool == splits.SMALL_GROUPS}:
            self.notify(
                f"Small groups are pooled, and share one bank: {', '.join(sorted(pooled))}."
            )
        if surplus := sum(p.task.split == "bank" and p.role == "stream" for p in placements):
            self.notify(
                f"--bank-size is full, so {counted(surplus, 'task')} marked for a bank will stream."
            )
        banked = {p.pool for p in placements if p.role == "bank"}
        banked |= {pool for pool, counts in catalog.counts.items() if counts["bank"]}
        if lacking := {p.pool or "the stream" for p in placements if p.pool not in banked}:
            self.notify(
                f"No bank task for {', '.join(sorted(lacking))}, so nothing can be learnt there. "
                "A bank needs tasks that can be scored again, with `split` as bank or left out."
            )

    def _name_regrouped(self, given: dict[str, Task], catalog: Catalog) -> None:
        known = (task for task in given.values() if task.identity in catalog.placements)
        if moved := [task for task in known if task.group != catalog.task(task.identity).group]:
            self.notify(
                f"The group has changed for {counted(len(moved), 'task')}, the first at "
                f"{moved[0].where}. A task keeps the group that it joined with: to regroup, use "
                "a new --run."
            )

    def _corrections(self, given: dict[str, Task], catalog: Catalog) -> list[Placement]:
        corrected = [
            old.model_copy(
                update={"task": task.model_copy(update={"group": old.task.group}), "retired": False}
            )
            for task in given.values()
            if (old := catalog.placements.get(task.identity))
            and (old.retired or _differs(old.task, task))
            and (old.role == "stream" or self.engine.can_score(task))
        ]
        if corrected:
            self.notify(
                f"Corrected {counted(len(corrected), 'task')}, from {corrected[0].task.where} on."
            )
        return corrected

    def _retirements(
        self, given: dict[str, Task], catalog: Catalog, *, reread: bool
    ) -> list[Placement]:
        """A few lines deleted from a file are retired. A file with new contents retires nothing."""
        files = {
            Path(source).resolve() for source in {task.source for task in given.values()} if source
        }
        by_source: dict[tuple[str, str], list[Placement]] = defaultdict(list)
        for placement in catalog.placements.values():
            if not placement.retired:
                by_source[placement.task.source, placement.pool].append(placement)
        retired, kept = [], []
        for (source, _), placements in by_source.items():
            gone = [p for p in placements if p.task.identity not in given]
            if not gone or Path(source).resolve() not in files:
                continue
            if reread or 2 * len(gone) < len(placements):
                retired += [p.model_copy(update={"retired": True}) for p in gone]
            else:
                kept += gone
        for source, count in Counter(p.task.source for p in retired).items():
            self.notify(f"Retired {counted(count, 'task')} that {source} no longer gives.")
        for source, count in Counter(p.task.source for p in kept).items():
            self.notify(
                f"{source} no longer gives {counted(count, 'earlier task')}: half of a group or "
                "more, so the run goes on protecting those. To drop them, use a new --run."
            )
        return retired
