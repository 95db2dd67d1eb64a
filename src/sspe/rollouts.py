"""Every task execution goes through here: concurrency, reuse of results, and budgets."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from sspe.core.data import Episode, Execution, Outcome, Recorded, Score, Task, digest
from sspe.core.skill import Skill
from sspe.errors import Transient, Unavailable
from sspe.journal import Scored
from sspe.limits import Limits, together
from sspe.protocols import Agent, Assignment, Scorer

CRASH_STREAK = 5  # this many neighbouring tasks that crash mean a broken agent
AGENT_PAUSES = (0.2, 0.8)  # seconds before each new try of an agent that is unavailable


@dataclass(frozen=True, slots=True)
class Job:
    skill: Skill
    task: Task
    replicate: int = 0


@dataclass
class _Round:
    """One call of `run`. Its crashes are held back until they prove to be the tasks' own."""

    jobs: Sequence[Job]
    control: Skill | None
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    crashes: dict[int, Execution] = field(default_factory=dict)
    acquitted: bool = False
    broken: bool = False

    def streak(self, index: int) -> int:
        """How many neighbours crashed. Task order keeps this the same at any concurrency."""
        low = high = index
        while low - 1 in self.crashes:
            low -= 1
        while high + 1 in self.crashes:
            high += 1
        return high - low + 1


class Rollouts:
    def __init__(
        self,
        limits: Limits,
        agent_for: Callable[[Task], Agent],
        scorer_for: Callable[[Task], Scorer],
        can_score: Callable[[Task], bool],
    ) -> None:
        self.limits = limits
        self.journal = limits.journal
        self.agent_for = agent_for
        self.scorer_for = scorer_for
        self.can_score = can_score  # a line of a log may lack the means to score a new run
        self._has_finished_one = False
        self._feeding = asyncio.Lock()
        self._in_flight: dict[str, asyncio.Future[Execution]] = {}

    async def evaluate(self, skill: Skill, tasks: Sequence[Task]) -> list[Outcome]:
        return await self.run([Job(skill, task) for task in tasks])

    async def episodes(self, skill: Skill, tasks: Sequence[Task]) -> list[Episode]:
        """Run a batch. A task that was recorded elsewhere is not run again."""
        fresh = iter(await self.evaluate(skill, [task for task in tasks if not task.recorded]))
        return [
            Episode(task, await self._adopt(task, task.recorded), task.recorded.skill)
            if task.recorded
            else Episode(task, next(fresh), skill.digest)
            for task in tasks
        ]

    async def run(self, jobs: Sequence[Job], control: Skill | None = None) -> list[Outcome]:
        """Outcomes in the order of `jobs`.

        If the agent crashes on task after task but works with the `control` skill, the fault is
        the jobs' skill and not an outage.
        """
        this = _Round(jobs, control)
        first: dict[str, int] = {}
        twins = [first.setdefault(self._keys(job)[1], index) for index, job in enumerate(jobs)]
        for ref, index in first.items():
            if scored := self.journal.get("score", ref, Scored):
                execution = self.journal.need("execution", scored.execution, Execution)
                self._has_finished_one |= not execution.crashed
                this.outcomes[index] = Outcome(execution, scored.score, ref)
        try:
            await self._feed(this, [i for i in first.values() if i not in this.outcomes])
            if len(this.crashes) == len(first) > 0 and not self._has_finished_one:
                self._give_up(this, 0)
        finally:
            if self._has_finished_one and not this.broken:
                for index, crash in sorted(this.crashes.items()):
                    key = self._keys(jobs[index])[0]
                    self.limits.pay("execution", key, crash, crash.usage)
                    this.outcomes[index] = await self._score(jobs[index], crash)
        return [this.outcomes[index] for index in twins]

    def _keys(self, job: Job) -> tuple[str, str]:
        task = job.task
        ran = digest(
            job.skill.digest, task.identity, self.agent_for(task).fingerprint, job.replicate
        )
        return ran, digest(ran, task.version, self.scorer_for(task).fingerprint)

    async def _feed(self, this: _Round, indices: list[int]) -> None:
        if not indices:
            return
        running: set[asyncio.Task[None]] = set()

        def forget(task: asyncio.Task[None]) -> None:
            if task.cancelled() or task.exception() is None:
                running.discard(task)

        try:
            try:
                # One caller's jobs start back to back, which keeps a model's prefix cache warm.
                async with self._feeding:
                    for index in indices:
                        key = self._keys(this.jobs[index])[0]
                        known = self.journal.get("execution", key, Execution)
                        shared = self._in_flight.get(key)
                        await self.limits.acquire(rollout=known is None and shared is None)
                        task = asyncio.create_task(self._finish(this, index, key, known, shared))
                        running.add(task)
                        task.add_done_callback(forget)
                        await asyncio.sleep(0)  # lets it claim its key, and its request go out
            except Exception:
                await together(*running)
                raise
            await together(*running)
        finally:
            for task in running:
                task.cancel()

    async def _finish(
        self,
        this: _Round,
        index: int,
        key: str,
        execution: Execution | None,
        shared: asyncio.Future[Execution] | None,
    ) -> None:
        job = this.jobs[index]
        with self.limits.holding():
            if execution is None:
                execution = await (asyncio.shield(shared) if shared else self._execute(job, key))
                if execution.crashed:
                    this.crashes[index] = execution
                    if this.streak(index) >= CRASH_STREAK:
                        await self._check_agent(this, index)
                    return
            self._has_finished_one |= not execution.crashed
            this.outcomes[index] = await self._score(job, execution)

    async def _execute(self, job: Job, key: str) -> Execution:
        future = self._in_flight[key] = asyncio.ensure_future(self._attempt(job, key))
        try:
            return await future
        finally:
            self._in_flight.pop(key, None)

    async def _attempt(self, job: Job, key: str) -> Execution:
        task, pauses = job.task, list(AGENT_PAUSES)
        assignment = Assignment(
            skill=job.skill, input=task.input, files=task.files, metadata=task.shared_metadata
        )
        while True:
            try:
                execution = await self.agent_for(task).run(assignment)
            except Transient as error:
                if not pauses:
                    raise Unavailable(str(error)) from error
                await asyncio.sleep(pauses.pop(0))
                self.limits.admit(rollout=True)
            else:
                if not execution.crashed:
                    self.limits.pay("execution", key, execution, execution.usage)
                return execution

    async def _check_agent(self, this: _Round, index: int) -> None:
        job = this.jobs[index]
        if this.control and not this.acquitted:
            probe = Job(this.control, job.task, -1 - int(job.skill.digest[:8], 16))
            key = self._keys(probe)[0]
            execution = self.journal.get("execution", key, Execution)
            if execution is None:
                self.limits.admit(rollout=True)
                execution = await self._attempt(probe, key)
            this.acquitted |= not execution.crashed
            self._has_finished_one |= this.acquitted
        if not this.acquitted:
            self._give_up(this, index)

    @staticmethod
    def _give_up(this: _Round, index: int) -> None:
        this.broken = True
        raise Unavailable(
            "The agent crashes on task after task, so none of those crashes was scored. Mend it "
            f"and run the same command again. The last crash: {this.crashes[index].failure}"
        )

    async def _score(self, job: Job, execution: Execution) -> Outcome:
        key, ref = self._keys(job)
        if execution.failure:
            score = Score(hard=False, feedback=execution.failure)
        else:
            score = await self.scorer_for(job.task).score(job.task, execution)
        if not self.journal.append("score", ref, Scored(execution=key, score=score)):
            return self.journal.outcome(ref)
        return Outcome(execution, score, ref)

    async def _adopt(self, task: Task, recorded: Recorded) -> Outcome:
        key = digest("recorded", task.version)
        if self.journal.get("score", key, Scored) is None:
            score = recorded.score
            if score is None:
                async with self.limits.slot():
                    score = await self.scorer_for(task).score(task, recorded.execution)
            self.journal.append("execution", key, recorded.execution)
            self.journal.append("score", key, Scored(execution=key, score=score))
        return self.journal.outcome(key)
