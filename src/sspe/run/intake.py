"""Take tasks into a run: roles for new ones, corrections of old ones, and batches."""

from collections import Counter, defaultdict
from pathlib import Path

from sspe.core import splits
from sspe.core.catalog import Catalog, Placement
from sspe.core.data import Task
from sspe.errors import InputError, redact, secrets
from sspe.journal import Batch
from sspe.methods import SSPE_METHODS
from sspe.run.engine import Engine
from sspe.run.folder import Run
from sspe.settings import Settings
from sspe.tasks import grouped_by_file, several_ungrouped_files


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

    def add(self, tasks: list[Task], *, trickling: bool = False) -> None:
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
            placements += self._corrections(given, catalog) + self._retirements(given, catalog)
        with self.journal.transaction():
            first = self.journal.count("task")
            for number, placement in enumerate(placements, first):
                self.journal.append("task", str(number), placement)

    def add_reported(self) -> None:
        """Take in what applications have reported since the last look."""
        reported = list(self.journal.read("inbox", Task, self._positions["inbox"]))
        known = self.run.catalog.placements
        new = [task for _, task in reported if task.identity not in known]
        self.engine.prepare(new)
        self.add(new, trickling=True)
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
                f"{len(repeats)} tasks repeat an earlier input and count once, as first given: "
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
            f"{len(placements)} new tasks: {roles['stream']} stream, {roles['bank']} bank, "
            f"{roles['held_out']} held out."
        )
        if not catalog.placements and not roles["held_out"]:
            self.notify("There is no held-out split, so no figure will show results on new tasks.")
        if pooled := {str(p.task.group) for p in placements if p.pool == splits.SMALL_GROUPS}:
            self.notify(
                f"Small groups are pooled, and share one bank: {', '.join(sorted(pooled))}."
            )
        if surplus := sum(p.task.split == "bank" and p.role == "stream" for p in placements):
            self.notify(
                f"{surplus} tasks marked for a bank stream instead, as --bank-size is full."
            )
        banked = {p.pool for p in placements if p.role == "bank"}
        banked |= {pool for pool, counts in catalog.counts.items() if counts["bank"]}
        if lacking := {p.pool or "the stream" for p in placements if p.pool not in banked}:
            self.notify(
                f"No bank task for {', '.join(sorted(lacking))}, so nothing can be learnt there. "
                "A bank needs tasks that can be scored again, with `split` as bank or left out."
            )

    def _corrections(self, given: dict[str, Task], catalog: Catalog) -> list[Placement]:
        corrected = [
            old.model_copy(update={"task": task, "retired": False})
            for task in given.values()
            if (old := catalog.placements.get(task.identity))
            and (old.retired or old.task.version != task.version or old.task.files != task.files)
            and (old.role == "stream" or self.engine.can_score(task))
        ]
        if corrected:
            self.notify(
                f"{len(corrected)} tasks were corrected, the first at {corrected[0].task.where}."
            )
        return corrected

    def _retirements(self, given: dict[str, Task], catalog: Catalog) -> list[Placement]:
        """A few lines deleted from a file are retired. A file with new contents retires nothing."""
        files = {
            Path(source).resolve() for source in {task.source for task in given.values()} if source
        }
        by_source: dict[tuple[str, str], list[Placement]] = defaultdict(list)
        for placement in catalog.placements.values():
            if not placement.retired:
                by_source[placement.task.source, placement.pool].append(placement)
        retired = []
        for (source, _), placements in by_source.items():
            gone = [p for p in placements if p.task.identity not in given]
            if not gone or Path(source).resolve() not in files:
                continue
            if 2 * len(gone) < len(placements):
                retired += [p.model_copy(update={"retired": True}) for p in gone]
                self.notify(f"{len(gone)} tasks are gone from {source}, and are retired.")
            else:
                self.notify(
                    f"{len(gone)} earlier tasks are no longer in {source}. They stay protected."
                )
        return retired
