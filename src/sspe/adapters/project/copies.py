"""A snapshot of the user's project, and copies of it that hold a candidate."""

import os
import shutil
import subprocess
import sys
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from tempfile import mkdtemp

from sspe.adapters.project import files
from sspe.core.data import Task, digest
from sspe.core.errors import BadField, InputError
from sspe.core.literals import literals, read_text
from sspe.core.observation import revised
from sspe.core.skill import Skill
from sspe.store.skill_files import write_files
from sspe.store.skill_source import GivenSkill, Location
from sspe.store.user_files import updated_files

RUNNER = str(Path(__file__).with_name("runner.py"))
Changes = dict[Path, bytes | None]  # by path in the project. None: the file is deleted


class Project:
    """The user's folder. Its snapshot is taken at first use, so later edits stay out."""

    def __init__(self, folder: str | None, sources: list[GivenSkill]) -> None:
        self.folder = Path(folder or ".").resolve()
        self.sources = sources  # where the user keeps the skill
        self._task_files: set[Path] = set()

    def leave_out(self, task_files: Iterable[str | os.PathLike[str]]) -> None:
        """Keep task files out of the copies, since they hold the answers."""
        self._task_files |= {Path(os.path.realpath(path)) for path in task_files if path}

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self._scratch)).resolve()

    @cached_property
    def _scratch(self) -> str:
        scratch = mkdtemp(prefix="sspe-")
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        if (packages := self.folder / "node_modules").is_dir():
            # Node.js looks upwards for packages, and installs new ones in the copy.
            Path(scratch, packages.name).symlink_to(packages)
        return scratch

    @cached_property
    def snapshot(self) -> Path:
        if not self.folder.is_dir():
            raise InputError(f"--project must name a folder, and {self.folder} is none.")
        copy = self.new_folder()
        own = {at.path for at in self._places(self.folder) if at.path.is_file()}  # even if ignored
        for path in {*files.listed(self.folder), *own} - self._task_files:
            files.copy_file(path, self.folder, copy)
        return copy

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all but the skill's text, so that an export leaves it as it is."""
        found, places = {}, self._places(self.snapshot)
        for path in filter(Path.is_file, self.snapshot.rglob("*")):
            selectors = [at.selector for at in places if at.path == path]
            if all(selectors) and not path.is_symlink():
                name = str(path.relative_to(self.snapshot))
                found[name] = sha256(_without(path, selectors)).hexdigest()
        return digest(found, sorted({str(at) for g in self.moved_to(Path()) for at in g.locations}))

    def at_commit(self, task: Task) -> Task:
        """The task with its commit in full, as part of what the agent is given."""
        if not (name := task.metadata.get("commit")):
            return task
        words = "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}"
        if not (commit := files.git(self.folder, *words, check=False)):
            cure = "Fetch it, or delete the field to run the task on today's files."
            raise BadField(task.where, "commit", f"{self.folder} has no commit {name}. {cure}")
        shared = tuple(dict.fromkeys((*task.shared, "commit")))
        return revised(task, metadata=task.metadata | {"commit": commit}, shared=shared)

    def check_out(self, commit: str, root: Path) -> Path:
        """Check out a commit into a new repository, and return the project's folder there."""
        top = Path(files.git(self.folder, "rev-parse", "--show-toplevel"))
        files.git(root, "init")
        files.git(root, "fetch", "--depth=1", top, commit)
        files.git(root, "checkout", "--detach", commit)
        for path in (path for path in self._task_files if path.is_relative_to(top)):
            (root / path.relative_to(top)).unlink(missing_ok=True)
        return root / self.folder.relative_to(top)

    def changes(self, skill: Skill, copy: Path) -> Changes:
        """What the skill changes in a clean copy. Raises InputError if it breaks a file."""
        new: Changes = {at.path: None for at in self._places(copy) if not at.selector}
        for given in self.moved_to(copy):
            new |= updated_files(given, skill, force=True)
        if outside := [path for path in new if not path.resolve().is_relative_to(copy)]:
            raise InputError(f"The skill would be written outside the copy, to {outside[0]}.")
        now = {path: path.read_bytes() for path in new if path.exists()}
        return {p.relative_to(copy): data for p, data in new.items() if data != now.get(p)}

    def moved_to(self, copy: Path) -> Iterator[GivenSkill]:
        """The skill's sources in a copy, without those that lie outside the project."""

        def moved(at: Location | None) -> Location | None:
            if at and at.path.is_relative_to(self.folder):
                return Location(copy / at.path.relative_to(self.folder), at.selector)
            return None

        for given in self.sources:
            parts = {name: moved(at) for name, at in given.part_sources.items()}
            yield GivenSkill(
                given.skill, moved(given.source), {n: a for n, a in parts.items() if a}
            )

    def _places(self, copy: Path) -> list[Location]:
        found = (g.locate(name) for g in self.moved_to(copy) for name in g.skill.contents)
        return list(filter(None, found))

    @cached_property
    def python(self) -> str:
        """The Python of the project's virtual environment, else an active one, else ours."""
        own = sorted(marker.parent for marker in self.folder.glob("*/pyvenv.cfg"))
        for root in filter(None, (*own, os.getenv("VIRTUAL_ENV"), os.getenv("CONDA_PREFIX"))):
            if found := shutil.which(Path(root, "Scripts" if os.name == "nt" else "bin", "python")):
                return str(found)
        return sys.executable

    @cached_property
    def _import_folders(self) -> list[Path]:
        """The project's folders on the import path, with those of an editable install."""
        words = [self.python, "-B", RUNNER, "path"]
        printed = subprocess.run(words, capture_output=True).stdout
        paths = (Path(os.fsdecode(line)).resolve() for line in printed.splitlines())
        inside = [p.relative_to(self.folder) for p in paths if p.is_relative_to(self.folder)]
        return [p for p in (Path(), *inside, Path("src")) if (self.snapshot / p).is_dir()]

    def environment(self, copy: Path) -> dict[str, str]:
        def ahead_of(name: str, *first: Path) -> str:
            return os.pathsep.join(filter(None, (*map(str, first), os.getenv(name))))

        programs = Path(self.python).parent, self.folder / "node_modules" / ".bin"
        return files.environment() | {
            "PATH": ahead_of("PATH", *programs),
            "PYTHONPATH": ahead_of("PYTHONPATH", *(copy / p for p in self._import_folders)),
            "PYTHONDONTWRITEBYTECODE": "1",  # Python would trust it for a candidate of equal size
            "PWD": str(copy),
            "SSPE_CWD": str(copy),
        }

    def in_copy(self, word: str, copy: Path) -> str:
        """Point a command's word into the copy, if it is the path of a file there."""
        paths = (Path(os.path.abspath(start / word)) for start in (Path.cwd(), self.folder))
        found = [
            path for path in paths if os.path.isfile(path) or ("/" in word and os.path.exists(path))
        ]
        for path in (path for path in map(Path.resolve, found) if path.is_relative_to(self.folder)):
            inner = copy / path.relative_to(self.folder)
            if path.suffix == ".py" and inner.parent.exists() and not inner.exists():
                shutil.copy2(path, inner)  # from its own folder it would import the original
            if inner.exists():
                return str(inner)
        return str(found[0]) if found else word


def apply(changes: Changes, copy: Path) -> None:
    write_files({copy / name: data for name, data in changes.items() if data is not None})
    for name in (name for name, data in changes.items() if data is None):
        (copy / name).unlink()


def _without(path: Path, selectors: list[str]) -> bytes:
    """A file's content, with the literals at these selectors cut out."""
    if not selectors:
        return path.read_bytes()
    source = path.read_bytes().decode("utf-8-sig", "surrogateescape")
    texts = {read_text(path, source, selector) for selector in selectors}
    found = literals(path, source).values()
    for start, end in sorted({s for x in found if x.text in texts for s in x.spans}, reverse=True):
        source = source[:start] + source[end:]
    return source.encode(errors="surrogateescape")
