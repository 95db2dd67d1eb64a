"""The live loop: an application reports finished tasks, and the skill improves behind it."""

import asyncio
import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from sspe.adapters.agents.answers import read_answer
from sspe.adapters.scorers import scorer_specs
from sspe.adapters.scorers.builtin import COMPARISONS, BuiltinScorer
from sspe.adapters.scorers.custom import read_score
from sspe.adapters.tasks.fields import make_task
from sspe.core.data import Recorded, Score, Task
from sspe.core.errors import InputError
from sspe.core.events import Listener, Notice, StepFinished, ignore
from sspe.core.skill import Skill
from sspe.methods import make_method
from sspe.runtime.blocking import Worker
from sspe.session.engine import Engine
from sspe.session.intake import Intake
from sspe.session.loop import take_step, writing_model
from sspe.session.settings import Settings, make_settings
from sspe.session.setup import SkillSource, given_skill, open_or_begin, settings_for
from sspe.store.folder import Run, RunBusy

BEGIN_SECONDS = 0.2  # between looks, while another process begins the run


class Live:
    """One run, shared by any number of threads and processes.

    `options` are those of `evolve`. A process that only reads the skill and reports needs none.
    With `background=True`, a report that fills a batch starts a step on another thread.
    """

    def __init__(
        self,
        run: str | os.PathLike[str],
        *,
        skill: SkillSource = None,
        adopt: bool = False,
        background: bool = False,
        on_event: Listener = ignore,
        **options: Any,
    ) -> None:
        self._options, self._emit, self._background = options, on_event, background
        self._given, self._adopt = given_skill(skill), adopt
        self._intake: Intake | None = None
        settings = make_settings(options)
        self._run = Run(Path(run), on_event, create=True)
        try:
            self._open(settings)
        except BaseException:
            self._run.journal.close()
            raise
        stored = self._run.setup.settings
        self._reading = make_settings({name: stored[name] for name in ("metadata", "scorer")})
        self._served: dict[str, str] = {}  # text that `skill` gave out -> its digest
        self._stepping = asyncio.Lock()
        self._woken = False
        self._worker = Worker()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def skill(self) -> str:
        """The current skill's text, without front matter."""
        self._refuse_if_closed()
        skill: Skill = self._run.skill
        self._served[skill.body] = skill.digest
        return skill.body

    def report(
        self,
        input: str | Sequence[Mapping[str, Any]],
        output: Any,
        *,
        score: bool | float | Score | None = None,
        expected: Any = None,
        correction: str | None = None,
        trace: Sequence[Any] = (),
        skill: str | None = None,
        **fields: Any,
    ) -> bool:
        """Record a finished task. It is on disk when this returns, and no step is waited for.

        `skill` is the text that the task ran with. `fields` are those of a task file, such as
        `group`. Returns False if the same input was reported before: it counts once.
        """
        self._refuse_if_closed()
        task = make_task({"input": input, "expected": expected, **fields}, self._reading, None, 1)
        try:
            verdict = None if score is None else read_score(score)
        except ValueError as error:
            raise InputError(f"Cannot report this task: {error}.") from error
        if correction:
            verdict = Score(hard=False, feedback=f"The user corrected it: {correction}")
        if verdict is None and not (task.answers or task.expectations):
            raise InputError(
                "A reported task needs a `score`, a `correction` or an `expected` answer."
            )
        if verdict is None:
            self._refuse_unscorable(task)
        execution = read_answer({"output": output, "trace": trace})
        recorded = Recorded(execution=execution, score=verdict, skill=self._served.get(skill or ""))
        stored = {"recorded": recorded, "files": tuple(map(self._run.keep, task.files))}
        new = self._run.journal.append("inbox", task.identity, task.model_copy(update=stored))
        if new and self._background and not self._woken:
            self._woken = True
            asyncio.run_coroutine_threadsafe(self._step_behind(), self._worker.loop)
        return new

    def step(self, *, flush: bool = False) -> list[StepFinished]:
        """Take a step for each full batch; with `flush`, for a short last one too.

        Returns no steps if no batch is full, or if another process is taking them.
        """
        self._refuse_if_closed()
        return self._worker.run(self._steps(flush=flush))

    def close(self) -> None:
        """Wait for any step in progress, and stop."""
        if not self._worker.loop.is_closed():
            self._worker.run(self._stop())
            self._worker.close()
            self._run.journal.close()

    def _open(self, settings: Settings) -> None:
        run = self._run
        while not run.begun:
            with suppress(RunBusy), run.locked(wait=BEGIN_SECONDS):
                if not run.begun:
                    open_or_begin(run, settings, self._given)
        if self._options or self._given or self._adopt:
            # A mistake shows here, and not later on a thread that nobody watches.
            with suppress(RunBusy), run.locked(wait=BEGIN_SECONDS):
                self._start()

    def _refuse_if_closed(self) -> None:
        if self._worker.loop.is_closed():
            raise InputError("This Live is closed. Open another on the same run.")

    def _refuse_unscorable(self, task: Task) -> None:
        """While the caller can still correct it. The user's own scorers may not be loaded here."""
        for spec in scorer_specs(task, self._reading):
            if spec.partition(":")[0] in COMPARISONS:
                try:
                    BuiltinScorer(spec).check(task)
                except ValueError as error:
                    raise InputError(f"Cannot report this task: {error}.") from error

    async def _step_behind(self) -> None:
        try:
            await self._steps(flush=False)
        except Exception as error:  # the application must go on; the next report tries again
            text = f"A background step stopped: {error}"
            logging.getLogger("sspe").warning(text)
            self._emit(Notice(text))

    async def _steps(self, *, flush: bool) -> list[StepFinished]:
        run, steps = self._run, []
        async with self._stepping:
            self._woken = False
            try:
                with run.locked():
                    intake = self._intake or self._start()
                    engine, method = intake.engine, make_method(intake.settings.method)
                    engine.budget.resume()
                    intake.add_reported()
                    intake.plan(full_only=not flush)
                    engine.budget.preflight = engine.check_models  # reports may bring new ones
                    while run.journal.snapshot().steps < intake.planned:
                        steps.append(await take_step(run, engine, method, intake.planned))
            except RunBusy:
                pass
        return steps

    def _start(self) -> Intake:
        run = self._run
        engine = Engine(settings_for(self._options, run.setup), self._emit)
        writing_model(engine, make_method(engine.settings.method))
        open_or_begin(run, engine.settings, self._given, adopt=self._adopt)
        engine.prepare(run.catalog.active(list(run.catalog.placements)))
        engine.attach(run.journal)
        self._intake = Intake(run, engine)
        return self._intake

    async def _stop(self) -> None:
        async with self._stepping:
            if self._intake:
                await self._intake.engine.close()
