"""A skill: named parts of text, and the files that travel with them.

| Kind         | Files                              | Parts                                    |
|--------------|------------------------------------|------------------------------------------|
| One skill    | SKILL.md, references/a.md          | skill, description, references/a.md      |
| Named parts  | parts/router.md, parts/answer.md   | router, answer                           |
| A library    | pdf/SKILL.md, pdf/references/a.md  | pdf, pdf/description, pdf/references/... |
"""

import difflib
import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Literal, NamedTuple

import yaml
from pydantic import Field

from sspe.core.data import Record, digest
from sspe.core.text import count_tokens

MAIN, MAIN_PART, DESCRIPTION = "SKILL.md", "skill", "description"
NAMED = re.compile(r"parts/([^/]+)\.md")
IN_LIBRARY = re.compile(r"([^/]+)/SKILL\.md")
FRONT_MATTER = re.compile(r"\A---[ \t]*\n(?=[\w#-]+ ?[: ]).*?\n---[ \t]*(?:\n+|\Z)", re.DOTALL)
DESCRIPTION_FIELD = re.compile(r"^description[ \t]*:.*(?:\n+[ \t]+.*)*", re.MULTILINE)
NEUTRAL_TEXT = (
    "Do the task, with any tools you are given, and check your result. "
    "Follow the format that is asked for; by default, reply with just one word or number.\n"
)


class Place(NamedTuple):
    """Where a part's text stands."""

    path: str
    kind: Literal["body", "description", "reference"]


class Skill(Record):
    files: dict[str, str]  # relative path -> text
    binaries: dict[str, str] = Field(default_factory=dict)  # relative path -> base64

    @classmethod
    def of(cls, text: str) -> "Skill":
        return cls(files={MAIN: text})

    @classmethod
    def of_parts(cls, parts: Mapping[str, str]) -> "Skill":
        return cls(files={f"parts/{name}.md": text for name, text in parts.items()})

    @property
    def is_single(self) -> bool:
        return MAIN in self.files

    @property
    def places(self) -> dict[str, Place]:
        if self.is_single:
            return self._places_under("", MAIN_PART)
        places: dict[str, Place] = {}
        for path in self.files:
            if match := IN_LIBRARY.fullmatch(path):
                places |= self._places_under(f"{match[1]}/", match[1])
            elif match := NAMED.fullmatch(path):
                places[match[1]] = Place(path, "body")
        return places

    @cached_property
    def parts(self) -> dict[str, str]:
        """Every text that can evolve, by name."""
        read = {"body": _body, "description": _description, "reference": lambda text: text}
        return {name: read[kind](self.files[path]) for name, (path, kind) in self.places.items()}

    def render(self) -> str:
        """All that an agent reads, as one text. Descriptions only decide whether a skill loads."""
        read = {n: self.parts[n] for n, place in self.places.items() if place.kind != DESCRIPTION}
        if len(read) == 1:
            return read.popitem()[1]
        main = [read.pop(MAIN_PART).strip()] if self.is_single else []
        return "\n\n".join([*main, *(f"# {n}\n{text.strip()}" for n, text in read.items())]) + "\n"

    @property
    def text(self) -> str:
        """The rendered skill, under its front matter."""
        return self.front_matter + self.render()

    @property
    def front_matter(self) -> str:
        return _front_matter(self.files.get(MAIN, ""))

    @property
    def body(self) -> str:
        """The main text alone. Where there are several, all of them."""
        return self.parts[MAIN_PART] if self.is_single else self.render()

    @property
    def tokens(self) -> int:
        return count_tokens(self.body)

    @cached_property
    def digest(self) -> str:
        return digest(self.files, self.binaries)

    def revised(self, body: str, files: dict[str, str] | None = None) -> "Skill":
        """A single skill with another body. The front matter is the host's, and stays."""
        more = Skill(files=self.files | (files or {}), binaries=self.binaries)
        return more.with_parts({MAIN_PART: body})

    def with_parts(self, changed: Mapping[str, str]) -> "Skill":
        """Raises KeyError for a name that is no part."""
        files, places = dict(self.files), self.places
        for name, text in changed.items():
            (path, kind), text = places[name], text.strip("\n")
            if text == self.parts[name].strip("\n"):
                continue
            if kind == DESCRIPTION:
                files[path] = _with_description(files[path], text)
            else:
                files[path] = f"{_front_matter(files[path]) * (kind == 'body')}{text}\n"
        return Skill(files=files, binaries=self.binaries)

    def changed_parts(self, other: "Skill") -> list[str]:
        names = {**self.parts, **other.parts}
        return [name for name in names if self.parts.get(name) != other.parts.get(name)]

    def lines(self) -> list[str]:
        """The distinct lines that an agent reads, without outer spaces."""
        texts = (self.parts[n] for n, place in self.places.items() if place.kind != DESCRIPTION)
        stripped = (line.strip() for text in texts for line in text.splitlines())
        return list(dict.fromkeys(filter(None, stripped)))

    def lines_not_in(self, other: "Skill") -> list[str]:
        known = set(other.lines())
        return [line for line in self.lines() if line not in known]

    def _places_under(self, folder: str, name: str) -> dict[str, Place]:
        places = {name: Place(folder + MAIN, "body")}
        if DESCRIPTION_FIELD.search(_front_matter(self.files[folder + MAIN])):
            places[folder + DESCRIPTION] = Place(folder + MAIN, "description")
        references = (path for path in self.files if path.startswith(f"{folder}references/"))
        return places | {path: Place(path, "reference") for path in references}


def _front_matter(text: str) -> str:
    match = FRONT_MATTER.match(text)
    return match[0] if match else ""


def _body(text: str) -> str:
    return text[len(_front_matter(text)) :]


def _description(text: str) -> str:
    field = DESCRIPTION_FIELD.findall(_front_matter(text))[0]
    try:
        return str(yaml.load(field, yaml.BaseLoader)[DESCRIPTION]).strip()
    except yaml.YAMLError:  # clients accept a bare colon in the value
        return " ".join(field.partition(":")[2].split())


def _with_description(text: str, description: str) -> str:
    field = f"description: {json.dumps(description, ensure_ascii=False)}"  # JSON is YAML
    return DESCRIPTION_FIELD.sub(lambda _: field, _front_matter(text), count=1) + _body(text)


def unified_diff(old: Skill, new: Skill) -> str:
    lines: list[str] = []
    for path in sorted(old.files.keys() | new.files.keys()):
        before, after = (skill.files.get(path, "").splitlines() for skill in (old, new))
        lines += difflib.unified_diff(before, after, f"a/{path}", f"b/{path}", lineterm="")
    return "\n".join(lines)


def neutral_skill() -> Skill:
    return Skill.of(NEUTRAL_TEXT)
