"""The run's SQLite file. Records are appended and read, never changed."""

import json
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar

from sspe.core.data import Execution, Outcome, Record, Score, Usage, digest
from sspe.core.entries import Entry, Snapshot
from sspe.core.errors import InputError, Unavailable, redact, secrets
from sspe.core.skill import Skill

FORMAT_VERSION = 1
FILE_NAME = "journal.sqlite"
BUSY_SECONDS = 60  # to wait for another process's write
LONG_TEXT = 1024  # characters; a longer string is stored once, by hash
TEXT_MARK = "\0"
ESCAPED_MARK = '"\\u0000'

SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS records (
    seq INTEGER PRIMARY KEY, kind TEXT NOT NULL, key TEXT NOT NULL,
    input_tokens INTEGER, output_tokens INTEGER, cost REAL, body TEXT NOT NULL,
    UNIQUE (kind, key));
CREATE INDEX IF NOT EXISTS records_in_order ON records (kind);
CREATE TABLE IF NOT EXISTS texts (hash TEXT PRIMARY KEY, text TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS snapshot (id INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS spend (kind TEXT PRIMARY KEY, count, unpriced, input, output, cost);
CREATE TRIGGER IF NOT EXISTS totals AFTER INSERT ON records WHEN NEW.input_tokens IS NOT NULL BEGIN
    INSERT INTO spend VALUES
        (NEW.kind, 1, NEW.cost IS NULL, NEW.input_tokens, NEW.output_tokens, IFNULL(NEW.cost, 0))
    ON CONFLICT (kind) DO UPDATE SET
        count = count + 1, unpriced = unpriced + excluded.unpriced, cost = cost + excluded.cost,
        input = input + excluded.input, output = output + excluded.output;
END;
CREATE TRIGGER IF NOT EXISTS never_changed BEFORE UPDATE ON records
    BEGIN SELECT RAISE(ABORT, 'records are sealed'); END;
CREATE TRIGGER IF NOT EXISTS never_erased BEFORE DELETE ON records
    BEGIN SELECT RAISE(ABORT, 'records are sealed'); END;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

Kind = Literal[
    "setup", "task", "batch", "inbox", "skill", "entry",
    "execution", "score", "call", "check", "held_out",
]  # fmt: skip
R = TypeVar("R", bound=Record)


class Setup(Record):
    """How the run is configured. A change appends another."""

    settings: dict[str, Any]
    skill_source: str | None = None  # the user's own file or folder, from the run's folder
    source_digest: str | None = None  # its content when it last joined the run, or was exported
    task_files: tuple[str, ...] = ()  # those that were last given, from the run's folder
    discover: bool | None = None  # both are decided by the run's first tasks
    grouped_by_file: bool = False


class Batch(Record):
    tasks: tuple[str, ...]  # identities


class Scored(Record):
    """Kept apart from its execution, so that a failed scorer loses no paid run."""

    execution: str
    score: Score


class Spend(Record):
    rollouts: int = 0
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    known_cost: float = 0.0
    unpriced: int = 0  # executions and calls with no known cost

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else self.known_cost

    def plus(self, kind: str, usage: Usage, count: int = 1, unpriced: int | None = None) -> "Spend":
        return Spend(
            rollouts=self.rollouts + count * (kind == "execution"),
            model_calls=self.model_calls + count * (kind == "call"),
            input_tokens=self.input_tokens + usage.input_tokens,
            output_tokens=self.output_tokens + usage.output_tokens,
            known_cost=self.known_cost + (usage.cost or 0),
            unpriced=self.unpriced + (usage.cost is None if unpriced is None else unpriced),
        )


class _Guard:
    """Lets one thread at a time use the file, and explains SQLite's errors."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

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


class Journal:
    """Safe to share between threads. Other processes open their own. No folder: in memory."""

    def __init__(self, folder: Path | None = None, *, create: bool = False) -> None:
        self.path = folder / FILE_NAME if folder else None
        if self.path and not create and not self.path.exists():
            raise InputError(f"{folder} holds no run. Start one with: sspe evolve TASKS --run DIR")
        self._guard = _Guard(self.path)
        self._last_skill: tuple[str, Skill] | None = None  # a step asks for the same one often
        self._secrets = [json.dumps(secret)[1:-1] for secret in secrets()]
        with self._guard:
            self._db = sqlite3.connect(
                self.path or ":memory:",
                timeout=BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                self._db.close()
                raise InputError(
                    f"{self.path} has format {version}, and this sspe reads up to "
                    f"{FORMAT_VERSION}. Upgrade sspe to open it."
                )
            if version == 0:
                self._create()
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._db.execute("PRAGMA wal_autocheckpoint = 8000")  # each one waits for the disk

    def _create(self) -> None:
        # When two processes switch to WAL at once, SQLite refuses one and does not wait.
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                if (
                    error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY
                    or time.monotonic() > deadline
                ):
                    raise
                time.sleep(0.01)
        self._db.executescript(SCHEMA)

    def close(self) -> None:
        with self._guard:
            self._db.close()

    def copy(self) -> "Journal":
        """The same records in memory, to try things on."""
        scratch = Journal()
        with self._guard:
            self._db.backup(scratch._db)
        return scratch

    def append(self, kind: Kind, key: str, record: Record, usage: Usage | None = None) -> bool:
        """Add a record, unless its key is taken. `usage` counts it as spending."""
        spent = (usage.input_tokens, usage.output_tokens, usage.cost) if usage else (None,) * 3
        insert = "INSERT OR IGNORE INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?)"
        with self._guard:
            return self._db.execute(insert, (kind, key, *spent, self._pack(record))).rowcount > 0

    def get(self, kind: Kind, key: str, shape: type[R]) -> R | None:
        rows = self._query("SELECT body FROM records WHERE kind = ? AND key = ?", kind, key)
        return self._unpack(rows[0][0], shape) if rows else None

    def need(self, kind: Kind, key: str, shape: type[R]) -> R:
        record = self.get(kind, key, shape)
        if record is None:
            raise InputError(f"This run has no {kind} {key}.")
        return record

    def read(self, kind: Kind, shape: type[R], after: int = 0) -> Iterator[tuple[int, R]]:
        """Records in order, each with the position from which to go on later."""
        page = "SELECT seq, body FROM records WHERE kind = ? AND seq > ? ORDER BY seq LIMIT 500"
        while rows := self._query(page, kind, after):
            yield from ((seq, self._unpack(body, shape)) for seq, body in rows)
            after = rows[-1][0]

    def last(self, kind: Kind, shape: type[R]) -> R | None:
        rows = self._query(
            "SELECT body FROM records WHERE kind = ? ORDER BY seq DESC LIMIT 1", kind
        )
        return self._unpack(rows[0][0], shape) if rows else None

    def count(self, kind: Kind) -> int:
        return int(self._query("SELECT COUNT(*) FROM records WHERE kind = ?", kind)[0][0])

    def redacted(self, record: R) -> R:
        """The record as it would be read back: without keys."""
        body = record.model_dump_json() if self._secrets else ""
        clean = redact(body, self._secrets)
        return record if clean == body else record.model_validate_json(clean)

    def seal(self, entry: Entry, snapshot: Snapshot) -> None:
        with self.transaction():
            if not self.append("entry", str(entry.number), entry):
                raise InputError(f"Entry {entry.number} of this run is already sealed.")
            body = redact(snapshot.model_dump_json(), self._secrets)
            self._db.execute("INSERT OR REPLACE INTO snapshot VALUES (1, ?)", (body,))

    def snapshot(self) -> Snapshot:
        rows = self._query("SELECT body FROM snapshot")
        if not rows:
            raise InputError(f"The run in {self.path} has not begun. Run sspe evolve on it first.")
        try:
            return Snapshot.model_validate_json(rows[0][0])
        except ValueError as error:
            raise self._guard.damaged("its snapshot is broken") from error

    def entries(self) -> Iterator[Entry]:
        return (entry for _, entry in self.read("entry", Entry))

    def skill(self, key: str) -> Skill:
        known = self._last_skill
        if known is None or known[0] != key:
            known = self._last_skill = key, self.need("skill", key, Skill)
        return known[1]

    def outcome(self, ref: str) -> Outcome:
        scored = self.need("score", ref, Scored)
        return Outcome(self.need("execution", scored.execution, Execution), scored.score, ref)

    def spend(self) -> Spend:
        spend = Spend()
        for kind, count, unpriced, read, written, cost in self._query("SELECT * FROM spend"):
            usage = Usage(input_tokens=read, output_tokens=written, cost=cost)
            spend = spend.plus(kind, usage, count, unpriced)
        return spend

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Everything inside is stored, or nothing. Do not await inside."""
        with self._guard:
            if self._db.in_transaction:
                yield
                return
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield

    def _query(self, sql: str, *values: object) -> list[Any]:
        with self._guard:
            return self._db.execute(sql, values).fetchall()

    def _pack(self, record: Record) -> str:
        body = redact(record.model_dump_json(exclude_defaults=True), self._secrets)
        # Inside a JSON string these quotes would be escaped, so no piece holds only part of one.
        if max(map(len, body.split('":"'))) <= LONG_TEXT and ESCAPED_MARK not in body:
            return body
        return json.dumps(_map_strings(json.loads(body), self._store_text), ensure_ascii=False)

    def _unpack(self, body: str, shape: type[R]) -> R:
        try:
            if ESCAPED_MARK not in body:
                return shape.model_validate_json(body)
            return shape.model_validate(_map_strings(json.loads(body), self._load_text))
        except (ValueError, IndexError) as error:
            raise self._guard.damaged(f"a record of kind {shape.__name__} is broken") from error

    def _store_text(self, text: str) -> str:
        if len(text) <= LONG_TEXT and not text.startswith(TEXT_MARK):
            return text
        key = digest(text)
        self._db.execute("INSERT OR IGNORE INTO texts VALUES (?, ?)", (key, text))
        return TEXT_MARK + key

    def _load_text(self, text: str) -> str:
        if not text.startswith(TEXT_MARK):
            return text
        return str(self._query("SELECT text FROM texts WHERE hash = ?", text[1:])[0][0])


def _map_strings(value: Any, change: Any) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_map_strings(item, change) for item in value]
    if isinstance(value, dict):
        return {key: _map_strings(item, change) for key, item in value.items()}
    return value
