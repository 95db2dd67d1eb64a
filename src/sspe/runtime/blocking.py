"""Call async code from plain Python, also where a loop is already running, as in a notebook."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar
from weakref import WeakSet

from sspe.runtime.lasting_loop import disown, held_up, is_running_here, lasting_loop

T = TypeVar("T")


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    if _loop_is_running():
        worker = Worker()
        try:
            return worker.run(work)
        finally:
            worker.close()
    # Not the task's result: restoring the signal handler would repr() all of it.
    results: list[T] = []

    async def keep() -> None:
        results.append(await work)

    lasting = lasting_loop()
    if lasting.turn.acquire(blocking=False):
        try:
            lasting.run(keep())
        finally:
            lasting.turn.release()
    else:
        asyncio.run(keep())
    return results[0]


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


class Worker:
    """An event loop on a thread of its own. A forked process gets a new one."""

    def __init__(self) -> None:
        self._start()
        _workers.add(self)

    def _start(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._inherited = False

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        with _restarting[0]:
            if self._inherited:
                self._start()
        return self._loop

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Wait for the result. An interrupt cancels the work, and waits for it to tidy up."""
        ended, holds_up = threading.Event(), is_running_here() or held_up.get()

        async def watched() -> T:
            held_up.set(holds_up)
            try:
                return await work
            finally:
                ended.set()

        future = asyncio.run_coroutine_threadsafe(watched(), self.loop)
        try:
            return future.result()
        except KeyboardInterrupt:
            future.cancel()
            ended.wait(10)
            raise

    def close(self) -> None:
        _workers.discard(self)
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()


_workers: WeakSet[Worker] = WeakSet()
_restarting = [threading.Lock()]


def _after_fork() -> None:
    _restarting[0] = threading.Lock()  # another thread may have held it
    for worker in _workers:
        disown(worker._loop)
        worker._inherited = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
