"""The pipeline from a command's sources to tasks: files give records, and records give rows."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from sspe.adapters import schemes
from sspe.core.data import Task
from sspe.core.errors import InputError
from sspe.core.options import TaskOptions
from sspe.core.text import counted
from sspe.readers.records import Located, items_of, located, within_limit
from sspe.readers.tasks.exports import is_export, read_exports
from sspe.readers.tasks.fields import make_tasks
from sspe.readers.tasks.finder import AnyHeader, TaskFinder
from sspe.readers.tasks.formats import SUFFIXES, format_of, read_records
from sspe.readers.tasks.row import FileContext
from sspe.readers.tasks.shapes import SHAPES, Shape, examples
from sspe.readers.tasks.unpack import rows_in

Source = str | os.PathLike[str] | Mapping[str, Any] | Task | examples.DspyExample
# In a folder, the first of these is the only file that is read.
SUITES = ("evals/evals.json", *(f"promptfooconfig.{end}" for end in ("yaml", "yml", "json")))


class Reader:
    def __init__(
        self, settings: TaskOptions, notify: Callable[[str], None], placeholders: Sequence[str]
    ) -> None:
        self.settings, self.notify, self.placeholders = settings, notify, placeholders
        self.finder = TaskFinder(settings.input_field, placeholders)
        self.tasks: list[Task] = []
        self.formats: dict[str, list[str]] = {}  # of each file, for people
        self._exported: list[Located] = []
        self._exports_at = 0

    def read(self, sources: Iterable[Source]) -> None:
        """Add each source's tasks. Exports are read together, as scores may be in another file."""
        numbered = (
            Located("", n, examples.dspy_row(source)) for n, source in enumerate(sources, 1)
        )
        for kind, entries in groupby(numbered, _kind):
            if kind is Task:
                self.tasks += (entry.value for entry in entries)
            elif kind in (str, os.PathLike):
                for entry in entries:
                    self._add_named(entry.value)
            elif kind is examples.DspyRow:
                self._add_rows(list(entries), [Shape("", (), examples.read_dspy)])
            else:
                with located("The tasks from Python"):
                    self._add_rows(list(self._rows(entries)))
        if self._exported:
            at = self._exports_at
            self.tasks[at:at] = read_exports(self._exported, self.settings, self.notify)

    def _add_named(self, source: str | os.PathLike[str]) -> None:
        """Add a file, a folder, or SCHEME:NAME[:FOLDER]."""
        scheme, colon, rest = source.partition(":") if isinstance(source, str) else ("", "", "")
        if colon and (provider := schemes.provider(scheme)):
            name, _, folder = rest.partition(":")
            self.tasks += provider.load_all(name, Path(folder).expanduser() if folder else None)
        elif (path := Path(os.path.expanduser(source))).is_dir():
            self._add_folder(path)
        else:
            self._add_file(path, self._records(path))

    def _add_folder(self, folder: Path) -> None:
        """Add a folder's files. If some are exports, the others are left out."""
        own = (folder / name for name in SUITES)
        paths = list(islice(filter(Path.is_file, own), 1)) or list(_files_under(folder))
        if not paths:
            raise InputError(f"{folder} holds no task file: none ends in {', '.join(SUFFIXES)}.")
        read: dict[Path, list[Located]] = {}
        faults: list[InputError] = []
        for path in paths:
            try:
                read[path] = self._records(path)
            except InputError as error:
                faults.append(error)
        exports = {path: found for path, found in read.items() if is_export(found, self.settings)}
        for fault in faults:
            if not exports:
                raise fault
            self.notify(f"Left out a file. {fault}")
        if exports and (others := [path for path in read if path not in exports]):
            self.notify(
                f"Left out {counted(len(others), 'file')} beside the exports, the first "
                f"{others[0]}. To read one as tasks, name it."
            )
        for path, records in (exports or read).items():
            self._add_file(path, records)

    def _add_file(self, path: Path, records: list[Located]) -> None:
        if is_export(records, self.settings):
            self._exports_at = self._exports_at if self._exported else len(self.tasks)
            self._exported += items_of(records)
            layouts = ["an export of real use"]
        else:
            with located(path):
                rows = within_limit(self._rows(records))
            if not rows:
                raise InputError(f"{path} holds no tasks. Each needs at least an input.")
            layouts = self._add_rows(rows)
        self.formats[str(path)] = [format_of(path), *layouts]

    def _add_rows(self, rows: list[Located], shapes: Iterable[Shape] = SHAPES) -> list[str]:
        """Add the rows' tasks, and return the names of their layouts."""
        context = FileContext(self.settings, self.notify, self.placeholders)
        self.tasks += make_tasks(rows, context, shapes)
        return context.layouts

    def _records(self, path: Path, finder: TaskFinder | None = None) -> list[Located]:
        return read_records(path, self.settings.encoding, finder or self.finder, self.notify)

    def _rows(self, records: Iterable[Located]) -> Iterator[Located]:
        load = partial(self._records, finder=AnyHeader(None))
        return (row for record in records for row in rows_in(record, self.finder, load))


def _kind(entry: Located) -> type:
    kinds = (Task, str, os.PathLike, examples.DspyRow)
    return next((kind for kind in kinds if isinstance(entry.value, kind)), Mapping)


def _files_under(folder: Path) -> Iterator[Path]:
    """Yield the task files in the order of their names, without hidden ones and Excel's locks."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(name for name in names if not name.startswith((".", "~$"))):
            if name.lower().removesuffix(".gz").endswith(SUFFIXES):
                yield Path(parent, name)
