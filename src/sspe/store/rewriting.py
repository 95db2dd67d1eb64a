"""Change sealed records, and leave no trace of what they held. Only `sspe forget` does this."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from sspe.core.errors import Unavailable
from sspe.store.journal import Journal
from sspe.store.migrations import NEVER_ERASED, SEAL, UNSEAL

TEXT_KEY = re.compile(r'"\\u0000([0-9a-f]{32})"')
# From a record's position, kind, key and JSON to its new JSON, or None to delete it.
Change = Callable[[int, str, str, Any], Any]


def stored(journal: Journal, *kinds: str) -> Iterator[tuple[int, str, str, Any]]:
    """Records of these kinds, or of all, as JSON: what holds them need not be known."""
    wanted = f"AND kind IN ({', '.join('?' * len(kinds))})" if kinds else ""
    page = f"SELECT seq, kind, key, body FROM records WHERE seq > ? {wanted} ORDER BY seq LIMIT 500"
    after = 0
    while rows := journal.database.query(page, after, *kinds):
        for after, kind, key, body in rows:
            yield after, kind, key, json.loads(journal.expand(body))


def rewrite(journal: Journal, change: Change) -> int:
    """Returns how many records changed. The snapshot comes as one of kind "snapshot"."""
    run, changed = journal.database.query, 0
    with journal.transaction():
        run("PRAGMA secure_delete = ON")
        run(UNSEAL)
        run("DROP TRIGGER never_erased")
        for seq, kind, key, old in stored(journal):
            new = change(seq, kind, key, old)
            changed += new != old
            if new is None:
                run("DELETE FROM records WHERE seq = ?", seq)
            elif new != old:
                run("UPDATE records SET body = ? WHERE seq = ?", journal.pack(_dump(new)), seq)
        run(SEAL)
        run(NEVER_ERASED)
        for row, body in run("SELECT id, body FROM snapshot"):
            new = change(0, "snapshot", "", json.loads(body))
            run("UPDATE snapshot SET body = ? WHERE id = ?", _dump(new), row)
        bodies = run("SELECT body FROM records WHERE instr(body, ?)", "\\u0000")
        used = {key for (body,) in bodies for key in TEXT_KEY.findall(body)}
        for (key,) in run("SELECT hash FROM texts"):
            if key not in used:
                run("DELETE FROM texts WHERE hash = ?", key)
    return changed


def shred(journal: Journal) -> None:
    """Rebuild the file, and empty its log: both keep what records once held."""
    journal.database.query("VACUUM")
    if journal.database.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
        raise Unavailable(
            f"Another program is reading {journal.path}, so its log may still hold erased text. "
            "Close that program, and run the same command again."
        )


def _dump(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
