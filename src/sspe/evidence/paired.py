"""Run two skills on the same tasks, in waves, until it is clear how they compare."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sspe.core.data import Outcome, Task
from sspe.core.entries import Mark, Pair
from sspe.core.skill import Skill
from sspe.evidence.comparison import Claim, Comparison, change_between
from sspe.evidence.runner import Runner
from sspe.evidence.sampling import Sample
from sspe.runtime.rollouts import Job

WAVE = 16  # tasks. Sized by rule, so that concurrency changes no verdict.
MAX_TASKS = 80  # in one test. Where there are fewer, re-runs may take up the rest.
MAX_RUNS = 3  # of one task on each side, in a test
FEW = 3  # changed tasks, which are run again before any other
SURE, UNLIKELY = 0.93, 0.15  # the confidence at which a test ends early
AGAINST = 0.6  # and the evidence, so that a low prior alone drops nothing
REPEATS = 4  # of one task's loss, before it counts by itself with an agent whose results vary


class PairedRun:
    def __init__(self, runner: Runner, old: Skill, new: Skill) -> None:
        self.runner, self.old, self.new = runner, old, new
        self.tasks: dict[str, Task] = {}
        self.outcomes: dict[str, list[tuple[Outcome, Outcome]]] = defaultdict(list)
        self.changes: dict[str, list[float]] = defaultdict(list)

    async def run(self, tasks: Sequence[Task]) -> None:
        """One more run of each task on each side. A skill's runs go back to back, for caches."""
        sides = self.old, self.new
        jobs = [Job(skill, t, len(self.changes[t.identity])) for skill in sides for t in tasks]
        outcomes = await self.runner.run(jobs)
        for task, old, new in zip(tasks, outcomes, outcomes[len(tasks) :], strict=False):
            self.add(task, old, new)

    def add(self, task: Task, old: Outcome, new: Outcome) -> None:
        if old.execution.skipped or new.execution.skipped:  # no evidence either way
            new = old
        self.tasks[task.identity] = task
        self.outcomes[task.identity].append((old, new))
        self.changes[task.identity].append(change_between(old.value, new.value))

    def comparison(self, tasks: Iterable[Task], sample: Sample | None = None) -> Comparison:
        """On those of the tasks that have run."""
        runs = {t.identity: [*self.changes[t.identity]] for t in tasks if t.identity in self.tasks}
        return Comparison(runs, sample.weights(runs) if sample else {}, self.runner.noise.rate)

    async def test(self, sample: Sample, claim: Claim, first: Sequence[Task] = ()) -> Comparison:
        """Run until the claim is clearly true or false, or no run is left that could tell."""
        opening = [*first, *sample.order[:WAVE]]
        tasks = _distinct([*opening, *sample.order[:MAX_TASKS]])
        await self.run(self._fresh(_distinct(opening)))
        while True:
            found, fresh = self.comparison(tasks, sample), self._fresh(tasks)
            disputed = self._disputed(tasks)
            if claim.effect > 0 and not found.wins and not disputed:  # only a failure can improve
                fresh = self._fresh([*sample.failing, *sample.unknown][: 2 * WAVE])
                tasks = _distinct([*tasks, *fresh])
            elif len(disputed) > FEW or not disputed:
                confidence, against = found.confidence(claim), found.evidence(claim) < AGAINST
                if confidence > SURE or (against and confidence < UNLIKELY):
                    return found
            room = MAX_TASKS - sum(map(len, found.runs.values()))
            wave = fresh[:WAVE] or disputed[: max(0, min(room, WAVE))]
            wave = disputed if 0 < len(disputed) <= FEW else wave
            if not wave:
                return found
            await self.run(wave)

    async def screen(self, tasks: Sequence[Task]) -> list[Task]:
        """The tasks that do worse under the new skill. The old one runs only where that fails."""
        for run in range(1 + self.runner.noise.reruns_differ):
            outcomes = await self.runner.evaluate(self.new, tasks, run)
            tasks = [task for task, new in zip(tasks, outcomes, strict=True) if new.value < 1]
        await self.run(self._fresh(tasks))
        return [self.tasks[task] for task in self.comparison(tasks).losses]

    async def broken(self, tasks: Sequence[Task]) -> list[Task]:
        """Those that do worse run after run, each judged by itself."""
        await self.run(self._fresh(tasks))
        while True:
            varies = self.runner.noise.reruns_differ
            spared = [t for t in tasks if sum(c >= 0 for c in self.changes[t.identity]) > varies]
            tasks = [task for task in tasks if task not in spared]
            needed = REPEATS if varies else 1
            unsure = [t for t in tasks if sum(c < 0 for c in self.changes[t.identity]) < needed]
            if not unsure:
                return list(tasks)
            await self.run(unsure)

    async def lasting(self, tasks: Iterable[str], runs: int = MAX_RUNS) -> list[str]:
        """Those of the tasks that change the same way in each of so many runs."""
        while True:
            tasks = [t for t in tasks if min(self.changes[t]) * max(self.changes[t]) > 0]
            if not (unsure := [self.tasks[t] for t in tasks if len(self.changes[t]) < runs]):
                return list(tasks)
            await self.run(unsure)

    def scoring(self, tasks: Iterable[str]) -> int:
        """How many of these tasks have run, and could lose."""
        return sum(self.outcomes[task][0][0].value > 0 for task in tasks if task in self.tasks)

    def pairs(self, tasks: Iterable[Task]) -> tuple[Pair, ...]:
        """For each task that has run, the pair of runs with its middle change."""

        def middle(task: str) -> Pair:
            runs = sorted(zip(self.changes[task], self.outcomes[task], strict=True), key=_change)
            central = runs[(len(runs) - 1) // 2], runs[len(runs) // 2]
            _, (old, new) = min(central, key=lambda run: abs(run[0]))
            return Pair(task=task, parent=Mark.of(old), candidate=Mark.of(new), runs=2 * len(runs))

        return tuple(middle(task.identity) for task in tasks if task.identity in self.tasks)

    def _fresh(self, tasks: Iterable[Task]) -> list[Task]:
        return [task for task in tasks if task.identity not in self.tasks]

    def _disputed(self, tasks: Iterable[Task]) -> list[Task]:
        """Return the tasks worth another run, by the size of their change and not its sign."""
        ran = [(task, self.changes[task.identity]) for task in tasks if task.identity in self.tasks]
        moved = [(t, c) for t, c in ran if any(c) and abs(sum(c)) >= max(map(abs, c)) * len(c) / 2]
        # A lone change is cheap to repeat, and shows if the agent has begun to vary.
        most = MAX_RUNS if self.runner.noise.reruns_differ else 2 if len(moved) == 1 else 1
        again = [(task, len(changes)) for task, changes in moved if len(changes) < most]
        return [task for task, _ in sorted(again, key=lambda item: item[1])]


def _distinct(tasks: Iterable[Task]) -> list[Task]:
    return list({task.identity: task for task in tasks}.values())


def _change(run: tuple[float, object]) -> float:
    return run[0]
