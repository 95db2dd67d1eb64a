"""Find what the user has changed by hand in a run's folder."""

from contextlib import suppress
from pathlib import Path

from sspe.core.errors import InputError
from sspe.core.skill import MAIN, Skill
from sspe.store.skill_files import FOLDERS, read_skill


def changed_files(folder: Path, *known: Skill) -> dict[str, str]:
    """The first version's files that, in the folder, match none of these versions."""
    edits = {}
    for name in known[0].files:
        with suppress(FileNotFoundError):
            try:
                text = (folder / name).read_text(encoding="utf-8-sig")
            except UnicodeError as error:
                raise InputError(
                    f"{folder / name} is not UTF-8. Save it as UTF-8, or delete it."
                ) from error
            versions = (skill.files.get(name, "").lstrip("\ufeff") for skill in known)
            if all(text.splitlines() != version.splitlines() for version in versions):
                edits[name] = text
    return edits


def as_edited(folder: Path, *known: Skill) -> Skill:
    """The first version, with the user's changes and new files."""
    edited = Skill(files=known[0].files | changed_files(folder, *known), binaries=known[0].binaries)
    if not (edited.is_single and (folder / MAIN).exists()):
        return edited
    found = read_skill(folder)
    # Only what the skill names: the folder may hold other things of the user's.
    new = {
        name
        for name in (*found.files, *found.binaries)
        if name.split("/")[0] in FOLDERS and name in edited.body
    } - {name for version in known for name in (*version.files, *version.binaries)}
    return Skill(
        files=edited.files | {name: text for name, text in found.files.items() if name in new},
        binaries=edited.binaries | {n: data for n, data in found.binaries.items() if n in new},
    )


def differing(edited: Skill, skill: Skill) -> str:
    """The names of the files that differ, for a message."""
    before, after = skill.files | skill.binaries, edited.files | edited.binaries
    return ", ".join(name for name, content in after.items() if before.get(name) != content)
