"""The one place that opens a run, wires it up, and takes its steps."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from sspe.core.data import Task
from sspe.core.entries import Cause, Entry
from sspe.core.events import Listener, Phase, StepFinished
from sspe.core.refusals import oversize
from sspe.evidence.drift import declare, recheck
from sspe.methods import SSPE_METHODS, algorithm, make_method
from sspe.methods.operators import TOO_LONG
from sspe.methods.step import Method, Step, Update
from sspe.readers.tasks import Sources, read_tasks
from sspe.runtime.calls import Calls
from sspe.runtime.processes import code_of
from sspe.session.approvals import Approvals, Change
from sspe.session.engine import Engine
from sspe.session.intake import Intake, Reports
from sspe.session.intake.planner import Planner
from sspe.session.narration import crashes, filled_columns, step_event
from sspe.session.settings import Settings
from sspe.session.setup import open_or_begin, settings_for, step_options
from sspe.store.folder import Run, stored_setup
from sspe.store.journal import Journal
from sspe.store.skill_source import SkillSource, given_skill

READING = ("input_field", "encoding", "placeholders")  # with another value, other inputs are read
RECHECK_ENTRIES = 20  # in a live run, between looks at whether the agent has changed


class Session:
    """One command's work on a run. Making one writes nothing, so bad input leaves no folder.

    Whatever changes the run happens inside `locked()`, and whatever spends inside `running()`.
    Without a folder, results are kept in memory.
    """

    def __init__(
        self,
        folder: Path | None,
        options: Mapping[str, Any] | Settings,
        emit: Listener,
        *,
        skill: SkillSource = None,
        adopt: bool = False,
        create: bool = False,
        dry: bool = False,
        engine: Engine | None = None,
    ) -> None:
        """`skill` is the owner's. Sessions that share an `engine` load a model once."""
        folder = folder and folder.expanduser()
        self.folder, self.emit = folder, emit
        self.given, self._adopt = given_skill(skill, emit), adopt
        self.earlier = stored_setup(folder) if folder else None
        if not isinstance(options, Settings):
            options = settings_for(options, self.earlier, self.given, adopt=adopt)
        self.settings = options
        self.engine = engine or Engine(self.settings, emit, folder)
        self.engine.settings = self.settings
        self._opening = {"create": create, "dry": dry}
        self._held = ExitStack()
        self._joined = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._held.close()

    @cached_property
    def run(self) -> Run:
        assert self.folder
        return self._held.enter_context(Run(self.folder, self.emit, **self._opening))

    @cached_property
    def journal(self) -> Journal:
        journal = self.run.journal if self.folder else Journal()
        self._held.callback(journal.close)
        return journal

    @cached_property
    def method(self) -> Method:
        return make_method(self.settings.method)

    @cached_property
    def intake(self) -> Intake:
        return Intake(self.run, self.engine, self.planner)

    @cached_property
    def planner(self) -> Planner:
        return Planner(self.run, self.settings)

    @cached_property
    def approvals(self) -> Approvals:
        return Approvals(self.run)

    @cached_property
    def _code(self) -> dict[Path, str]:
        """The agent's and the scorers' files. A process keeps the versions that it has loaded."""
        specs = (self.settings.agent, *(self.settings.scorer or ()))
        found = (code_of(spec) for spec in specs if isinstance(spec, str))
        return {path: key for files in found for path, key in files.items()}

    def read(self, sources: Sources) -> list[Task]:
        columns = self.settings.columns
        tasks = read_tasks(sources, self.settings, self.engine.notify, columns)
        if self.given:
            self.given.refuse_task_files({task.source for task in tasks})
        if columns and any(task.agent is None for task in tasks):  # another agent fills its own
            self.engine.notify(filled_columns(columns, tasks))
        return tasks

    def prepare(self, tasks: Sequence[Task]) -> None:
        """Refuse whatever would keep a step on these tasks from running."""
        self.engine.prepare(tasks)
        self.engine.models.writer_for(self.method)
        self.engine.models.refuse_unknown_prices()

    @contextmanager
    def locked(self, wait: float = 0) -> Iterator[None]:
        """Hold the run's lock, and begin the run or apply the given options and skill to it."""
        with self.run.locked(wait):
            if not self._joined:
                open_or_begin(self.run, self.settings, self.given, adopt=self._adopt)
                self._joined = True
            yield

    @asynccontextmanager
    async def running(self, journal: Journal | None = None) -> AsyncIterator[None]:
        async with self.engine.running(journal or self.journal):
            try:
                yield
            finally:
                if failures := self.engine.rollouts.crashes:
                    self.engine.notify(crashes(failures))

    async def ingest(self, tasks: Sequence[Task] = (), *, full_only: bool = False) -> None:
        """Take in these tasks and what applications have reported, and cut the batches."""
        reports = self.intake.reported()
        await self.engine.check_judge(tasks, self.run.catalog, [s.task for _, s in reports])
        self._take_in(tasks, reports, full_only=full_only)

    def preview(self, tasks: Sequence[Task]) -> None:
        """`ingest`, asking no model."""
        reports = self.intake.reported()
        self.engine.feedback.assume(
            [*self.run.catalog.tasks(), *tasks, *(s.task for _, s in reports)]
        )
        self._take_in(tasks, reports, full_only=False)

    async def notice_drift(self, *, every: int = 0, new_work: bool = False) -> None:
        """Drop the stored results if the agent no longer gives them."""
        placements = self.run.catalog.placements
        roles = ("bank", "stream") if self.settings.reruns_corrected else ("bank",)  # rule 4

        def find(identity: str) -> Task | None:
            placed = placements.get(identity)
            return placed.task if placed and placed.role in roles and not placed.retired else None

        if not self.engine.rollouts.visiting:
            self.run.record_code(self._code)
        await recheck(self.engine.rollouts, find, every=every, new_work=new_work)

    async def catch_up(self, *, flush: bool, most: int | None = None) -> list[StepFinished]:
        """One round of a live run, whose engine stays attached from round to round."""
        engine = self.engine
        if not hasattr(engine, "budget"):
            self.prepare(self.run.catalog.tasks())
            engine.attach(self.journal)
        engine.budget.resume()
        engine.budget.preflight = engine.check_models  # reports may bring new ones
        await self.ingest(full_only=not flush)
        declare(engine.rollouts)  # a pinned task is run with no batch, and the page must see how
        if flush or self.journal.snapshot().steps < self.planner.planned:
            await self.notice_drift(every=RECHECK_ENTRIES)
        return await self.steps(exhaustive=flush, most=most)

    async def steps(
        self, *, exhaustive: bool = True, most: int | None = None
    ) -> list[StepFinished]:
        """Take steps until nothing is left to try. `exhaustive`: no more tasks are expected."""
        taken: list[StepFinished] = []
        while len(taken) != most and (change := await self.propose(exhaustive=exhaustive)):
            taken.append(self.settle(change))
        return taken

    async def propose(self, *, exhaustive: bool = True) -> Change | None:
        """Work on the next batch, or else on earlier tasks. The run stays as it is."""
        step = replace(self.step(self.method), exhaustive=exhaustive)
        if step.index < step.planned:
            self.emit(Phase(f"Batch {step.index + 1} of {step.planned}", step.index / step.planned))
            tasks = self.planner.batch(step.index)
            episodes = await step.rollouts.episodes(step.skill, tasks)
            step = replace(step, episodes=episodes)
            update = await self.method.step(step) if tasks else Update(step.skill, step.state)
            return Change.of(step, _within_cap(step, update))
        revisit = getattr(self.method, "revisit", None)
        # While a change waits, a revisit would only find the same failures again.
        if revisit and not self.approvals.numbers() and (revisited := await revisit(step)):
            return Change.of(step, replace(_within_cap(step, revisited), revisit=True))
        return None

    async def propose_shorter(self) -> Change:
        self.emit(Phase("Shortening the skill"))
        step = self.step()
        return Change.of(step, await self._by_sspe(algorithm.compact, step))

    def settle(self, change: Change) -> StepFinished:
        """Commit a change, or under --approve keep it for a person to decide."""
        if self.settings.approve and change.skill != change.parent:
            return self._announce(self.approvals.hold(change))
        return self.commit(change)

    def commit(self, change: Change) -> StepFinished:
        """Seal a change, and make its skill the current one."""
        return self._announce(self.approvals.commit(change))

    def reject(self, change: Change, why: str = "") -> StepFinished:
        """Seal a change and keep the skill. The writer is told why."""
        return self._announce(self.approvals.reject(change, why))

    async def audited_again(self, change: Change) -> Change:
        """A waiting change, applied to the skill as it has become since."""
        self.emit(Phase(f"The skill has moved on, so change {change.number} is tested again"))
        step = self.step()
        update = await self._by_sspe(
            lambda own: algorithm.reaudit(own, change.parent, change.attempt), step
        )
        return replace(Change.of(step, _within_cap(step, update)), number=change.number)

    def step(self, method: Method | None = None) -> Step:
        """What a method is given, as the run now stands."""
        run, engine, snapshot = self.run, self.engine, self.run.journal.snapshot()
        changes = self._changes_by_people(snapshot.entry, snapshot.kind)
        return Step(
            skill=run.journal.skill(snapshot.skill),
            episodes=(),
            state=snapshot.state,
            index=snapshot.steps,
            planned=self.planner.planned,
            settings=step_options(run, self.settings),
            catalog=run.catalog,
            rollouts=engine.rollouts,
            calls=Calls(engine.models.writer_for(method), engine.budget, snapshot.entry + 1),
            policy=snapshot.policy,
            may_compact=snapshot.kind != "compact",
            start=run.start,
            rejections=self.approvals.rejections(),
            rejected=self.approvals.rejected(),
            provisional=self.settings.approve,
            rolled_back=any(map(self._goes_back, changes)),
            left=changes[-1].parent if changes else "",
        )

    def _changes_by_people(self, number: int, kind: str) -> list[Entry]:
        """The entries since the last step, the latest first."""
        entries = []
        while kind in ("edit", "rejection", "rollback"):
            entries.append(self.run.entry(number))
            number -= 1
            kind = self.run.entry(number).kind
        return entries

    def _goes_back(self, entry: Entry) -> bool:
        """Whether it restores an earlier skill, by a rollback or by hand."""
        return entry.changed and entry.skill in self.journal.lineage()[: entry.number]

    def _take_in(self, tasks: Sequence[Task], reports: Reports, *, full_only: bool) -> None:
        old = self.earlier
        reread = old and any(old.settings.get(n) != getattr(self.settings, n) for n in READING)
        self.intake.add(tasks, reread=bool(reread))
        self.intake.add_reported(reports)
        self.planner.plan(full_only=full_only)

    async def _by_sspe(self, operator: Callable[[Step], Awaitable[Update]], step: Step) -> Update:
        """Run one of SSPE's operators, leaving another method's state as it is."""
        await self.engine.check_judge([], self.run.catalog)
        if self.settings.method in SSPE_METHODS:
            return await operator(step)
        return replace(await operator(replace(step, state={})), state=step.state)

    def _announce(self, entry: Entry) -> StepFinished:
        event = step_event(entry, self.run.journal, self.run.catalog)
        self.emit(event)
        return event


def _within_cap(step: Step, update: Update) -> Update:
    cap = step.settings.max_skill_tokens
    if update.skill == step.skill or not oversize(step.skill, update.skill, cap):
        return update
    why = {"reason": TOO_LONG, "cause": Cause.TOO_LONG}
    return replace(update, skill=step.skill, findings=update.findings.model_copy(update=why))
