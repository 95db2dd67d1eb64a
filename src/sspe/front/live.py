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
from sspe.core.skill import Skill
from sspe.runtime.blocking import LoopThread
from sspe.session import deciding
from sspe.session.approvals import Waiting, waiting
from sspe.session.live.inbox import Inbox, Served
from sspe.session.live.sharing import Sessions
from sspe.session.session import Session
from sspe.store.folder import Run, RunBusy
from sspe.store.group_commit import GroupCommit
from sspe.store.skill_source import SkillSource


class _Stepper:
    """All that belongs to one process, since a fork copies no thread."""

    def __init__(self, run: Run) -> None:
        self.worker, self.commits = LoopThread(), GroupCommit(run.journal)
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
        self._emit, self._background = on_event, background
        self._served = Served()
        self._closed = False
        folder = Path(run).expanduser().absolute()
        self._sessions = Sessions(folder, options, on_event, skill=skill, adopt=adopt)
        self._run = Run(folder, on_event, create=True)
        self._steppers = {os.getpid(): _Stepper(self._run)}
        try:
            if warning := self._sessions.begin(self._run):
                self._warn(warning)
                warnings.warn(warning, RuntimeWarning, stacklevel=2)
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
    def waiting(self) -> list[Waiting]:
        """With `approve=True`, the changes that a person has yet to decide on."""
        self._refuse_if_closed()
        with Run(self._run.folder) as run:  # a catalog is not shared between threads
            return waiting(run)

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
        pinned: bool = False,
        trace: Sequence[Any] = (),
        skill: str | Mapping[str, str] | None = None,
        **fields: Any,
    ) -> bool:
        """Record a finished task. It is on disk when this returns, and no step is waited for.

        `skill` is the text or the parts that the task ran with. `fields` are those of a task file,
        such as `group`. Returns False if the input was reported before: it stays one task, to
        which this report adds its feedback or its newer answer. A `pinned` answer is trusted.
        """
        self._refuse_if_closed()
        said = {"score": score, "correction": correction, "liked": liked, "comment": comment}
        fields = {"input": input, "output": output, "expected": expected, "trace": trace} | fields
        fields |= said | {"pinned": pinned}
        task = self._inbox.reported(fields, self._served.digest(skill), rated=True)
        written = self._stepper.commits.add(lambda: self._inbox.add(task))
        self._stepper.commits.flush()
        receipt = written.result()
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
        return self._steppers.get(pid) or self._steppers.setdefault(pid, _Stepper(self._run))

    def _serve(self) -> Skill:
        self._refuse_if_closed()
        return self._served.add(self._run.skill)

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
            session = stepper.session = stepper.session or self._sessions.new()
            with suppress(RunBusy), session.locked():
                return await session.catch_up(flush=flush)
        return []

    def _decide(self, decision: Callable[[Session], Awaitable[StepFinished]]) -> StepFinished:
        async def in_turn() -> StepFinished:
            async with self._stepper.turn:
                with self._sessions.new() as session:
                    return await decision(session)

        self._refuse_if_closed()
        return self._stepper.worker.run(in_turn())

    async def _stop(self) -> None:
        async with self._stepper.turn:
            if session := self._stepper.session:
                await session.engine.close()
                session.close()
