"""Paired runs of two skills, task by task."""

from collections import defaultdict
from collections.abc import Sequence

from sspe.core.data import Bank, Outcome, Task
from sspe.core.entries import NOTICEABLE, Audit, AuditRole, Mark, Pair
from sspe.core.skill import Skill
from sspe.runtime.rollouts import Job, Rollouts

SEARCH_ROUNDS = 3  # in which the parent looks for tasks that can show something
Bout = tuple[Outcome, Outcome]


def change(bout: Bout) -> float:
    """As `Pair.change`."""
    old, new = (outcome.score for outcome in bout)
    return new.hard - old.hard or new.soft - old.soft


class Duel:
    def __init__(
        self, rollouts: Rollouts, parent: Skill, candidate: Skill, first: tuple[int, int] = (0, 0)
    ) -> None:
        """`first`: each side's first replicate. A later one has none of its earlier luck."""
        self.rollouts = rollouts
        self.parent, self.candidate, self.first = parent, candidate, first
        self.changed = set(parent.changed_parts(candidate))
        self.bouts: dict[str, list[Bout]] = defaultdict(list)
        self.tasks: dict[str, Task] = {}
        self.baseline: dict[str, Outcome] = {}  # the parent's first run of each task tried

    async def run(self, tasks: Sequence[Task]) -> list[Bout]:
        """One more run of each task on each side. A skill's runs go back to back, for caches."""
        jobs = [
            Job(skill, task, first + self.runs(task))
            for skill, first in zip((self.parent, self.candidate), self.first, strict=True)
            for task in tasks
        ]
        outcomes = await self.rollouts.run(jobs, control=self.parent)
        bouts = list(zip(outcomes, outcomes[len(tasks) :], strict=False))
        for task, bout in zip(tasks, bouts, strict=True):
            self.tasks[task.identity] = task
            self.baseline.setdefault(task.identity, bout[0])
            self.bouts[task.identity].append(bout)
        return bouts

    async def pick(
        self, queues: Sequence[list[Task]], count: int, *, least: float = 0, most: float = 1
    ) -> list[list[Task]]:
        """Take up to `count` from the front of each queue, of the tasks that can show a change.

        Those are the ones that read a changed part, and on which the parent's score lies from
        `least` to `most`.
        """
        picked: list[list[Task]] = [[] for _ in queues]
        sifts = len(self.parent.parts) > 1 or (least, most) != (0, 1)
        for turn in range(SEARCH_ROUNDS):
            tried = [
                (chosen, queue.pop(0))
                for queue, chosen in zip(queues, picked, strict=True)
                for _ in range(min(len(queue), (count - len(chosen)) * (1 + bool(turn))))
            ]
            if sifts and tried:
                jobs = [Job(self.parent, task) for _, task in tried]
                outcomes = await self.rollouts.run(jobs)
                self.baseline |= {j.task.identity: o for j, o in zip(jobs, outcomes, strict=True)}
            for chosen, task in tried:
                if not sifts or self._can_show(self.baseline[task.identity], least, most):
                    chosen.append(task)
        for queue, chosen in zip(queues, picked, strict=True):
            queue[:0] = chosen[count:]
        return [chosen[:count] for chosen in picked]

    def runs(self, task: Task) -> int:
        return len(self.bouts.get(task.identity, ()))

    def disputed(self, tasks: Sequence[Task], most_runs: int) -> list[Task]:
        """Chosen by the size of their changes and never by the sign, which is under test."""
        return [
            task
            for task in tasks
            if self.runs(task) < most_runs
            and any(abs(change(bout)) >= NOTICEABLE for bout in self.bouts[task.identity])
        ]

    def changes(self, tasks: Sequence[Task]) -> list[float]:
        """Each task's mean change."""
        each = (self.bouts[task.identity] for task in tasks)
        return [sum(map(change, bouts)) / len(bouts) for bouts in each]

    def audit(self, handle: str, role: AuditRole, tasks: Sequence[Task]) -> Audit:
        pairs = tuple(map(self._pair, tasks))
        version = Bank(handle, tuple(tasks)).version
        return Audit(bank=handle, version=version, role=role, pairs=pairs, graded=True)

    def _pair(self, task: Task) -> Pair:
        """Each side's middle run."""
        bouts = self.bouts[task.identity]
        old, new = (
            sorted(side, key=lambda outcome: outcome.value)[len(bouts) // 2]
            for side in zip(*bouts, strict=True)
        )
        marks = {"parent": Mark.of(old), "candidate": Mark.of(new)}
        return Pair(task=task.identity, runs=2 * len(bouts), **marks)

    def _can_show(self, outcome: Outcome, least: float, most: float) -> bool:
        read = outcome.execution.read
        reached = read is None or not self.changed or not self.changed.isdisjoint(read)
        return reached and least <= outcome.value <= most
