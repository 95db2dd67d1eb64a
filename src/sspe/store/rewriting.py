"""Take erased text out of sealed records, and leave no trace of it. See docs/production.md."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from sspe.core.data import Task, digest
from sspe.core.errors import Unavailable
from sspe.core.quotations import ERASED, Quotations
from sspe.store.erasure import BINARY_FIELDS, as_text, strings_in, texts_of
from sspe.store.folder import Run
from sspe.store.journal import Journal
from sspe.store.migrations import NEVER_ERASED, SEAL, UNSEAL
from sspe.store.records import Batch

TEXT_KEY = re.compile(r'"\\u0000([0-9a-f]{32})"')
IDENTIFIER = re.compile(r"[a-z0-9_]+|[CN]\d+")
WITHOUT_TEXT = (
    "batch", "reads", "recheck", "rechecked", "epoch", "erasure", "held_out", "check", "ablation",
    "code",
)  # fmt: skip
FOREIGN = ("execution", "score", "call", "span", "rating", "decision")  # any word may be a person's
CODES = ("role", "kind", "finish", "read", "format", "media_type")  # fields, in those too
SAID_IN_TRACES = ("name", "input", "output", "metadata", "value", "comment", "correction")
SKILL_LINES = ("samples", "policy", "old", "new")  # fields whose items go whole


class Rewriter:
    """Erases `tasks` and the text `matching` from a run's journal, and keeps what `others` have."""

    def __init__(self, run: Run, tasks: Sequence[Task], others: Sequence[Task], matching: str):
        self._journal, self._literal = run.journal, Quotations(literal=matching)
        self._chosen = {task.identity for task in tasks}
        named = dict(run.journal.database.query("SELECT ref, task FROM results"))  # for format 1
        scores = stored(run.journal, "score")
        ran = {body["execution"]: body.get("task") or named.get(ref) for *_, ref, body in scores}
        self._executions = {key for key, task in ran.items() if task in self._chosen}
        self.quotations = Quotations((text for task in tasks for text in texts_of(task)), matching)
        self.quotations.phrases |= self._fetched(run, {key for key in ran if ran[key]})
        self.quotations.allow(text for task in others for text in texts_of(task))
        self.quotations.allow_plain_words("\n".join(run.start.files.values()))
        self._erase = lru_cache(4096)(self.quotations.erase)
        self._needed_calls = self._stopped_step()
        self.trace_ids = self._trace_ids(tasks, others)
        self.found = False  # whether any record held the text

    def rewrite(self) -> int:
        """Change the records, inside the caller's transaction. Return how many changed."""
        journal, query, changed = self._journal, self._journal.database.query, 0
        self._current = journal.head().skill
        files = journal.skill(self._current).files.values()
        self._kept_lines = {line.strip() for text in files for line in text.splitlines()}
        for statement in ("PRAGMA secure_delete = ON", UNSEAL, "DROP TRIGGER never_erased"):
            query(statement)
        for seq, kind, key, old in stored(journal):
            new = self._cleaned_record(kind, key, old)
            self.found |= new != old
            if kind in ("call", "leftover") and (new != old or seq < self._needed_calls):
                new = None  # a reply may retell a task in other words
            changed += new != old
            if new is None:
                query("DELETE FROM records WHERE seq = ?", seq)
            elif new != old:
                # A skill's key is left free, for the owner may type that very text again.
                name = f"{key}/erased" if kind == "skill" and "/" not in key else key
                update = "UPDATE OR REPLACE records SET key = ?, body = ? WHERE seq = ?"
                query(update, name, journal.pack(_dump(new)), seq)
        query(SEAL)
        query(NEVER_ERASED)
        journal.results.forget(self._chosen)
        for row, body in query("SELECT id, body FROM snapshot"):
            new = self._cleaned(json.loads(body), "snapshot")
            query("UPDATE snapshot SET body = ? WHERE id = ?", _dump(new), row)
        bodies = query("SELECT body FROM records WHERE instr(body, ?)", "\\u0000")
        used = json.dumps([key for (body,) in bodies for key in TEXT_KEY.findall(body)])
        query("DELETE FROM texts WHERE hash NOT IN (SELECT value FROM json_each(?))", used)
        return changed

    def without_quoting_lines(self, text: str) -> str:
        """Drop whole lines of a skill, since it may be served or exported again."""
        lines = text.splitlines(keepends=True)
        return "".join(x for x in lines if x.strip() in self._kept_lines or self._erase(x) == x)

    def _fetched(self, run: Run, attributed: set[str]) -> set[tuple[str, ...]]:
        """Return what only these tasks' executions held, such as a record that a tool fetched."""

        def texts(keys: set[str]) -> Iterator[str]:
            bodies = (body for *_, key, body in stored(run.journal, "execution") if key in keys)
            return (text for body in bodies for text in strings_in(body))

        fetched = Quotations(texts(self._executions))
        fetched.allow(texts(attributed - self._executions))
        fetched.allow(run.skill.files.values())
        return fetched.phrases

    def _stopped_step(self) -> float:
        """Return the position from which model calls are needed, and not about these tasks."""
        batch = self._journal.get("batch", str(self._journal.head().steps), Batch)
        if batch is None or self._chosen.intersection(batch.tasks):
            return float("inf")
        return max(seq for seq, *_ in stored(self._journal, "entry"))

    def _trace_ids(self, tasks: Sequence[Task], others: Sequence[Task]) -> set[str]:
        """Return the ids in these tasks' traces, and in taskless ones that hold the text."""
        traces, needed = ({task.id.partition(":")[0] for task in some} for some in (tasks, others))
        ids: dict[str, set[str]] = defaultdict(set)
        for span in (body["span"] for *_, body in stored(self._journal, "span")):
            ids[span["trace"]] |= {span["trace"], span["id"], span.get("alias")} - {None, ""}
            if span["trace"] not in needed and any(map(self._literal.spans, strings_in(span))):
                traces.add(span["trace"])
        return {id for trace in traces for id in ids[trace]}

    def _cleaned_record(self, kind: str, key: str, body: Any) -> Any:
        """Return a record's new JSON, or None to delete it."""
        if kind in WITHOUT_TEXT or (kind == "skill" and key == self._current):
            return body
        if kind in ("task", "inbox"):
            return self._cleaned_task(kind, body)
        if kind in ("span", "rating", "link"):
            piece = body.get(kind, body)
            if self.trace_ids.intersection(piece.get("targets") or [piece.get("trace")]):
                return None
            said = {n: self._cleaned(piece[n], kind) for n in SAID_IN_TRACES if n in piece}
            return {kind: piece | said} if said else body
        if kind == "setup" and (guidance := body["settings"].get("guidance")):
            return body | {"settings": body["settings"] | {"guidance": self._erase(guidance)}}
        if kind == "skill":
            files = body["files"].items()
            return body | {"files": {path: self.without_quoting_lines(x) for path, x in files}}
        if kind == "execution" and key in self._executions:
            counts = ("usage", "crashed", "seconds", "time", "read")
            return {name: body[name] for name in counts if name in body} | {"output": ERASED}
        if kind == "execution" and "files" in body:
            files = {n: data for n, data in body["files"].items() if not self._in_file(n, data)}
            return self._cleaned(body | {"files": {}}, kind) | {"files": files}
        if kind == "score" and body["execution"] in self._executions:
            return body | {"score": body["score"] | {"feedback": ""}}
        return body if kind == "setup" else self._cleaned(body, kind)

    def _cleaned_task(self, kind: str, body: Any) -> Any:
        def renamed(group: str) -> str:  # groups must stay apart, as handles go by their order
            return f"erased-{digest(group)[:6]}" if self._literal.spans(group) else group

        task = Task.model_validate_json(self._journal.redactor.restore(_dump(body["task"])))
        new = body | {name: renamed(body[name]) for name in ("pool",) if name in body}
        if task.identity in self._chosen:
            group = task.group and renamed(task.group)
            tombstone = Task(input=ERASED, group=group, known_as=task.identity, erased=True)
            digests = task.model_dump(include={"row", "shown_as"}, exclude_defaults=True)
            new["task"] = tombstone.model_dump(exclude_defaults=True) | digests
            new |= {n: self._literal.erase(body[n]) for n in ("source",) if body.get(n)}
            new |= {"retired": True} if kind == "task" else {"receipt": ""}
        return new

    def _cleaned(self, value: Any, kind: str, field: str = "") -> Any:
        """Replace each quotation in JSON. Names of fields and sspe's own codes are none."""
        if field in (*BINARY_FIELDS, *CODES) and not isinstance(value, dict):
            return value
        if isinstance(value, str):
            is_code = kind not in FOREIGN and IDENTIFIER.fullmatch(value)
            return value if is_code or value.strip() in self._kept_lines else self._erase(value)
        if isinstance(value, list):
            kept = (item for item in value if not self._goes_whole(item, field))
            return [self._cleaned(item, kind) for item in kept]
        if not isinstance(value, dict):
            return value
        if field == "diagnoses":
            value = value | dict.fromkeys(self._chosen.intersection(value), ERASED)
        return {self._cleaned(n, "name"): self._cleaned(x, kind, n) for n, x in value.items()}

    def _goes_whole(self, item: Any, field: str) -> bool:
        """Tell whether this is a quoting example or line, of which half would still be taught."""
        text = item.get("input") if isinstance(item, dict) else field in SKILL_LINES and item
        return isinstance(text, str) and self._cleaned(text, "call") != text

    def _in_file(self, name: str, data: str) -> bool:
        return bool(self.quotations.spans(f"{name}\n{as_text(base64.b64decode(data))}"))


def stored(journal: Journal, kind: str = "%") -> Iterator[tuple[int, str, str, Any]]:
    """Yield the position, kind, key and JSON of each record of a kind, or of all."""
    page = "SELECT seq, kind, key, body FROM records WHERE seq > ? AND kind LIKE ? ORDER BY seq"
    after = 0
    while rows := journal.database.query(f"{page} LIMIT 500", after, kind):
        for after, its_kind, key, body in rows:
            yield after, its_kind, key, json.loads(journal.expand(body))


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
