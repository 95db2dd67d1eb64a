"""Call async code from plain Python, also where a loop is already running, as in a notebook."""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    if not _loop_is_running():
        # Not the task's result: restoring the signal handler would repr() all of it.
        results: list[T] = []

        async def keep() -> None:
            results.append(await work)

        asyncio.run(keep())
        return results[0]
    worker = Worker()
    try:
        return worker.run(work)
    finally:
        worker.close()


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


class Worker:
    """An event loop on a thread of its own."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Wait for the result. An interrupt cancels the work, and waits for it to tidy up."""
        ended = threading.Event()

        async def watched() -> T:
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
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()
