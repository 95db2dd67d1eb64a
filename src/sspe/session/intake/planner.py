"""Cut the stream into batches. Later tasks never change those that are cut."""

from collections import Counter

from sspe.core import splits
from sspe.core.data import Task
from sspe.session.settings import Settings
from sspe.store.folder import Run
from sspe.store.records import Batch


class Planner:
    def __init__(self, run: Run, settings: Settings) -> None:
        self.run, self.journal, self.settings = run, run.journal, settings
        self.planned = 0  # batches, done or not
        self._batch_position = self._arrivals = 0
        self._passes: Counter[str] = Counter()  # how many batches hold each task
        self._waiting: dict[str, None] = {}  # stream tasks that lack a batch in some epoch

    def batch(self, index: int) -> list[Task]:
        return self.run.catalog.active(self.journal.need("batch", str(index), Batch).tasks)

    def plan(self, *, full_only: bool = False) -> None:
        catalog, settings = self.run.catalog, self.settings

        def passes(task: str) -> int:
            return self._passes[task] - catalog.placements[task].again

        self._count_batches()
        self._waiting.update(dict.fromkeys(catalog.arrivals[self._arrivals :]))
        self._arrivals = len(catalog.arrivals)
        self._waiting = {task: None for task in self._waiting if passes(task) < settings.epochs}
        order = settings.order or ("given" if catalog.discover else "grouped")
        group_of = (lambda task: task.group) if catalog.discover else catalog.handle_of
        with self.journal.transaction():
            number = self.planned
            for epoch in range(settings.epochs):
                tasks = catalog.active([task for task in self._waiting if passes(task) <= epoch])
                seed = settings.seed and (settings.seed, epoch)
                for members in splits.batches(tasks, group_of, order, settings.batch_size, seed):
                    if len(members) == settings.batch_size or not full_only:
                        batch = Batch(tasks=tuple(task.identity for task in members))
                        self.journal.append("batch", str(number), batch)
                        number += 1
        self._count_batches()

    def finished_passes(self) -> Counter[str]:
        """How often each task has been in a step."""
        self._count_batches()
        ahead = range(self.journal.snapshot().steps, self.planned)
        return self._passes - Counter(t.identity for index in ahead for t in self.batch(index))

    def _count_batches(self) -> None:
        for position, batch in self.journal.read("batch", Batch, self._batch_position):
            self._passes.update(batch.tasks)
            self._batch_position, self.planned = position, self.planned + 1
