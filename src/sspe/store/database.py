"""The SQLite file under a journal: its connection, threads, forks and errors."""

import os
import re
import shutil
import sqlite3
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from sspe.core.errors import InputError, Unavailable
from sspe.store.migrations import FORMAT_VERSION, migrate

BUSY_SECONDS = 60  # to wait for another process's write
# With a log, this waits for the disk at each commit. Without, also for the journal file's deletion.
DURABLE = "PRAGMA synchronous = EXTRA"
NETWORK = re.compile(
    r"nfs4?|cifs|smb\w*|afpfs|afs|webdav|davfs|9p|lustre|ceph|gpfs|beegfs|(fuse\.)?glusterfs"
    r"|fuse\.(sshfs|gcsfuse|s3fs|rclone|juicefs|blobfuse2?)"
)


class Database:
    """`with database as connection` lets one thread use it, and explains SQLite's errors."""

    def __init__(self, path: Path | None, *, dry: bool = False, reader: bool = False) -> None:
        """No path: in memory. So is a `dry` copy, and a `reader`'s if opening would need writes."""
        self.path = path
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = _connect(":memory:")
        self.in_memory, self._has_log = True, False
        with self as memory:
            if path and (dry or reader) and not _is_current_and_writable(path):
                _copy_untouched(path, memory)
            elif path and dry:
                with closing(_connect(path)) as file:
                    file.backup(memory)
            elif path:
                memory.close()
                self._connection, self.in_memory = None, False
                _OPEN.add(self)
        try:
            self._bring_up_to_date()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> sqlite3.Connection:
        self._lock.acquire()
        if self._connection is None:
            try:
                self._connection = _connect(str(self.path))
            except BaseException as error:
                self.__exit__(None, error, None)
                raise
        return self._connection

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._lock.release()
        if not isinstance(error, sqlite3.DatabaseError):
            return
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
        if isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
            raise Unavailable(
                f"Cannot use {self.path}: {error}. Check the disk's free space and the "
                "folder's permissions; the same command then resumes."
            ) from error
        raise self.damaged(str(error)) from error

    def damaged(self, detail: str) -> InputError:
        return InputError(
            f"{self.path} is not a readable journal ({detail}). Restore it, or use a new --run."
        )

    def query(self, sql: str, *values: object) -> list[Any]:
        with self as connection:
            return connection.execute(sql, values).fetchall()

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        """Not `durable`: a power cut may undo it, until a later durable one has ended."""
        with self as connection, ExitStack() as stack:
            if not connection.in_transaction:
                if self._has_log and not durable:  # without a log, that could damage the file
                    connection.execute("PRAGMA synchronous = NORMAL")
                    stack.callback(connection.execute, DURABLE)
                connection.execute("BEGIN IMMEDIATE")
                stack.enter_context(connection)
            yield

    def close(self) -> None:
        with self._lock:
            _OPEN.discard(self)
            if self._connection:
                self._connection.close()

    def _version(self) -> int:
        version: int = self.query("PRAGMA user_version")[0][0]
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format {version}, and this sspe reads up to "
                f"{FORMAT_VERSION}. Upgrade sspe to open it."
            )
        return version

    def _bring_up_to_date(self) -> None:
        version = self._version()
        with self as connection:
            if self.path and not self.in_memory:
                # One without a log keeps it so on a local disk too, as others may mount that.
                mode = "= DELETE" if _is_on_a_network(self.path) else "" if version else "= WAL"
                self._has_log = _journal_mode(connection, mode) == "wal"
            if version < FORMAT_VERSION:
                with self.transaction():
                    migrate(connection, self._version())  # another process may have come first
                connection.execute("PRAGMA wal_checkpoint")  # readers look at the file's header


def _connect(target: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        target, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        connection.execute(DURABLE)
        connection.execute("PRAGMA fullfsync = ON")  # macOS otherwise stops at the disk's cache
        connection.execute("PRAGMA cache_size = -32000")  # kB at most, for the table of results
        connection.execute("PRAGMA wal_autocheckpoint = 8000")  # each one waits for the disk
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _is_on_a_network(path: Path) -> bool:
    """SQLite's write-ahead log needs shared memory, which machines do not share."""
    import psutil

    path = path.resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    # Of two at one place, the later hides the earlier.
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    remote = mount and (NETWORK.fullmatch(mount.fstype) or "remote" in mount.opts.split(","))
    return bool(remote) or path.drive.startswith("\\\\")


def _journal_mode(connection: sqlite3.Connection, change: str) -> str:
    # When two processes switch at once, SQLite refuses one and does not wait.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            return str(connection.execute(f"PRAGMA journal_mode {change}").fetchone()[0])
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _read_only(path: Path, how: str) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&{how}=1", uri=True))


def _is_current_and_writable(path: Path) -> bool:
    if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        return False
    with _read_only(path, "immutable") as file:
        return bool(file.execute("PRAGMA user_version").fetchone()[0] == FORMAT_VERSION)


def _copy_untouched(path: Path, memory: sqlite3.Connection) -> None:
    """An ordinary connection, even a read-only one, makes or changes files beside the journal."""
    log, index = Path(f"{path}-wal"), Path(f"{path}-shm")
    if not log.exists():
        written = path.stat().st_mtime_ns
        with _read_only(path, "immutable") as file:
            file.backup(memory)
        if path.stat().st_mtime_ns != written:  # this way of reading takes no lock
            _copy_untouched(path, memory)
    elif index.exists():  # it is in use, or its process was killed
        with _read_only(path, "readonly_shm") as file:
            file.backup(memory)
    else:
        with tempfile.TemporaryDirectory(prefix="sspe-") as scratch:
            for original in (path, log):
                shutil.copyfile(original, Path(scratch, original.name))
            with closing(_connect(Path(scratch, path.name))) as file:
                file.backup(memory)


# A connection that crosses a fork holds no real locks, and can lose what it writes. So each is
# closed before one, and both processes connect anew.
_OPEN: weakref.WeakSet[Database] = weakref.WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    _forking.held = list(_OPEN)
    for database in _forking.held:
        database._lock.acquire()
        if database in _OPEN and database._connection and not database._connection.in_transaction:
            database._connection.close()
            database._connection = None


def _after_fork() -> None:
    for database in _forking.held:
        database._lock.release()
    _forking.held = []


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
