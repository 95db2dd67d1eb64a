"""Copy a project's files, as they are now or as a commit holds them."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from sspe.core.errors import InputError
from sspe.store.layout import FILE_NAME

LEFT_OUT = ("node_modules", "__pycache__", "*.repaired*")
MODULES = (".py", ".so", ".pyd")  # a build puts ignored ones into a package, such as _version.py
MARKERS = ("pyvenv.cfg", FILE_NAME)  # of a virtual environment's folder, and of a run's
# Git sets these in a hook, and they would point a copy's git at the user's repository.
REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


def environment() -> dict[str, str]:
    return {name: v for name, v in os.environ.items() if name not in REPOSITORY_VARIABLES}


def git(folder: Path, *words: str | Path, check: bool = True) -> str:
    if not shutil.which("git"):
        raise InputError("Copying a project needs git. Install it.")
    done = subprocess.run(["git", "-C", folder, *words], capture_output=True, env=environment())
    if check and done.returncode:
        raise InputError(f"Cannot copy the project: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def listed(folder: Path) -> list[Path]:
    """The files that git does not ignore, also in submodules and without a repository."""
    words = ["ls-files", "-zco", "--exclude-standard", *(f"--exclude={x}" for x in LEFT_OUT)]
    if not (names := git(folder, *words, check=False)):
        with TemporaryDirectory() as empty:
            git(folder, "init", "--bare", empty)
            names = git(folder, f"--git-dir={empty}", "--work-tree=.", *words)
    paths = set(map(Path, filter(None, names.split("\0"))))
    for package in [path.parent for path in paths if path.name == "__init__.py"]:
        modules = (path for path in (folder / package).glob("*") if path.suffix in MODULES)
        paths.update(package / path.name for path in modules)
    is_marked = cache(lambda name: any((folder / name / marker).exists() for marker in MARKERS))
    files = []
    for name in sorted(paths):
        if name == Path("sspe.toml") or any(map(is_marked, name.parents[:-1])):
            continue
        if (folder / name).is_symlink() or (folder / name).is_file():
            files.append(folder / name)
        elif (folder / name / ".git").exists():
            files += listed(folder / name)
    return files


def copy_file(path: Path, project: Path, copy: Path) -> None:
    """Copy a file. A link into the project leads into the copy, and any other where it led."""
    target = copy / path.relative_to(project)
    target.parent.mkdir(parents=True, exist_ok=True)
    if not path.is_symlink():
        shutil.copy2(path, target)
    elif (real := Path(os.path.realpath(path))).is_relative_to(project):
        target.symlink_to(os.path.relpath(real, path.parent))
    else:
        target.symlink_to(real)


def mirror(source: Path, target: Path) -> None:
    """Make the target equal to the source, and write only what differs."""

    def stamp(path: Path) -> object:
        about = path.lstat()
        return _is_folder(path) or (about.st_mtime_ns, about.st_size, about.st_mode)

    target.mkdir(exist_ok=True)
    wanted = {path.name: stamp(path) for path in source.iterdir()}
    for path in list(target.iterdir()):
        if stamp(path) != wanted.get(path.name):
            (shutil.rmtree if _is_folder(path) else os.unlink)(path)
    for name in wanted:
        if _is_folder(source / name):
            mirror(source / name, target / name)
        elif not os.path.lexists(target / name):
            shutil.copy2(source / name, target / name, follow_symlinks=False)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
