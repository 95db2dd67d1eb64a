"""A run's folder: its journal, its lock, and the current skill beside them."""

import os
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from sspe.core.catalog import Catalog, Placement
from sspe.core.data import Record, Task, TaskFile, digest
from sspe.core.entries import Entry, Findings, Snapshot
from sspe.core.errors import InputError
from sspe.core.events import Listener, Notice, ignore
from sspe.core.skill import Skill
from sspe.store.erasure import Erased
from sspe.store.hand_edits import changed_files, read_edits
from sspe.store.journal import Journal, Tail
from sspe.store.layout import EDITED_DURING, FILE_NAME, LOCK, REPORTED_FILES, UNWRITTEN
from sspe.store.records import Code, Kind, Setup
from sspe.store.skill_files import sync, write_file, write_skill
from sspe.store.skill_source import GivenSkill, Location

PATIENCE = 30  # seconds that a person's command waits for another process's step
COMMITTING = ("step", "revisit", "approval")  # kinds of entry whose change counts as a commit


class RunBusy(InputError):
    """Another process holds the run's lock."""


def stored_setup(folder: Path) -> Setup | None:
    if not (folder / FILE_NAME).exists():
        return None
    with Run(folder, reader=True) as run:
        return run.journal.last("setup", Setup)


class Run:
    """Anyone may read a run. Only the holder of `locked()` may seal entries."""

    def __init__(
        self,
        folder: Path,
        emit: Listener = ignore,
        *,
        create: bool = False,
        dry: bool = False,
        reader: bool = False,
    ) -> None:
        """Open a run. A `dry` one is a copy in memory, and leaves the folder as it is.

        So is a `reader`, if the folder has an older format or may not be written.
        """
        self.folder, self.emit = folder, emit
        if create and not dry:
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(
                    f"Cannot make the run folder {folder}: {error.strerror}."
                ) from error
        if dry and not (folder / FILE_NAME).exists():
            self.journal = Journal()
        else:
            self.journal = Journal(folder, create=create, dry=dry, reader=reader)
        self.dry = self.journal.database.in_memory
        self.erased = Erased(self.journal)
        self._reader = reader
        self._catalog, self._erasures = Catalog(), 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.journal.close()

    @contextmanager
    def locked(self, wait: float = 0) -> Iterator[None]:
        """Hold the run's lock, and first take in any hand edit of its skill."""
        from filelock import FileLock, Timeout  # slow to load, and readers take no lock

        lock = FileLock(self.folder / LOCK, timeout=wait, thread_local=False)
        with ExitStack() as stack:
            try:
                stack.enter_context(nullcontext() if self.dry else lock)
            except Timeout:
                raise RunBusy(
                    f"Another process is working on {self.folder}. Wait for it, or use another "
                    "--run."
                ) from None
            if (self._reader or not self.dry) and self.begun:
                self._take_in_edits()
            yield

    @property
    def begun(self) -> bool:
        return self.journal.last("setup", Setup) is not None

    @property
    def setup(self) -> Setup:
        self.journal.head()  # says so if the run has not begun
        setup = self.journal.last("setup", Setup)
        assert setup
        return setup

    @property
    def skill(self) -> Skill:
        return self.journal.skill(self.journal.head().skill)

    @cached_property
    def start(self) -> Skill:
        return self.journal.skill(self.entry(0).skill)

    @property
    def catalog(self) -> Catalog:
        """The tasks as of now. Only those added since the last look are read."""
        erasures = self.journal.count("erasure")
        if not self._catalog.placements or erasures != self._erasures:
            setup = self.setup
            self._erasures, self._placements = erasures, Tail(self.journal, "task", Placement)
            self._catalog = Catalog(
                discover=bool(setup.discover), in_sample=setup.settings["no_split"]
            )
        for placement in self._placements:
            if placement.task.recorded and placement.task.files:
                placement = placement.model_copy(update={"task": self.located(placement.task)})
            self._catalog.add(placement)
        return self._catalog

    def remembered(self, path: str | os.PathLike[str]) -> str:
        """Return the path relative to the run, so that it holds when a project is moved."""
        target, folder = Path(path).expanduser().resolve(), self.folder.resolve()
        return os.path.relpath(target, folder) if target.anchor == folder.anchor else str(target)

    def recalled(self, remembered: str) -> Path:
        return (self.folder / remembered).resolve()

    def find_skill(self, key: str) -> Skill | None:
        try:
            return self.journal.skill(key)
        except InputError:
            return None

    def own_skill(self) -> GivenSkill:
        """Return where the user keeps the skill, and what it was when last read or exported.

        An earlier release did not store what it exported. The skill is then empty.
        """
        setup = self.setup

        def location(remembered: str) -> Location:
            path, selector = Location.of(self.folder / remembered)
            return Location(path.resolve(), selector)

        return GivenSkill(
            self.find_skill(setup.source_digest or "") or Skill(files={}),
            location(setup.skill_source) if setup.skill_source else None,
            {name: location(path) for name, path in setup.part_sources.items()},
        )

    def keep(self, file: TaskFile) -> TaskFile:
        """Copy a reported file into the run: audits need it after the application deletes it."""
        copy = self.folder.resolve() / REPORTED_FILES / file.digest
        if not copy.exists():
            copy.parent.mkdir(exist_ok=True)
            partial = Path(shutil.copyfile(file.path, copy.with_name(uuid.uuid4().hex)))
            sync(partial)
            partial.replace(copy)
            sync(copy.parent, self.folder)
        return file.model_copy(update={"path": str(copy)})

    def located(self, task: Task) -> Task:
        """Return the task with the present paths of its kept files, as the run may have moved."""
        kept = self.folder.resolve() / REPORTED_FILES
        files = (
            file.model_copy(update={"path": str(kept / file.digest)})
            if Path(file.path).parts[-2:] == (REPORTED_FILES, file.digest)
            else file
            for file in task.files
        )
        return task.model_copy(update={"files": tuple(files)})

    def record_code(self, files: Mapping[Path, str]) -> None:
        code = Code(files={self.remembered(path): key for path, key in files.items()})
        if code != (self.journal.last("code", Code) or Code(files={})):
            self.journal.append("code", str(self.journal.count("code")), code)

    def changed_code(self) -> list[Path]:
        """Return the agent's and scorers' files that were edited since the run last used them."""
        code = self.journal.last("code", Code)
        known = {self.recalled(name): key for name, key in code.files.items()} if code else {}
        return [
            p for p, key in known.items() if p.is_file() and digest(p.read_bytes().hex()) != key
        ]

    def edited_files(self) -> str:
        """Name the skill's files with a hand edit that has not joined the run."""
        return read_edits(self.folder, *self._versions_on_disk())[1]

    def mention_edits(self) -> None:
        """Warn of a hand edit, which a command that only reads does not take in."""
        if names := self.edited_files():
            self.emit(
                Notice(
                    f"Your edit of {names} in {self.folder} has not joined the run yet, and is "
                    "left out here. To use it, name the file, or let sspe evolve take it in."
                )
            )

    def entry(self, number: int) -> Entry:
        if entry := self.journal.get("entry", str(number), Entry):
            return entry
        last = self.journal.head().entry
        raise InputError(
            f"{self.folder} has no entry {number}. Its entries are 0 to {last}; see sspe log."
        )

    def begin(self, setup: Setup, skill: Skill, policy: Sequence[str]) -> None:
        for name in skill.contents:
            if (self.folder / name).exists():
                raise InputError(
                    f"{self.folder / name} exists, and a run would write over it. "
                    "Give --run a folder of its own."
                )
        source = setup.skill_source and self.recalled(setup.skill_source).name
        reason = f"from {source}" if source else "the starting skill"
        entry = Entry(
            number=0,
            kind="start",
            parent=skill.digest,
            skill=skill.digest,
            findings=Findings(reason=reason),
            time=time.time(),
        )
        with self.journal.transaction():
            self.record_setup(setup)
            self.journal.append("skill", skill.digest, skill)
            self.journal.seal(
                entry, Snapshot(entry=0, kind="start", skill=skill.digest, policy=tuple(policy))
            )
        self._write(skill)

    def record_setup(self, setup: Setup) -> None:
        if setup != self.journal.last("setup", Setup):
            self.journal.append("setup", str(self.journal.count("setup")), setup)

    def seal(
        self,
        kind: str,
        skill: Skill,
        findings: Findings,
        state: dict[str, Any] | None = None,
        *,
        also: Sequence[tuple[Kind, str, Record]] = (),
        **rest: Any,
    ) -> Entry:
        """Append an entry, `also` these records, and make `skill` the current one."""
        old = self.journal.head()
        parent = self.journal.skill(old.skill)
        key = old.skill if skill == parent else skill.digest
        rest |= {"kind": kind, "findings": findings, "time": time.time()}
        entry = Entry(number=old.entry + 1, parent=old.skill, skill=key, **rest)
        policy = old.policy
        if kind == "edit":  # what the user adds is theirs, and what they remove no longer is
            dropped = set(parent.lines_not_in(skill))
            kept = [line for line in policy if line not in dropped]
            policy = tuple(dict.fromkeys(kept + skill.lines_not_in(parent)))
        snapshot = Snapshot(
            entry=entry.number,
            kind=kind,
            skill=key,
            steps=old.steps + (kind == "step"),
            commits=old.commits + (kind in COMMITTING and entry.changed),
            projections=old.projections + entry.projections,
            policy=policy,
            state=self.journal.snapshot().state if state is None else state,
        )
        if entry.changed and not self.dry:
            (self.folder / UNWRITTEN).touch()
        with self.journal.transaction():
            self.journal.append("skill", key, skill)
            for record in also:
                self.journal.append(*record)
            self.journal.seal(entry, snapshot)
        if entry.changed and not self.dry:
            self._set_aside_edits(entry.number, parent, skill)
            self._write(self.journal.skill(key), parent)
        return entry

    def _versions_on_disk(self) -> list[Skill]:
        """Return the current skill, and its parent if a crash came between a seal and its write."""
        last = self.entry(self.journal.head().entry)
        keys = [last.skill, last.parent] if (self.folder / UNWRITTEN).exists() else [last.skill]
        return list(map(self.journal.skill, keys))

    def _take_in_edits(self) -> None:
        known = self._versions_on_disk()
        edited, names = read_edits(self.folder, *known)
        if names:
            entry = self.seal("edit", edited, Findings(reason=f"a hand edit of {names}"))
            how = "is included" if self.dry else f"joined as entry {entry.number}"
            self.emit(Notice(f"Your edit of {names} in {self.folder} {how}."))
        else:
            self._write(*known)

    def _set_aside_edits(self, number: int, parent: Skill, skill: Skill) -> None:
        for name, content in changed_files(self.folder, parent, skill).items():
            copy = self.folder / f"{EDITED_DURING}{number}" / name
            write_file(copy, content)
            self.emit(
                Notice(f"{name} was edited while a step ran. Your version is kept at {copy}.")
            )

    def _write(self, skill: Skill, parent: Skill | None = None) -> None:
        if self.dry:
            return
        write_skill(skill, self.folder)
        for name in parent.contents.keys() - skill.contents.keys() if parent else ():
            (self.folder / name).unlink(missing_ok=True)
        (self.folder / UNWRITTEN).unlink(missing_ok=True)
