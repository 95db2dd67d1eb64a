"""Read a skill from disk, and write one to it."""

import base64
import os
import re
from pathlib import Path

from sspe.core.errors import InputError
from sspe.core.skill import MAIN, Skill

FOLDERS = ("references", "scripts", "assets")
LINK = re.compile(r"\]\((?:\./)?([^)#\s:]+)")
MAX_SKILL_BYTES = 32 * 2**20


def main_file(path: Path) -> Path:
    return path / MAIN if os.path.isdir(path) else path


def read_skill(path: Path) -> Skill:
    """A file, or a folder. A SKILL.md brings its three standard folders and the files it links."""
    main = main_file(path.expanduser())
    try:
        travelling = _companions(main) if main.name == MAIN else []
        if sum(file.stat().st_size for file in [main, *travelling]) > MAX_SKILL_BYTES:
            raise InputError(f"The skill {path} is over {MAX_SKILL_BYTES // 2**20} MB. Trim it.")
        files, binaries = {MAIN: main.read_text(encoding="utf-8-sig")}, {}
        for file in travelling:
            name, content = file.relative_to(main.parent).as_posix(), file.read_bytes()
            try:
                files[name] = content.decode()
            except UnicodeError:
                binaries[name] = base64.b64encode(content).decode()
    except OSError as error:
        raise InputError(
            f"Cannot read the skill {main}: {error.strerror}. Check the path."
        ) from error
    except UnicodeError as error:
        raise InputError(f"The skill {main} is not UTF-8 text. Save it as UTF-8.") from error
    return Skill(files=files, binaries=binaries)


def _companions(main: Path) -> list[Path]:
    root, text = main.parent, main.read_text(encoding="utf-8-sig")
    found = {file for folder in FOLDERS for file in (root / folder).rglob("*")}
    found |= {root / link for link in LINK.findall(text) if ".." not in link and link[0] != "/"}

    def travels(file: Path) -> bool:
        if not (os.path.isfile(file) and file.resolve().is_relative_to(root.resolve())):
            return False
        parts = file.relative_to(root).parts
        is_test = "evals" in (parts[0], file.resolve().relative_to(root.resolve()).parts[0])
        return not (
            is_test or file == main or any(p.startswith((".", "__pycache__")) for p in parts)
        )

    return sorted(filter(travels, found))


def write_skill(skill: Skill, folder: Path) -> Path:
    """Write every file that differs, each in one move. Returns the path of SKILL.md."""
    contents = {name: base64.b64decode(data) for name, data in skill.binaries.items()}
    contents |= {name: text.encode() for name, text in skill.files.items()}
    for name, content in contents.items():
        target = folder / name
        if not target.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"The skill's file {name} would land outside {folder}.")
        write_file(target, content)
    return folder / MAIN


def write_file(target: Path, content: bytes) -> None:
    if target.is_file() and target.read_bytes() == content:
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.partial")
    partial.write_bytes(content)
    if target.exists():
        partial.chmod(target.stat().st_mode)
    elif content.startswith(b"#!"):
        partial.chmod(0o755)
    partial.replace(target)
