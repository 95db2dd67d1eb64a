"""Each format of the journal, as the change from the one before. A new file takes them all.

They read stored JSON and no class, as classes move on.
"""

import json
from collections import defaultdict
from sqlite3 import Connection
from typing import Any

TABLES = (
    """CREATE TABLE records (
        seq INTEGER PRIMARY KEY, kind TEXT NOT NULL, key TEXT NOT NULL,
        input_tokens INTEGER, output_tokens INTEGER, cost REAL, body TEXT NOT NULL,
        UNIQUE (kind, key))""",
    "CREATE INDEX records_in_order ON records (kind)",
    "CREATE TABLE texts (hash TEXT PRIMARY KEY, text TEXT NOT NULL)",
    "CREATE TABLE snapshot (id INTEGER PRIMARY KEY, body TEXT NOT NULL)",
    "CREATE TABLE spend (kind TEXT PRIMARY KEY, count, unpriced, input, output, cost)",
    """CREATE TRIGGER totals AFTER INSERT ON records WHEN NEW.input_tokens IS NOT NULL BEGIN
        INSERT INTO spend VALUES
        (NEW.kind, 1, NEW.cost IS NULL, NEW.input_tokens, NEW.output_tokens, IFNULL(NEW.cost, 0))
        ON CONFLICT (kind) DO UPDATE SET
        count = count + 1, unpriced = unpriced + excluded.unpriced, cost = cost + excluded.cost,
        input = input + excluded.input, output = output + excluded.output;
    END""",
)
NEVER_ERASED = """CREATE TRIGGER never_erased BEFORE DELETE ON records
    BEGIN SELECT RAISE(ABORT, 'records are sealed'); END"""
SEAL = """CREATE TRIGGER never_changed BEFORE UPDATE ON records
    BEGIN SELECT RAISE(ABORT, 'records are sealed'); END"""
UNSEAL = "DROP TRIGGER never_changed"
# An application that still runs the earlier release goes on reporting bare tasks.
OLD_REPORTS = """CREATE TRIGGER old_reports BEFORE INSERT ON records
    WHEN NEW.kind = 'inbox' AND json_type(NEW.body, '$.input') IS NOT NULL BEGIN
        INSERT INTO records (kind, key, body)
        VALUES ('inbox', NEW.key, '{"task":' || NEW.body || '}');
        SELECT RAISE(IGNORE);
    END"""
# The field by which each of format 1's replies in JSON is known.
JSON_REPLIES = {
    "overall": "remember", "ratings": "review", "filed": "sort", "verdicts": "judge",
}  # fmt: skip


def _format_1(db: Connection) -> None:
    for statement in (*TABLES, NEVER_ERASED, SEAL):
        db.execute(statement)


def _format_2(db: Connection) -> None:
    """Reports become observations. All other new fields have defaults, and new kinds no table."""
    db.execute(UNSEAL)
    db.execute("""UPDATE records SET body = '{"task":' || body || '}' WHERE kind = 'inbox'""")
    db.execute(SEAL)
    for (body,) in db.execute("SELECT body FROM snapshot").fetchall():  # none in a new file
        snapshot = json.loads(body)
        db.execute(OLD_REPORTS)
        _append(db, "recheck", 0, {"entry": snapshot["entry"], "placed": _count(db, "task")})
        if _count(db, "batch") > snapshot["steps"] and (replies := _stopped_step(db)):
            _append(db, "leftover", snapshot["entry"] + 1, {"replies": replies})


MIGRATIONS = (_format_1, _format_2)
FORMAT_VERSION = len(MIGRATIONS)


def migrate(db: Connection, version: int) -> None:
    """The caller holds a transaction, so a kill leaves one format or the other."""
    try:
        for migration in MIGRATIONS[version:]:
            migration(db)
    except (ValueError, KeyError, TypeError) as error:
        raise db.DatabaseError(f"a record of format {version} is broken") from error
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _stopped_step(db: Connection) -> dict[str, list[str]]:
    """The replies since the last entry, by purpose.

    They are keyed by prompts that have been reworded since, so only their shape tells what they
    answered. Where it cannot, as with one of several capsules, the question is asked again.
    """
    found: dict[str, list[str]] = defaultdict(list)
    for (body,) in db.execute(
        "SELECT body FROM records WHERE kind = 'call' AND seq > "
        "(SELECT MAX(seq) FROM records WHERE kind = 'entry') ORDER BY seq"
    ).fetchall():
        reply = json.loads(body)
        text = reply.get("text", "")
        if text.startswith("\0"):
            (text,) = db.execute("SELECT text FROM texts WHERE hash = ?", (text[1:],)).fetchone()
        purpose = _purpose(text)
        # Prose that came after a proposal is neither a diagnosis nor the momentum.
        if text and "finish" not in reply and not (purpose == "prose" and found["write"]):
            found[purpose].append(text)
    replies = {"write": found["write"], "review": found["review"][:1], "sort": found["sort"][:1]}
    if len(found["remember"]) == 1 and not found["sort"]:
        replies["remember"] = found["remember"]
    if found["write"] and found["prose"][1:]:
        *diagnoses, momentum = found["prose"]
        replies |= {"diagnose": ["\n".join(dict.fromkeys(diagnoses))], "momentum": [momentum]}
    return {purpose: texts for purpose, texts in replies.items() if texts}


def _purpose(text: str) -> str:
    if "<skill>" in text or "<no-update" in text:
        return "write"
    return next((name for field, name in JSON_REPLIES.items() if f'"{field}"' in text), "prose")


def _count(db: Connection, kind: str) -> int:
    return int(db.execute("SELECT COUNT(*) FROM records WHERE kind = ?", (kind,)).fetchone()[0])


def _append(db: Connection, kind: str, key: int, body: dict[str, Any]) -> None:
    insert = "INSERT INTO records (kind, key, body) VALUES (?, ?, ?)"
    db.execute(insert, (kind, str(key), json.dumps(body, ensure_ascii=False)))
