"""Read a skill as a git commit holds it. The working tree is not touched."""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from sspe.core.errors import InputError
from sspe.core.skill import MAIN, Skill
from sspe.store.skill_files import FOLDERS, LINK, read_skill, write_file

PLAIN_FILE = b"100"  # how the mode of a file begins; links and submodules have others


def read_from_git(name: str) -> Skill:
    """`name` is git:REV:PATH. PATH is a file or a folder, relative to the working directory."""
    revision, _, given = name.removeprefix("git:").partition(":")
    if not revision or not given or revision.startswith("-"):
        raise InputError(f"Write {name!r} as git:REV:PATH, such as git:HEAD:SKILL.md.")
    path = Path(given).expanduser().resolve()
    # The path may be gone from the working tree, so git starts in its nearest folder.
    start = next(folder for folder in (path, *path.parents) if folder.is_dir())

    def git(*words: str) -> bytes:
        try:
            command = ["git", "--literal-pathspecs", *words]
            return subprocess.run(command, cwd=start, capture_output=True, check=True).stdout
        except FileNotFoundError as error:
            raise InputError(f"{name} needs git. Install it, or name a file.") from error
        except subprocess.CalledProcessError as error:
            raise InputError(
                f"Cannot read {name}: {os.fsdecode(error.stderr).strip()}. Check the revision; "
                "a shallow clone may have to fetch it first."
            ) from error

    scope = (path.parent if path.name == MAIN else path).relative_to(start)
    blobs: dict[Path, str] = {}
    for line in filter(None, git("ls-tree", "-rz", revision, "--", str(scope)).split(b"\0")):
        about, _, file = line.partition(b"\t")
        if about.startswith(PLAIN_FILE):
            blobs[start / os.fsdecode(file)] = about.split()[2].decode()
    main = path if path in blobs else path / MAIN
    if main not in blobs:
        raise InputError(f"{revision} has no skill at {given}. Check the path and the revision.")
    try:
        links = LINK.findall(git("cat-file", "blob", blobs[main]).decode())
    except UnicodeError as error:
        raise InputError(f"The skill {name} is not UTF-8 text. Save it as UTF-8.") from error
    with TemporaryDirectory() as copy:
        for source, blob in blobs.items():
            inner = source.relative_to(main.parent)
            wanted = source == main or inner.parts[0] in FOLDERS or inner.as_posix() in links
            if wanted and ".." not in inner.parts:
                write_file(Path(copy, inner), git("cat-file", "blob", blob))
        return read_skill(Path(copy, main.name))
