"""Keep erased tasks from coming back. Of their text, a run holds only hashes."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from sspe.core.data import Task, digest
from sspe.core.quotations import folded_words
from sspe.core.text import counted
from sspe.store.journal import Journal, Tail
from sspe.store.records import Erasure, Fingerprint

BINARY_FIELDS = ("base64", "binaries")
NOT_SAID = {"source", "line", "time", "split", "scorer", "agent", "shared", "known_as", "files"}
NOT_SAID |= {"row", "shown_as", "source_input"}


def fingerprint(text: str) -> Fingerprint:
    words = folded_words(text)
    return _bucket("".join(words[:1])), len(words), digest(words)


class Fingerprints:
    """Finds texts inside others, word for word, in any spelling."""

    def __init__(self, known: Iterable[Fingerprint] = ()) -> None:
        self._known: dict[int, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
        self.update(known)

    def update(self, known: Iterable[Fingerprint]) -> None:
        for bucket, length, hashed in known:
            self._known[bucket][length].add(hashed)

    def found_in(self, texts: Iterable[str]) -> Iterator[Fingerprint]:
        for words in map(folded_words, texts) if self._known else ():
            for first, bucket in enumerate(map(_bucket, words)):
                for length, hashes in self._known.get(bucket, {}).items():
                    if (hashed := digest(words[first : first + length])) in hashes:
                        yield bucket, length, hashed


class Erased:
    """What a run has erased, also in another process since this was made."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._erasures = journal, Tail(journal, "erasure", Erasure)
        self._tasks: set[str] = set()
        self._texts = Fingerprints()

    @property
    def tasks(self) -> set[str]:
        """The identities and likenesses of the erased tasks."""
        self._read_new()
        return self._tasks

    def __contains__(self, task: Task) -> bool:
        if self.quoted_in(texts_of(task)):
            return True
        return bool(self._tasks) and not self._tasks.isdisjoint((task.identity, task.likeness))

    def quoted_in(self, texts: Iterable[str]) -> bool:
        self._read_new()
        return any(self._texts.found_in(texts))

    def without(self, tasks: list[Task], notify: Callable[[str], None]) -> list[Task]:
        """Return the tasks that may be stored, and tell how many may not."""
        if not self._journal.count("erasure"):
            return tasks
        kept = [task for task in tasks if task not in self]
        if left_out := len(tasks) - len(kept):
            notify(f"Left out {counted(left_out, 'task')} with text that sspe forget has erased.")
        return kept

    def _read_new(self) -> None:
        for erasure in self._erasures:
            self._tasks.update(erasure.tasks, erasure.likenesses)
            self._texts.update(erasure.fingerprints)


def texts_of(task: Task) -> Iterator[str]:
    """Yield all the text that came with a task."""
    yield from strings_in(task.model_dump(mode="json", exclude=NOT_SAID, exclude_defaults=True))
    yield from (str(value) for value in (task.expected, *task.metadata.values()) if value)
    for file in task.files:
        yield file.name
        with suppress(OSError):
            yield as_text(Path(file.path).read_bytes())


def strings_in(value: Any) -> Iterator[str]:
    """Yield the texts in JSON or in a record, but for pictures, files and skills' digests."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from () if name in (*BINARY_FIELDS, "files", "skill") else strings_in(item)
    elif isinstance(value, list):
        for item in value:
            yield from strings_in(item)
    elif not isinstance(value, int | float | None):
        yield from strings_in(to_jsonable_python(value))


def as_text(content: bytes) -> str:
    """Decode a file. One that is not text gives nothing."""
    return "" if b"\0" in content else content.decode(errors="replace")


def _bucket(word: str) -> int:
    return zlib.crc32(word.encode(errors="replace")) % 256
