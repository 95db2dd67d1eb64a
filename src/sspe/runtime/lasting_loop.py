"""The one event loop of a process on which users' async functions run.

Their locks, clients and pools belong to the loop that first used them, so it outlives each call.
A caller that finds it free runs it, which keeps things such as an SQLite connection on their own
thread. Code on any other loop sends the user's functions over as guests.
"""

import asyncio
import atexit
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any
from weakref import WeakSet

TIDY_SECONDS = 1  # for users' own background tasks, at exit
_ours = ContextVar("ours", default=False)  # tasks begun here end with the call
held_up = ContextVar("held_up", default=False)  # the lasting loop is waiting for this very code


class LastingLoop:
    def __init__(self) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self.loop = self._runner.get_loop()
        self.loop.set_task_factory(self._make_task)
        self.turn = threading.Lock()  # held by the thread that runs the loop
        self._own_tasks: WeakSet[asyncio.Task[Any]] = WeakSet()
        self._guests: set[Future[Any]] = set()
        self._keeping = False
        self._guard = threading.Lock()  # of the two above

    def run(self, work: Coroutine[Any, Any, None]) -> None:
        """As asyncio.run, but the loop and users' tasks stay. The caller holds the turn."""
        context = copy_context()
        context.run(_ours.set, True)
        try:
            self._runner.run(work, context=context)
        finally:
            self._cancel({task for task in self._own_tasks if not task.done()}, None)

    async def host(self, work: Callable[[], Awaitable[Any]]) -> Any:
        """Await the work on this loop, from another."""
        gone: Future[Any] = Future()
        with self._guard:
            self._guests.add(gone)
            if not self._keeping:
                self._keeping = True
                threading.Thread(target=self._keep, daemon=True).start()
        started: list[asyncio.Task[Any]] = []

        def start() -> None:
            started.append(self.loop.create_task(_outcome(work)))
            started[0].add_done_callback(gone.set_result)

        gone.set_running_or_notify_cancel()  # so that only the task's end settles it
        self.loop.call_soon_threadsafe(start)
        try:
            value, error = (await asyncio.wrap_future(gone)).result()
        except asyncio.CancelledError:
            self.loop.call_soon_threadsafe(lambda: started[0].cancel())
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(gone), TIDY_SECONDS)
            raise
        if error:
            raise error
        return value

    def close(self) -> None:
        if self.turn.acquire(blocking=False):
            self._cancel(asyncio.all_tasks(self.loop), TIDY_SECONDS)
            self.loop.close()

    def _keep(self) -> None:
        """Run the loop for its guests, whenever no caller does."""

        async def until_alone() -> None:
            while True:
                with self._guard:
                    self._guests = {guest for guest in self._guests if not guest.done()}
                    guest = next(iter(self._guests), None)
                    if guest is None:
                        self._keeping = False
                        return
                await asyncio.wrap_future(guest)

        with self.turn:
            self.loop.run_until_complete(until_alone())

    def _cancel(self, tasks: set[asyncio.Task[Any]], seconds: float | None) -> None:
        for task in tasks:
            task.cancel()
        if tasks:
            ended = asyncio.gather(*tasks, return_exceptions=True)
            self.loop.run_until_complete(asyncio.wait([ended], timeout=seconds))

    def _make_task(self, loop: Any, work: Any, /, **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(work, loop=loop, **options)
        context = options.get("context")
        if _ours.get() if context is None else context.get(_ours):
            self._own_tasks.add(task)
        return task


async def _outcome(work: Callable[[], Awaitable[Any]]) -> tuple[Any, BaseException | None]:
    """An exit or an interrupt that a guest raises is its caller's, and must not stop the loop."""
    try:
        return await work(), None
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        return None, error


_made: dict[int, LastingLoop] = {}  # by process


def lasting_loop() -> LastingLoop:
    pid = os.getpid()
    if pid not in _made and _made.setdefault(pid, new := LastingLoop()) is not new:
        new.close()
    return _made[pid]


def is_running_here() -> bool:
    with suppress(RuntimeError, KeyError):
        return asyncio.get_running_loop() is _made[os.getpid()].loop
    return False


async def users_own(work: Callable[[], Awaitable[Any]]) -> Any:
    """Await a user's async code on the lasting loop, with the caller's context variables."""
    token = _ours.set(False)
    try:
        if is_running_here() or held_up.get():
            # A task of its own, so that the variables which it sets stay with it.
            value, error = await asyncio.create_task(_outcome(work))
            if error:
                raise error
            return value
        return await lasting_loop().host(work)
    finally:
        _ours.reset(token)


def disown(loop: asyncio.AbstractEventLoop) -> None:
    """After a fork. The child shares the loop's selector, and closing it would stall the parent."""
    loop.is_closed = lambda: True  # type: ignore[method-assign]


def _after_fork() -> None:
    for inherited in _made.values():
        disown(inherited.loop)


@atexit.register
def _at_exit() -> None:
    if own := _made.get(os.getpid()):
        own.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
