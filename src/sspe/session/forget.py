"""`sspe forget`: erase tasks from a run, with all that quotes them. See docs/forget.md."""

import base64
import re
import time
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from sspe.core.catalog import Placement
from sspe.core.data import Record, Task, digest
from sspe.core.errors import InputError
from sspe.core.naming import names_of, refuse_shared
from sspe.core.observation import Observation
from sspe.core.quotations import ERASED, Quotations, plain_words
from sspe.session.live.traces import KINDS as OF_TRACES
from sspe.store import rewriting
from sspe.store.folder import PATIENCE, Run
from sspe.store.layout import EDITED_DURING, FILE_NAME, REPORTED_FILES
from sspe.store.records import Batch, Erasure

SHORTEST_MATCH = 3
REPORTS = ("report.html", ".report.html.partial")
HANDLE = re.compile(r"[CN]\d+")
PICTURES = ("base64", "binaries")  # fields that hold no text
UNSAID = {"source", "line", "time", "split", "scorer", "agent", "shared", "known_as", "files"}
SAID_IN_TRACES = ("name", "input", "output", "metadata", "value", "comment", "correction")
WITHOUT_TEXT = ("batch", "reads", "recheck", "rechecked", "epoch", "erasure", "held_out", "check")


class Quote(Record):
    path: str  # from the run's folder
    line: int


class Forgotten(Record):
    erased: list[str]  # the tasks' ids
    records: int  # changed or deleted
    skill_quotes: list[Quote]  # lines of the current skill, which is left as it is
    other_tasks: list[str]  # that hold the whole input of an erased one
    other_files: list[str]  # the user's own, in the run's folder


def forget(run: Run, ids: Sequence[str], matching: str | None = None) -> Forgotten:
    if not ids and matching is None:
        raise InputError("Name the tasks to erase: by their ids, or with --matching TEXT.")
    if matching is not None and len(matching.strip()) < SHORTEST_MATCH:
        raise InputError(f"--matching needs at least {SHORTEST_MATCH} characters.")
    with run.locked(PATIENCE):
        try:
            with run.journal.transaction():
                return _Erasing(run, ids, matching or "").carry_out()
        finally:
            rewriting.shred(run.journal)  # also finishes an erasure that was killed


class _Erasing:
    def __init__(self, run: Run, ids: Sequence[str], matching: str) -> None:
        self.run, self.journal, self.matching = run, run.journal, matching
        self.literal = Quotations(literal=matching)
        self.skill, self.snapshot = run.skill, run.journal.head()
        self.kept_lines = {x.strip() for t in self.skill.files.values() for x in t.splitlines()}
        self.holders = {  # every version of every task, by its record's position
            seq: run.located(record.task)
            for records in (
                self.journal.read("task", Placement),
                self.journal.read("inbox", Observation),
            )
            for seq, record in records
        }
        self.chosen = self._choose(ids)
        tasks = [task for task in self.holders.values() if not task.erased]
        self.tasks = [task for task in tasks if task.identity in self.chosen]
        self.others = [task for task in tasks if task.identity not in self.chosen]
        ran = self._task_of_execution()
        self.executions = {key for key, task in ran.items() if task in self.chosen}
        self.own_words = _own_words()
        self.quotations = self._quotations(ran)
        self._erase = lru_cache(4096)(self.quotations.erase)
        self.stopped_step = self._stopped_step()
        self.traced = self._traced()
        self.found = False  # whether any record held the text

    def carry_out(self) -> Forgotten:
        other_files = self._clear_files()
        records = rewriting.rewrite(self.journal, self._change)
        quotes = [
            Quote(path=path, line=number)
            for path, text in self.skill.files.items()
            for number, line in enumerate(text.splitlines(), 1)
            if self.quotations.spans(line)
        ]
        if not (self.chosen or self.found or quotes or other_files):
            raise InputError(f"Nothing in {self.run.folder} holds that text. Check its spelling.")
        erasure = Erasure(tasks=tuple(sorted(self.chosen)), time=time.time())
        self.journal.append("erasure", str(self.journal.count("erasure")), erasure)
        inputs = {task.text for task in self.tasks if len(task.text.split()) > 1}
        whole = [re.compile(rf"(?<!\w){re.escape(text)}(?!\w)") for text in inputs]
        holding = (t for t in self.others if any(w.search(s) for s in _said(t) for w in whole))
        return Forgotten(
            erased=_labels(self.tasks),
            records=records,
            skill_quotes=quotes,
            other_tasks=_labels(holding),
            other_files=other_files,
        )

    def _choose(self, ids: Sequence[str]) -> set[str]:
        named = defaultdict(set)
        for task in self.holders.values():
            for name in names_of(task):
                named[name].add(task.identity)
        for seq, _, key, _ in rewriting.stored(self.journal, "inbox"):
            named[key].add(self.holders[seq].identity)
        if unknown := [name for name in ids if name not in named]:
            raise InputError(
                f"This run has no task {', '.join(unknown)}, so nothing was erased. "
                "`sspe tasks --run DIR --json` lists the ids; an erased task has lost its own."
            )
        chosen = {identity for name in ids for identity in named[name]}
        tasks = [task for task in self.holders.values() if not task.erased]
        placed = self.run.catalog.placements
        refuse_shared(
            ids, (t for t in tasks if t.identity not in placed or placed[t.identity].keeps_its_id)
        )
        if self.matching:
            chosen |= {t.identity for t in tasks if any(map(self.literal.spans, _said(t)))}
        alike = {task.likeness for task in tasks if task.identity in chosen}
        return chosen | {task.identity for task in tasks if task.likeness in alike}

    def _task_of_execution(self) -> dict[str, str]:
        """By key. Format 1's scores name no task, but entries do, for most of them."""
        named = {
            mark["ref"]: result["task"]
            for *_, body in rewriting.stored(self.journal, "entry", "held_out")
            for result in _objects(body)
            if isinstance(result.get("task"), str)
            for mark in _objects(result)
            if "ref" in mark
        }
        return {
            body["execution"]: task
            for *_, key, body in rewriting.stored(self.journal, "score")
            if (task := body.get("task") or named.get(key))
        }

    def _quotations(self, attributed: Container[str]) -> Quotations:
        def runs(*, own: bool) -> Iterator[str]:
            for *_, key, body in rewriting.stored(self.journal, "execution"):
                if key in attributed and (key in self.executions) == own:
                    yield from _strings(body)

        # A tool may have fetched the person's data. But replies also share stock phrases.
        fetched = Quotations(runs(own=True))
        if fetched.phrases:
            fetched.allow(runs(own=False))
            fetched.allow(self.skill.files.values())
        found = Quotations((text for task in self.tasks for text in _said(task)), self.matching)
        found.phrases |= fetched.phrases
        found.allow(text for task in self.others for text in _said(task))
        first = self.run.start
        found.allow_words(self.own_words.union(*map(plain_words, first.files.values())))
        return found

    def _stopped_step(self) -> float:
        """The position from which model calls are still needed, and are not about these tasks."""
        batch = self.journal.get("batch", str(self.snapshot.steps), Batch)
        if batch is None or self.chosen.intersection(batch.tasks):
            return float("inf")
        return max(seq for seq, *_ in rewriting.stored(self.journal, "entry"))

    def _traced(self) -> set[str]:
        """The ids in a server's traces of these tasks, and in taskless ones that hold the text."""
        traces = {task.id.partition(":")[0] for task in self.tasks}
        needed = {task.id.partition(":")[0] for task in self.others}
        ids: dict[str, set[str]] = defaultdict(set)
        for *_, body in rewriting.stored(self.journal, "span"):
            span = body["span"]
            ids[span["trace"]] |= {span["trace"], span["id"], span.get("alias")} - {None, ""}
            if span["trace"] not in needed and any(map(self.literal.spans, _strings(span))):
                traces.add(span["trace"])
        return {id for trace in traces for id in ids[trace]}

    def _change(self, seq: int, kind: str, key: str, body: Any) -> Any:
        new = self._changed(seq, kind, key, body)
        self.found |= new != body
        if kind in ("call", "leftover") and (new != body or seq < self.stopped_step):
            return None  # a reply may retell a task in other words
        return new

    def _changed(self, seq: int, kind: str, key: str, body: Any) -> Any:
        if kind in WITHOUT_TEXT or (kind == "skill" and key == self.snapshot.skill):
            return body
        if kind in ("task", "inbox"):
            return self._holder(kind, body, self.holders[seq])
        if kind in OF_TRACES:
            return self._piece(kind, body)
        if kind == "setup":
            settings = body["settings"]
            guidance = {n: self._clean(settings[n]) for n in ("guidance",) if n in settings}
            return body | {"settings": settings | guidance}
        if kind == "skill":
            files = body["files"].items()
            return body | {"files": {path: self._clean_lines(text) for path, text in files}}
        if kind == "execution" and key in self.executions:
            counts = ("usage", "crashed", "seconds", "time", "read")
            return {name: body[name] for name in counts if name in body} | {"output": ERASED}
        if kind == "execution" and "files" in body:
            files = {n: data for n, data in body["files"].items() if not self._in_file(n, data)}
            return self._clean(body | {"files": {}}) | {"files": files}
        if kind == "score" and body["execution"] in self.executions:
            return body | {"score": body["score"] | {"feedback": ""}}
        return self._clean(body)

    def _piece(self, kind: str, body: Any) -> Any:
        piece = body.get(kind, body)
        if self.traced.intersection(piece.get("targets") or [piece.get("trace")]):
            return None
        said = {name: self._clean(piece[name]) for name in SAID_IN_TRACES if name in piece}
        return {kind: piece | said} if said else body

    def _holder(self, kind: str, body: Any, task: Task) -> Any:
        if "pool" in body:
            body = body | {"pool": self._name(body["pool"])}
        if task.identity not in self.chosen:
            return body
        group = task.group and self._name(task.group)
        tombstone = Task(input=ERASED, group=group, known_as=task.identity, erased=True)
        body = body | {"task": tombstone.model_dump(exclude_defaults=True)}
        if "source" in body:
            body["source"] = self.literal.erase(body["source"])
        return body | {"retired": True} if kind == "task" else body

    def _name(self, group: str) -> str:
        """Groups must stay apart, as handles go by their order."""
        return f"erased-{digest(group)[:6]}" if self.literal.spans(group) else group

    def _clean(self, value: Any, field: str = "") -> Any:
        if field in PICTURES:
            return value
        if isinstance(value, str):
            is_code = HANDLE.fullmatch(value) or set(value.split("_")) <= self.own_words
            return value if is_code or value.strip() in self.kept_lines else self._erase(value)
        if isinstance(value, dict):
            return {
                self._clean(name): ERASED
                if field == "diagnoses" and name in self.chosen
                else self._clean(item, name)
                for name, item in value.items()
            }
        if isinstance(value, list):
            return [self._clean(item) for item in value if not self._is_example(item, field)]
        return value

    def _is_example(self, item: Any, field: str) -> bool:
        """Half an example would still be taught."""
        text = item.get("input") if isinstance(item, dict) else item if field == "samples" else ""
        return isinstance(text, str) and self._erase(text) != text

    def _clean_lines(self, text: str) -> str:
        lines = text.splitlines(keepends=True)
        return "".join(x if x.strip() in self.kept_lines else self._erase(x) for x in lines)

    def _in_file(self, name: str, data: str) -> bool:
        return bool(self.quotations.spans(f"{name}\n{_decoded(base64.b64decode(data))}"))

    def _clear_files(self) -> list[str]:
        """Returns the files that quote the text, and are not the run's to change."""
        folder, theirs = self.run.folder, []
        needed = {file.digest for task in self.others for file in task.files}
        erased = {file.digest for task in self.tasks for file in task.files} - needed
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            name = path.relative_to(folder).as_posix()
            if name in REPORTS or (name.startswith(f"{REPORTED_FILES}/") and path.name in erased):
                path.unlink()
            elif not (name.startswith((FILE_NAME, REPORTED_FILES)) or name in self.skill.files):
                text = _decoded(path.read_bytes())
                if name.startswith(EDITED_DURING):
                    path.write_bytes(self._clean_lines(text).encode())
                elif self.quotations.spans(text):
                    theirs.append(name)
        return theirs


def _said(task: Task) -> Iterator[str]:
    """All the text that came with a task."""
    yield from _strings(task.model_dump(mode="json", exclude=UNSAID, exclude_defaults=True))
    yield from (str(value) for value in (task.expected, *task.metadata.values()) if value)
    for file in task.files:
        yield file.name
        with suppress(OSError):
            yield _decoded(Path(file.path).read_bytes())


def _decoded(content: bytes) -> str:
    """Nothing, for a file that is not text."""
    return "" if b"\0" in content else content.decode(errors="replace")


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from () if name in (*PICTURES, "files", "skill") else _strings(item)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _objects(item)


def _labels(tasks: Iterable[Task]) -> list[str]:
    return list({task.identity: task.label for task in tasks}.values())


def _own_words() -> set[str]:
    """Records are written in sspe's own words, so one of these alone is no quotation."""
    layers = (Path(__file__).parents[1] / name for name in ("core", "store", "methods", "session"))
    sources = (path.read_text(encoding="utf-8") for layer in layers for path in layer.rglob("*.py"))
    return plain_words(" ".join(sources).replace("_", "."))
