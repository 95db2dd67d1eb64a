"""The skill as its owner gives it: a path, a text, or named parts."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sspe.core.errors import InputError
from sspe.core.events import Listener, Notice, ignore
from sspe.core.literals import read_text
from sspe.core.skill import MAIN, Skill
from sspe.store.git import checked_out
from sspe.store.named_files import Warn
from sspe.store.skill_files import is_file, main_file, read_skill

Text = str | os.PathLike[str]
PART_NAME = re.compile(r"\w([\w .-]{0,62}\w)?")
WITH_SELECTOR = re.compile(r"(.+?\.(?:py|ya?ml|json|toml)):(.*)", re.IGNORECASE)
LIKE_A_PATH = re.compile(
    r"[\w.~/\\: -]+\.(md|txt|j2|jinja2?|prompty?|(py|ya?ml|json|toml)(:\S*)?)"
    r"|[.~]*/\S+|git:\S+|[.~]+/.+",
    re.IGNORECASE,
)
LIKE_A_FOLDER = re.compile(r"[\w.~/\\:-]*[\w/\\]", re.ASCII)


class Location(NamedTuple):
    """A file or folder, or with a selector one text inside a file."""

    path: Path
    selector: str = ""

    @classmethod
    def of(cls, name: Text) -> "Location":
        path = os.path.expanduser(name)
        match = None if os.path.exists(path) else WITH_SELECTOR.fullmatch(path)
        return cls(Path(match[1]), match[2] or ".") if match else cls(Path(path))

    def __str__(self) -> str:
        return f"{self.path}:{self.selector}" if self.selector else str(self.path)

    def read(self, warn: Warn = lambda _: None) -> Skill:
        if not self.selector:
            return read_skill(self.path, warn)
        source = read_skill(self.path).files.get(MAIN, "")
        return Skill.of(read_text(self.path, source, self.selector))


@dataclass(frozen=True)
class GivenSkill:
    """A skill as it was read, and where from. Text that came from Python has no location."""

    skill: Skill
    source: Location | None = None
    part_sources: dict[str, Location] = field(default_factory=dict)

    @property
    def locations(self) -> list[Location]:
        return [self.source] if self.source else list(self.part_sources.values())

    def locate(self, name: str) -> Location | None:
        """Where the user keeps this one of `skill.files` or `skill.binaries`."""
        if self.source is None:
            return self.part_sources.get(Path(name).stem)
        path, selector = self.source
        if name == MAIN:
            return Location(main_file(path), selector)
        return Location((path.parent if is_file(path) else path) / name)

    def own_name(self, name: str) -> str:
        """The same place, as the user would type it."""
        return os.path.relpath(str(self.locate(name) or name))

    def refuse_task_files(self, files: Iterable[str]) -> None:
        """Raise if one of these files travels with the skill."""
        own = set(map(self.locate, self.skill.contents))
        for file in sorted(filter(None, files)):
            if Location(Path(file).resolve()) in own:
                raise InputError(
                    f"The skill brings {file}, which holds your tasks, so the agent could read "
                    "their answers. Move it to evals/."
                )


SkillSource = Text | Mapping[str, Text] | Skill | GivenSkill | None


def given_skill(source: SkillSource, emit: Listener = ignore) -> GivenSkill | None:
    """Read a skill. A string that is no file, and does not look like a path, is the text itself."""
    if source is None or isinstance(source, GivenSkill):
        return source
    if isinstance(source, Skill):
        return GivenSkill(source)
    if isinstance(source, Mapping):
        return _given_parts(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"A skill is a path, a text, or a dict of named parts, not a {type(source).__name__}."
        )
    if isinstance(source, str):
        like_a_path = LIKE_A_PATH.fullmatch(source) or LIKE_A_FOLDER.fullmatch(source)
        if not (like_a_path or (source and os.path.exists(Location.of(source).path))):
            return GivenSkill(Skill.of(source))
    return GivenSkill(*read_path(source, lambda text: emit(Notice(text))))


def read_path(name: Text, warn: Warn = lambda _: None) -> tuple[Skill, Location]:
    """Read [git:REV:]PATH[:SELECTOR]. The location is in the working tree, also for a revision."""
    name = os.fspath(name)
    if name.startswith("git:"):
        revision, _, rest = name.removeprefix("git:").partition(":")
        if not revision or not rest or revision.startswith("-"):
            raise InputError(f"Write {name!r} as git:REV:PATH, such as git:HEAD:SKILL.md.")
        location = Location.of(rest)
        with checked_out(revision, location.path) as copy:
            skill = Location(copy, location.selector).read()
    else:
        location = Location.of(name)
        skill = location.read(warn)
    if skill.is_single and not skill.body.strip():
        warn(f"{name} holds no instructions. Unless you mean to start from none, check the file.")
    return skill, Location(location.path.resolve(), location.selector)


def _given_parts(parts: Mapping[str, Text]) -> GivenSkill:
    if not parts:
        raise InputError('The skill has no part. Give some, as in {"router": "router.md"}.')
    texts: dict[str, str] = {}
    sources: dict[str, Location] = {}
    for name, given in parts.items():
        _check_name(name, texts)
        if not isinstance(given, str | os.PathLike):
            raise InputError(f"The part {name} must be a text or a path, not {given!r:.80}.")
        if isinstance(given, str) and not _names_a_file(given):
            texts[name] = given
        else:
            texts[name], sources[name] = _read_part(name, given, sources)
        if not texts[name].strip():
            raise InputError(f"The part {name} is empty. Give it some text, or leave it out.")
    return GivenSkill(Skill.of_parts(texts), part_sources=sources)


def _check_name(name: object, taken: Mapping[str, str]) -> None:
    if not (isinstance(name, str) and PART_NAME.fullmatch(name)) or f"{name}.md" == MAIN:
        raise InputError(
            f"{name!r:.80} cannot name a part. Use up to 64 letters, digits, _ and -, as in router."
        )
    # Each part is a file in the run's folder, and some disks ignore case.
    if twin := next((other for other in taken if other.casefold() == name.casefold()), None):
        raise InputError(f"Two parts have one name: {twin} and {name}. Rename one.")


def _names_a_file(given: str) -> bool:
    bare = " " not in given and LIKE_A_PATH.fullmatch(given)
    return bool(bare) or os.path.isfile(Location.of(given).path)


def _read_part(name: str, given: Text, sources: Mapping[str, Location]) -> tuple[str, Location]:
    path = Location.of(given).path
    if not (os.path.isfile(path) or str(path).startswith("git:")):
        fault = "is a folder, and a part is one file" if os.path.isdir(path) else "does not exist"
        raise InputError(f"The part {name} is at {path}, which {fault}. Check the path.")
    skill, location = read_path(given)
    for other, (taken, selector) in sources.items():
        distinct = selector and location.selector and selector != location.selector
        if taken == location.path and not distinct:
            raise InputError(
                f"The parts {other} and {name} are both {given}. Give each its own file or text."
            )
    return skill.files.get(MAIN, ""), location
