"""Call async code from plain Python, also where a loop is already running, as in a notebook."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import closing
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from anyio.from_thread import BlockingPortal

from sspe.runtime.lasting_loop import CallResult, blocks_loop, lasting_loop, running_loop

T = TypeVar("T")
CLEANUP_SECONDS = 10


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Run the work on the caller's thread, or on a new one if a loop already runs there."""
    if running_loop():
        with closing(LoopThread()) as worker:
            return worker.run(work)
    called = CallResult[T]()
    lasting_loop().run(called.record(lambda: work))
    return called.result()


class LoopThread:
    """An event loop on a thread of its own. It belongs to the process that made it."""

    def __init__(self) -> None:
        started: Future[BlockingPortal] = Future()

        # Not start_blocking_portal: left open, it would hang a forked child, or the exit.
        async def serve() -> None:
            async with BlockingPortal() as portal:
                started.set_result(portal)
                await portal.sleep_until_stopped()

        self._thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
        self._thread.start()
        self._portal = started.result()
        self.loop = self._portal.call(asyncio.get_running_loop)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Wait for the result. An interrupt cancels the work, and waits for it to clean up."""
        called, context, call = CallResult[T](), copy_context(), self._portal.call
        if running_loop() is lasting_loop().loop:
            context.run(blocks_loop.set, True)
        # A plain task: the portal's own cancellation would also cancel each step of the cleanup.
        (task,) = call(lambda: [asyncio.create_task(called.record(lambda: work), context=context)])
        try:
            call(asyncio.wait, [task])
        except KeyboardInterrupt:
            call(task.cancel)
            call(partial(asyncio.wait, [task], timeout=CLEANUP_SECONDS))
            raise
        task.result()
        return called.result()

    def close(self) -> None:
        self._portal.call(self._portal.stop, True)
        self._thread.join()
