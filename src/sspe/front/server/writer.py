"""One thread makes all of the server's writes, and those that wait share a transaction."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from sspe.core.errors import Unavailable
from sspe.store.journal import Journal

T = TypeVar("T")
MOST_IN_A_GROUP = 64  # the learner cannot write meanwhile


class Job(NamedTuple):
    write: Callable[[], Any]
    done: Future[Any]


class Writer:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._thread = ThreadPoolExecutor(1, "sspe-writer")

    async def commit(self, write: Callable[[], T]) -> T:
        """Returns once all that `write` stored is committed. If it raises, nothing of it is."""
        done: Future[T] = Future()
        self._jobs.put(Job(write, done))
        self._thread.submit(self._drain)
        return await asyncio.wrap_future(done)

    def close(self) -> None:
        self._thread.shutdown()

    def _drain(self) -> None:
        waiting = [self._jobs.get() for _ in range(min(self._jobs.qsize(), MOST_IN_A_GROUP))]
        if not (jobs := [job for job in waiting if job.done.set_running_or_notify_cancel()]):
            return
        written = []
        try:
            with self._journal.transaction():
                for job in jobs:
                    try:
                        with self._journal.database.savepoint():
                            written.append((job, job.write()))
                    except Unavailable:  # the disk's fault, which may have ended the transaction
                        raise
                    except Exception as error:
                        job.done.set_exception(error)
        except Exception as error:
            for job in (job for job in jobs if not job.done.done()):
                job.done.set_exception(error)
        else:
            for job, result in written:
                job.done.set_result(result)
