"""The live loop: an application reports finished tasks, and the skill improves behind it."""

import asyncio
import logging
import os
import warnings
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from sspe.core.data import Score
from sspe.core.errors import InputError
from sspe.core.events import Listener, Notice, StepFinished, ignore
from sspe.core.skill import Skill, neutral_skill
from sspe.runtime.blocking import Worker
from sspe.session import deciding
from sspe.session.given import SkillSource, given_skill
from sspe.session.inbox import Inbox
from sspe.session.session import Session
from sspe.session.settings import make_settings
from sspe.store.folder import Run, RunBusy

BEGIN_SECONDS = 0.2  # between looks, while another process begins the run


class _Stepper:
    """All that belongs to one process, since a fork copies no thread."""

    def __init__(self) -> None:
        self.worker = Worker()
        self.turn = asyncio.Lock()
        self.session: Session | None = None
        self.woken = False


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
        self._given, self._adopt = given_skill(skill, on_event), adopt
        self._served: dict[str, str] = {}  # text that was given out -> its skill's digest
        self._closed = False
        make_settings(options)
        self._run = Run(Path(run).expanduser().absolute(), on_event, create=True)
        self._steppers = {os.getpid(): _Stepper()}
        try:
            self._open(configured=bool(options or self._given or adopt))
        except BaseException:
            self.close()
            raise
        self._inbox = Inbox(self._run)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def skill(self) -> str:
        """All that the agent should read, as audits gave it: without front matter."""
        return self._serve().render()

    @property
    def parts(self) -> dict[str, str]:
        """The current skill's texts, by name."""
        return dict(self._serve().parts)

    @property
    def waiting(self) -> list[deciding.Waiting]:
        """With `approve=True`, the changes that a person has yet to decide on."""
        self._refuse_if_closed()
        with Run(self._run.folder) as run:  # a catalog is not shared between threads
            return deciding.waiting(run)

    def report(
        self,
        input: str | Sequence[Mapping[str, Any]],
        output: Any,
        *,
        score: bool | float | Score | None = None,
        expected: Any = None,
        correction: str | None = None,
        liked: bool | None = None,
        comment: str | None = None,
        trace: Sequence[Any] = (),
        skill: str | Mapping[str, str] | None = None,
        **fields: Any,
    ) -> bool:
        """Record a finished task. It is on disk when this returns, and no step is waited for.

        `skill` is the text or the parts that the task ran with. `fields` are those of a task file,
        such as `group`. Returns False if the input was reported before: it stays one task, to
        which this report adds its feedback or its newer answer.
        """
        self._refuse_if_closed()
        said = {"score": score, "correction": correction, "liked": liked, "comment": comment}
        ran = self._served.get(_key(skill or ""))
        receipt = self._inbox.report(
            input, output, expected=expected, trace=trace, skill=ran, rated=True, **said, **fields
        )
        self._wake()
        return receipt.new

    def step(self, *, flush: bool = False) -> list[StepFinished]:
        """Take a step for each full batch; with `flush`, for a short last one too.

        Returns no steps if no batch is full, or if another process is taking them.
        """
        self._refuse_if_closed()
        return self._stepper.worker.run(self._steps(flush=flush))

    def approve(self, number: int | None = None) -> StepFinished:
        """Serve a waiting change. If the skill has moved on, it must first pass its audit again."""
        return self._decide(lambda session: deciding.approve(session, number))

    def reject(self, number: int | None = None, why: str = "") -> StepFinished:
        """Drop a waiting change. The writer is told `why`."""

        async def rejected(session: Session) -> StepFinished:
            return deciding.reject(session, number, why)

        return self._decide(rejected)

    def close(self) -> None:
        """Wait for any step in progress, and stop."""
        if not self._closed:
            self._closed = True
            self._stepper.worker.run(self._stop())
            self._stepper.worker.close()
            self._run.journal.close()

    @property
    def _stepper(self) -> _Stepper:
        pid = os.getpid()
        return self._steppers.get(pid) or self._steppers.setdefault(pid, _Stepper())

    def _session(self) -> Session:
        return Session(
            self._run.folder, self._options, self._emit, skill=self._given, adopt=self._adopt
        )

    def _open(self, *, configured: bool) -> None:
        """A mistake shows here, and not later on a thread that nobody watches."""
        begun = self._run.begun
        while configured or not begun:
            with suppress(RunBusy), self._session() as session:
                if configured:
                    session.prepare([])
                with session.locked(BEGIN_SECONDS):
                    session.engine.prepare(session.run.catalog.tasks() if configured else ())
                self._given, self._adopt = None, False  # they have joined the run
            if begun := self._run.begun:
                break
        if not configured and self._is_blank():
            text = (
                f"{self._run.folder} holds no run of yours, so `skill` is a neutral prompt. "
                "Check the path, or give Live a skill and a model."
            )
            self._warn(text)
            warnings.warn(text, RuntimeWarning, stacklevel=3)

    def _is_blank(self) -> bool:
        run, unset = self._run, make_settings({}).stored()
        unconfigured = all(unset.get(name) == value for name, value in run.setup.settings.items())
        return unconfigured and run.skill == neutral_skill() and not run.journal.count("task")

    def _serve(self) -> Skill:
        self._refuse_if_closed()
        skill = self._run.skill
        self._served[skill.render()] = self._served[_key(skill.parts)] = skill.digest
        return skill

    def _warn(self, text: str) -> None:
        logging.getLogger("sspe").warning(text)
        self._emit(Notice(text))

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise InputError("This Live is closed. Open another on the same run.")

    def _wake(self) -> None:
        if self._background and not (stepper := self._stepper).woken:
            stepper.woken = True
            asyncio.run_coroutine_threadsafe(self._step_behind(), stepper.worker.loop)

    async def _step_behind(self) -> None:
        try:
            await self._steps(flush=False)
        except Exception as error:  # the application must go on; the next report tries again
            self._warn(f"A background step stopped: {error}")

    async def _steps(self, *, flush: bool) -> list[StepFinished]:
        stepper = self._stepper
        async with stepper.turn:
            stepper.woken = False
            session = stepper.session = stepper.session or self._session()
            with suppress(RunBusy), session.locked():
                return await session.catch_up(flush=flush)
        return []

    def _decide(self, decision: Callable[[Session], Awaitable[StepFinished]]) -> StepFinished:
        async def in_turn() -> StepFinished:
            async with self._stepper.turn:
                with self._session() as session:
                    return await decision(session)

        self._refuse_if_closed()
        return self._stepper.worker.run(in_turn())

    async def _stop(self) -> None:
        async with self._stepper.turn:
            if session := self._stepper.session:
                await session.engine.close()
                session.close()


def _key(served: str | Mapping[str, str]) -> str:
    return served if isinstance(served, str) else repr(sorted(served.items()))
