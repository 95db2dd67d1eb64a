"""A skill: SKILL.md and the files that travel with it."""

import difflib
import re
from functools import cached_property

from pydantic import Field

from sspe.core.data import Record, digest

MAIN = "SKILL.md"
FRONT_MATTER = re.compile(r"\A---[ \t]*\n(?=[\w#-]+ ?[: ]).*?\n---[ \t]*(?:\n+|\Z)", re.DOTALL)
NEUTRAL_TEXT = (
    "Do the task, with any tools you are given, and check your result. "
    "Follow the format that is asked for; by default, reply with just one word or number.\n"
)


def count_tokens(text: str) -> int:
    """An estimate that needs no tokenizer: four bytes a token."""
    return -(-len(text.encode()) // 4)


class Skill(Record):
    files: dict[str, str]  # relative path -> text
    binaries: dict[str, str] = Field(default_factory=dict)  # relative path -> base64

    @classmethod
    def of(cls, text: str) -> "Skill":
        return cls(files={MAIN: text})

    @property
    def text(self) -> str:
        return self.files[MAIN]

    @property
    def front_matter(self) -> str:
        match = FRONT_MATTER.match(self.text)
        return match[0] if match else ""

    @property
    def body(self) -> str:
        return self.text[len(self.front_matter) :]

    @property
    def references(self) -> dict[str, str]:
        return {path: text for path, text in self.files.items() if path.startswith("references/")}

    @property
    def tokens(self) -> int:
        return count_tokens(self.body)

    @cached_property
    def digest(self) -> str:
        return digest(self.files, self.binaries)

    def revised(self, body: str, files: dict[str, str] | None = None) -> "Skill":
        """The same skill with another body. The front matter is the host's, and stays."""
        body = body.strip("\n")
        text = self.text if body == self.body.strip("\n") else f"{self.front_matter}{body}\n"
        return Skill(files={**self.files, **(files or {}), MAIN: text}, binaries=self.binaries)

    def lines(self) -> list[str]:
        """The distinct lines of the body and the references, without outer spaces."""
        texts = (self.body, *self.references.values())
        stripped = (line.strip() for text in texts for line in text.splitlines())
        return list(dict.fromkeys(filter(None, stripped)))

    def lines_not_in(self, other: "Skill") -> list[str]:
        known = set(other.lines())
        return [line for line in self.lines() if line not in known]


def unified_diff(old: Skill, new: Skill) -> str:
    lines: list[str] = []
    for path in sorted(old.files.keys() | new.files.keys()):
        before, after = (skill.files.get(path, "").splitlines() for skill in (old, new))
        lines += difflib.unified_diff(before, after, f"a/{path}", f"b/{path}", lineterm="")
    return "\n".join(lines)


def neutral_skill() -> Skill:
    return Skill.of(NEUTRAL_TEXT)
