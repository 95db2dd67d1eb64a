"""Find what the user has changed by hand in a run's folder."""

from contextlib import suppress
from pathlib import Path

from sspe.core.errors import InputError
from sspe.core.skill import MAIN, Skill
from sspe.store.named_files import FOLDERS
from sspe.store.skill_files import read_skill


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
    files, binaries = known[0].files | changed_files(folder, *known), dict(known[0].binaries)
    earlier = {name for version in known for name in (*version.files, *version.binaries)}
    for main in {place.path for place in known[0].places.values() if place.kind == "body"}:
        if Path(main).name != MAIN or not (folder / main).exists():
            continue
        found, within = read_skill(folder / main), main.removesuffix(MAIN)
        for into, contents in ((files, found.files), (binaries, found.binaries)):
            for name, content in contents.items():
                # Only what the skill names: the folder may hold other things of the user's.
                named = name.split("/")[0] in FOLDERS and name in files[main]
                if named and within + name not in earlier:
                    into[within + name] = content
    return Skill(files=files, binaries=binaries)


def differing(edited: Skill, skill: Skill) -> str:
    """The names of the files that differ, for a message."""
    before, after = skill.files | skill.binaries, edited.files | edited.binaries
    return ", ".join(name for name, content in after.items() if before.get(name) != content)
