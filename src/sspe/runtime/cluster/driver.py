"""The driver's side of a cluster. Budgets, scoring and the journal stay here."""

import asyncio
import logging
import pickle
import re
import sys
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import CancelledError
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import distributed

from sspe.core.data import Execution, Usage
from sspe.core.errors import InputError, SspeError, Transient, Unavailable
from sspe.core.events import Listener, Phase
from sspe.core.options import AdapterOptions
from sspe.core.protocols import Assignment
from sspe.runtime.cluster import worker
from sspe.runtime.cluster.recipe import Build, Recipe, pack

CONNECT_SECONDS = 4
SILENT_SECONDS = 60  # that a cluster may go without a worker, or without an answer
MAX_LOCAL_WORKERS = 256


@dataclass
class RemoteAgent:
    cluster: "Cluster"
    recipe: Recipe
    fingerprint: str  # the agent's own, so results are shared with runs on one machine

    async def run(self, assignment: Assignment) -> Execution:
        return await self.cluster.execute(self.recipe, assignment)


class Cluster:
    """Building one contacts nobody. `check` connects, and starts the workers of local:N."""

    def __init__(self, address: str, concurrency: int, emit: Listener) -> None:
        self.address, self.concurrency, self.emit = address, concurrency, emit
        self.local = _local_workers(address)
        self._recipes: list[str] = []
        self._checked: set[str] = set()
        self._stack = AsyncExitStack()
        self._client: Any = None
        self._outage: asyncio.Task[str] | None = None

    def adopt(self, fingerprint: str, settings: AdapterOptions, build: Build) -> RemoteAgent:
        """Each worker will call `build(settings)`, so both must be able to be pickled."""
        recipe = pack(settings, build)
        self._recipes.append(recipe.name)
        return RemoteAgent(self, recipe, fingerprint)

    async def check(self, agents: Iterable[RemoteAgent], pay: Callable[[Usage], None]) -> None:
        """Build the agents on every worker, and try their models with that worker's keys."""
        if self._outage is None or self._outage.done():
            await self.close()
            await self._connect()
        await self._guarded(self._client.wait_for_workers(self.local or 1))
        for recipe in [a.recipe for a in agents if a.recipe.name not in self._checked]:
            checking = self._client.run(worker.check, recipe, on_error="return")
            for answer in (await self._guarded(checking)).values():
                if isinstance(answer, OSError):
                    continue  # that worker has just left
                if isinstance(answer, Exception):
                    raise self._explained(answer)
                for usage in answer:
                    pay(usage)
            self._checked.add(recipe.name)
        self.emit(Phase(f"The cluster {self.address} is ready"))

    async def execute(self, recipe: Recipe, assignment: Assignment) -> Execution:
        try:
            files = [Path(file.path).read_bytes() for file in assignment.files]
        except FileNotFoundError as error:
            raise InputError(f"A task's file is gone: {error.filename}. Put it back.") from error
        ticket = f"sspe-{uuid.uuid4().hex}"

        async def submit() -> str:
            arguments = (recipe, ticket, assignment, files)
            future = self._client.submit(worker.execute, *arguments, key=f"run-{ticket}")
            try:
                return str(await future)
            finally:
                future.release()
                with suppress(Exception):
                    await distributed.Event(ticket, self._client).clear()

        return Execution.model_validate_json(await self._guarded(submit()))

    async def close(self) -> None:
        if self._client and self._client.status == "running":
            with suppress(Exception):
                async with asyncio.timeout(CONNECT_SECONDS):
                    await self._client.run(worker.release, self._recipes, on_error="ignore")
        self._client = self._outage = None
        await self._stack.aclose()

    async def _connect(self) -> None:
        self.emit(Phase(f"Connecting to the cluster {self.address}"))
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # errors are told in our words
        # Whoever reaches a scheduler can run code, so ours takes only a certificate made for it.
        security = distributed.Security.temporary() if self.local else None
        address = await self._start_local(security) if security else self.address
        patience = SILENT_SECONDS if self.local else CONNECT_SECONDS  # ours cannot be a wrong one
        try:
            client = distributed.Client(
                address,
                asynchronous=True,
                timeout=patience,
                set_as_default=False,
                security=security,
            )
            # Unless it is told of an error, it closes only after waiting for a lost scheduler.
            self._stack.push_async_callback(client.__aexit__, Unavailable, None, None)
            async with asyncio.timeout(patience + 1):
                self._client = await client.__aenter__()
        except (OSError, RuntimeError, ValueError) as error:
            raise Unavailable(
                f"No Dask scheduler answers at {address}. Check --cluster, and that it is running."
            ) from error
        self._outage = self._background(self._watch())

    async def _start_local(self, security: distributed.Security) -> str:
        """Not LocalCluster: its workers import the caller's script, which starts the run anew."""
        folder = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="sspe-"))
        Path(folder, worker.SECURITY).write_bytes(pickle.dumps(security))  # only we can open it
        scheduler = distributed.Scheduler(
            port=0, protocol="tls", security=security, **worker.LOOPBACK_ONLY
        )
        await self._stack.enter_async_context(scheduler)
        threads = -(-self.concurrency // self.local)
        for _ in range(self.local):
            self._background(_keep_worker(scheduler.address, str(threads), folder))
        return str(scheduler.address)

    def _background(self, work: Any) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._stack.push_async_callback(asyncio.wait, [task])
        self._stack.callback(task.cancel)
        return task

    async def _watch(self) -> str:
        """Returns only when the cluster has failed, with the reason."""
        staffed = time.monotonic()
        while time.monotonic() - staffed < SILENT_SECONDS:
            await asyncio.sleep(1)
            if self._client.status != "running":
                return "its scheduler is gone"
            try:
                if await asyncio.wait_for(self._client.nthreads(), SILENT_SECONDS):
                    staffed = time.monotonic()
            except Exception:
                return "its scheduler does not answer"
        return f"it has had no worker for {SILENT_SECONDS} seconds"

    async def _guarded(self, call: Awaitable[Any]) -> Any:
        """Dask would wait for ever on a cluster that has failed."""
        assert self._outage
        work, outage = asyncio.ensure_future(call), self._outage
        try:
            await asyncio.wait([work, outage], return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                raise self._failed(outage.result())
            return work.result()
        except Exception as error:
            raise self._explained(error) from None
        finally:
            if not work.done():
                work.cancel()
            elif work.cancelled():
                raise self._failed("its scheduler is gone")

    def _explained(self, error: Exception) -> SspeError:
        if isinstance(error, SspeError):
            return error
        if isinstance(error, distributed.KilledWorker):
            return Transient(worker.LOST)
        if isinstance(error, CancelledError | OSError) or self._client.status != "running":
            return self._failed("its scheduler is gone")
        return self._failed(
            f"{type(error).__name__}: {error}. Its scheduler and workers need the same versions "
            "of Python, sspe and Dask as this machine"
        )

    def _failed(self, reason: str) -> Unavailable:
        return Unavailable(
            f"The cluster {self.address} failed: {reason}. The same command resumes later."
        )


def _local_workers(address: str) -> int:
    kind, _, count = address.partition(":")
    if kind != "local":
        if not re.fullmatch(r"((tcp|tls|wss?)://)?[^/\s]+:\d{1,5}", address):
            raise InputError(f"--cluster takes local:N or tcp://HOST:PORT, not {address!r}.")
        return 0
    if not (count.isdecimal() and 1 <= int(count) <= MAX_LOCAL_WORKERS):
        raise InputError(
            f"--cluster local:N needs from 1 to {MAX_LOCAL_WORKERS} workers, not {address!r}."
        )
    return int(count)


async def _keep_worker(*arguments: str) -> None:
    """Run a local worker, and another if it dies."""
    while True:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", worker.__name__, *arguments),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=2,  # an agent may print, and with --json standard output is only ours
            start_new_session=True,  # Ctrl-C is ours to handle
        )
        try:
            await process.wait()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        await asyncio.sleep(1)
