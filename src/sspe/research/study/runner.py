"""Run a bench: evolve each method's skill, and only then score them all on the held-out tasks."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

from sspe.adapters.models import address_owner
from sspe.core.catalog import Placement
from sspe.core.data import Task
from sspe.core.entries import Entry
from sspe.core.errors import InputError, SspeError
from sspe.core.events import Listener, Notice, Phase
from sspe.core.options import SessionOptions, flag
from sspe.core.skill import Skill, neutral_skill
from sspe.methods import SSPE_METHODS
from sspe.research.study import results
from sspe.research.study.design import NO_SKILL, Arm, Design
from sspe.research.study.results import BenchResult, BenchTask, RunResult, Scores
from sspe.research.study.sharing import SharingJournal
from sspe.research.study.tables import markdown
from sspe.runtime.trust import Trust
from sspe.session.engine import Engine
from sspe.session.measuring import measure
from sspe.session.results import spending
from sspe.session.session import Session
from sspe.session.settings import MODELS, REMEMBERED, Settings
from sspe.session.setup import UNANNOUNCED
from sspe.store.folder import Run, stored_setup
from sspe.store.journal import Journal
from sspe.store.layout import FILE_NAME
from sspe.store.records import Batch
from sspe.store.skill_files import write_file, write_skill

SHARED, TASKS_FILE = "shared", "task-results.jsonl"
CAPS = ("max_rollouts", "max_tokens", "max_cost")
MAY_CHANGE = ("base_url", "timeout", "rollout_cost", *CAPS)  # any other would favour some method


class Bench:
    """A whole bench. Building one checks all the input, and spends and writes nothing."""

    def __init__(
        self, design: Design, folder: Path, options: Mapping[str, Any], emit: Listener
    ) -> None:
        self.design, self.folder, self.emit = design, folder, emit
        if (folder / FILE_NAME).exists():
            raise InputError(f"{folder} holds a single run. Give the bench a --run of its own.")
        began = stored_setup(folder / SHARED)
        # The default of projections has changed since the first release.
        kept = {name: began.settings.get(name) for name in ("projections", *CAPS)} if began else {}
        kept["base_url_for"] = address_owner(*map(options.get, MODELS), design.transfer)
        with Session(
            folder / "unwritten", kept | design.options(options), emit, skill=design.skill, dry=True
        ) as trial:
            self.settings = settings = trial.settings
            self.arms, self.engine = design.arms(settings), trial.engine
            self.given = trial.given
            self.start = trial.given.skill if trial.given else neutral_skill()
            published = design.benchmark_tasks(options.get("bank_size"), self.engine.notify)
            self._place(trial, trial.read([*published, *(design.files or ())]))
        for arm in self.arms:
            self.engine.models.writer_for(arm.method)  # so that it is checked before any spending
        self.engine.models.refuse_unknown_prices()
        if design.transfer:
            self.transfer_engine().models.refuse_unknown_prices()
        if design.paper and (departures := design.departures(settings)):
            emit(Notice(f"This departs from the paper's protocol: {', '.join(departures)}."))

    def transfer_engine(self) -> Engine:
        engine = Engine(replace(self.settings, executor=self.design.transfer), self.emit)
        engine.prepare(placement.task for placement in self.placements)
        return engine

    async def run(self) -> BenchResult:
        with self.shared() as shared:
            try:
                return await self._run(shared)
            except SspeError as error:
                error.so_far = {"run": str(self.folder), **spending(shared.spend())}
                raise

    @contextmanager
    def shared(self, *, dry: bool = False) -> Iterator[Journal]:
        """The journal of all paid work. It also holds the lock, and what the bench began with."""
        with self._session(self.folder / SHARED, self.settings, dry=dry) as session:
            if session.earlier:
                self._refuse_changes(session.run)
            with session.locked():
                self._fill(session, self.placements)
                yield session.journal

    @contextmanager
    def opened(self, arm: Arm, *, dry: bool = False) -> Iterator[Session]:
        """An arm's run, with its batches cut. A dry one has no held-out tasks."""
        folder = self.folder / "runs" / arm.name
        with self._session(folder, arm.settings, dry=dry) as session, session.locked():
            session.method = arm.method
            self._fill(session, [p for p in self.placements if not dry or p.role != "held_out"])
            session.planner.plan()
            yield session

    def _session(self, folder: Path, settings: Settings, *, dry: bool) -> Session:
        return Session(
            folder, settings, self.emit, skill=self.given, create=True, dry=dry, engine=self.engine
        )

    def _place(self, trial: Session, tasks: list[Task]) -> None:
        """Give out roles once, as `evolve` would, so that every method gets the same."""
        if not tasks:
            raise InputError("No tasks were given. Name a task file, a --benchmark or --paper.")
        self.engine.prepare(tasks)
        with trial.locked():
            trial.intake.add(tasks)
        self._boundaries = trial.run.setup.model_dump(include={"discover", "grouped_by_file"})
        placed = [p for p in trial.run.catalog.placements.values() if not p.retired]
        self.placements = self.design.shrunk(placed)
        self.held_out = [p.task for p in self.placements if p.role == "held_out"]
        roles = Counter(placement.role for placement in self.placements)
        if not (roles["stream"] and roles["held_out"]):
            raise InputError(
                f"A bench needs stream and held-out tasks, and has {roles['stream']} and "
                f"{roles['held_out']}. Add tasks, or mark some with `split`."
            )
        if len(self.placements) < len(placed):
            self.engine.notify(
                f"Using {roles['stream']} stream, {roles['bank']} bank and "
                f"{roles['held_out']} held-out tasks of those."
            )

    def _fill(self, session: Session, placements: Sequence[Placement]) -> None:
        run, boundaries = session.run, self._boundaries
        if run.journal.count("task"):
            return
        if session.settings.method not in SSPE_METHODS:  # only SSPE's memory files a reserve
            boundaries = boundaries | {"discover": False}
            if self._boundaries["discover"]:  # as in `evolve`, a baseline gets only --bank-size
                reserve = sorted(p.task.likeness for p in placements if p.role == "bank")
                spare = set(reserve[self.settings.bank_size :])
                placements = [p for p in placements if p.task.likeness not in spare]
        with run.journal.transaction():
            run.record_setup(run.setup.model_copy(update=boundaries))
            session.intake.store(placements)
        # The engine's own record of trust is not this folder's.
        Trust(run.folder, self.settings.commands(REMEMBERED), is_new=True, trusts_all=False).save()

    def _refuse_changes(self, run: Run) -> None:
        old, new = dict(run.setup.settings), self.settings.stored()
        for each in (old, new):  # earlier formats stored the default as a number
            each["batch_size"] = each.get("batch_size") or SessionOptions().min_batch
        changes = [
            f"{flag(name)} was {old[name]!r} and is now {value!r}"
            for name, value in new.items()
            if name not in MAY_CHANGE and name not in UNANNOUNCED and old.get(name, value) != value
        ]
        if run.entry(0).skill != self.start.digest:
            changes.append("the starting skill is another")
        tasks = (run.catalog.placements.values(), self.placements)
        before, now = ([(p.task.version, p.task.group, p.role) for p in each] for each in tasks)
        if before != now:
            changes.append("the tasks or their numbers differ")
        if changes:
            raise InputError(
                f"Since the bench in {self.folder} began, {'; '.join(changes)}. Its methods must "
                "meet the same conditions: repeat the first command, or use a new --run."
            )

    async def _run(self, shared: Journal) -> BenchResult:
        if self.design.transfer and not shared.spend().rollouts:
            probe = self.transfer_engine()  # a wrong name or key should not wait until the end
            async with probe.running(shared), probe.budget.slot():
                pass
        async with self.engine.running(shared):
            skills = {arm.name: await self._evolve(arm, shared) for arm in self.arms}
            scores = await self._score(self.engine, skills)
            assessed = {arm.name: await self._assess(arm, shared, scores) for arm in self.arms}
        transferred: Scores = {}
        if model := self.design.transfer:
            engine = self.transfer_engine()
            async with engine.running(shared):
                transferred = await self._score(engine, skills, model)
        spent: dict[str, Any] = spending(shared.spend())
        result = BenchResult(
            run=str(self.folder),
            held_out=results.compare_methods(self.arms, scores),
            transfer_model=model,
            transfer=results.compare_methods(self.arms, transferred) if model else None,
            runs={name: figures for name, (figures, _) in assessed.items()},
            **spent,
        )
        rows = chain(*scores.values(), *transferred.values(), *(s for _, s in assessed.values()))
        for name, text in {
            "results.md": markdown(result),
            "results.json": result.model_dump_json(indent=2) + "\n",
            TASKS_FILE: "".join(row.model_dump_json() + "\n" for row in rows),
        }.items():
            write_file(self.folder / name, text.encode())
        return result

    @contextmanager
    def _working_on(self, arm: Arm, shared: Journal, *, billed: bool) -> Iterator[Session]:
        with self.opened(arm) as session:
            folder = session.run.folder
            journal = SharingJournal(folder, shared, arm.settings.rollout_cost, billed=billed)
            with closing(journal):
                self.engine.attach(journal)
                yield session
                self.engine.attach(shared)

    async def _evolve(self, arm: Arm, shared: Journal) -> Skill:
        with self._working_on(arm, shared, billed=True) as session:
            planned = session.planner.planned
            if (done := session.journal.snapshot().steps) < planned:
                self.emit(Notice(f"Evolving with {arm.name}, from batch {done + 1} of {planned}."))
            if not session.journal.count("execution"):
                await session.notice_drift()  # nothing to run yet: it notes that the tasks are old
            await session.steps()
            return session.run.skill

    async def _assess(
        self, arm: Arm, shared: Journal, scores: Scores
    ) -> tuple[RunResult, list[BenchTask]]:
        """Save a finished run's skill. Returns its figures, and its results on the stream."""
        with self._working_on(arm, shared, billed=False) as session:
            run = session.run
            await measure(session)  # the run's own report shows this
            self.emit(Phase(f"Measuring what {arm.name} forgot"))
            steps = [entry for entry in run.journal.entries() if entry.kind == "step"]
            peaks = await self._peaks(run, steps)
            saved = write_skill(run.skill, self.folder / "skills" / arm.name)
            stream = []
            for seen in (seen for step in steps for seen in step.batch):
                task, ref = run.catalog.task(seen.task), seen.mark.ref
                outcome = run.journal.outcome(ref)
                stream.append(BenchTask.of(task, outcome, run=arm.name, split="stream", ref=ref))
            return results.run_result(arm, run, scores[arm.name], peaks, saved), stream

    async def _peaks(self, run: Run, steps: list[Entry]) -> dict[str, float]:
        """Each group's best held-out accuracy: at the start, or as the stream left it."""
        peaks: dict[str, float] = {}
        for group, tasks in results.grouped(self.held_out, results.group_of).items():
            keys = [run.entry(0).skill, *(steps[i].skill for i in last_batches(run, group))]
            for key in dict.fromkeys(keys):
                outcomes = await self.engine.rollouts.evaluate(run.journal.skill(key), tasks)
                peaks[group] = max(peaks.get(group, 0), fmean(o.score.hard for o in outcomes))
        return peaks

    async def _score(
        self, engine: Engine, skills: dict[str, Skill], model: str | None = None
    ) -> Scores:
        scores = {}
        for name, skill in {NO_SKILL: Skill.of(""), **skills}.items():
            self.emit(Phase(f"Scoring {len(self.held_out)} held-out tasks with {name}"))
            outcomes = await engine.rollouts.evaluate(skill, self.held_out)
            scores[name] = [
                BenchTask.of(task, o, run=name, split="held_out", transfer_model=model, ref=o.ref)
                for task, o in zip(self.held_out, outcomes, strict=True)
            ]
        return scores


def last_batches(run: Run, group: str) -> list[int]:
    """The batches after which the stream goes on without this group."""
    batches = (run.catalog.active(batch.tasks) for _, batch in run.journal.read("batch", Batch))
    present = [group in map(results.group_of, tasks) for tasks in batches]
    return [index for index in range(len(present) - 1) if present[index] > present[index + 1]]
