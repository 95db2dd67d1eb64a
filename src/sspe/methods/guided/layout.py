"""A guided skill: the user's own text, then sections of examples. It needs no other state."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

from sspe.core.refusals import KEEP
from sspe.core.skill import AFTER_THE_ARROW, Skill
from sspe.core.text import headline

ARROW = " -> "  # in a Task/Reply form, small models go on to invent the next task
LABELS = "Classify such a task by its topic. Reply with the label that fits best: "
IMITATE = "Answer such a task in the same way as these."
GUIDANCE = "The owner's guidance: "
GUIDANCE_LINE = re.compile(rf"\n*^{GUIDANCE}(.+)$", re.MULTILINE)
# An answer of several lines starts below its arrow.
EXAMPLE = re.compile(r"\n(.+) ->((?:\n(?!.* ->(?: |$)).+)+| .+)", re.MULTILINE)
SECTION = re.compile(
    rf"\n*^## (.+)\n(?:{re.escape(LABELS)}(.+)\.|{re.escape(IMITATE)})$"
    rf"(?:\nExamples:((?:{EXAMPLE.pattern})+))?",
    re.MULTILINE,
)
LEAD_IN = re.compile(r"\[([^\W\d][\w /&-]{1,38})\]|([^\W\d][\w /&-]{1,38}):\s")


class Example(NamedTuple):
    input: str
    answer: str

    def __str__(self) -> str:
        arrow = f"{ARROW.rstrip()}\n" if "\n" in self.answer else ARROW
        return f"{self.input}{arrow}{self.answer}"

    @classmethod
    def all_in(cls, text: str) -> tuple["Example", ...]:
        return tuple(cls(match[1], match[2][1:]) for match in EXAMPLE.finditer(text))


@dataclass(frozen=True)
class Section:
    heading: str
    labels: tuple[str, ...] = ()  # the closed set of answers, if there is one
    examples: tuple[Example, ...] = ()

    def __str__(self) -> str:
        rule = f"{LABELS}{', '.join(self.labels)}." if self.labels else IMITATE
        examples = ["Examples:", *map(str, self.examples)] if self.examples else []
        return "\n".join([f"## {self.heading}", rule, *examples])

    def thinned(self) -> "Section":
        """Half of the examples of each answer, rounded up; of all, where answers do not recur."""
        kinds = [example.answer if self.labels else "" for example in self.examples]
        room = {kind: (count + 1) // 2 for kind, count in Counter(kinds).items()}
        kept = [
            e for i, e in enumerate(self.examples) if kinds[:i].count(kinds[i]) < room[kinds[i]]
        ]
        return replace(self, examples=tuple(kept))


@dataclass(frozen=True)
class Layout:
    base: Skill
    own: str
    sections: tuple[Section, ...]

    @classmethod
    def of(cls, skill: Skill) -> "Layout":
        protected = [match.span() for match in KEEP.finditer(skill.body)]
        sections = []

        def lift(match: re.Match[str]) -> str:
            if any(start <= match.start(1) < end for start, end in protected):
                return match[0]
            examples = Example.all_in(match[3] or "")
            sections.append(
                Section(match[1], tuple(match[2].split(", ")) if match[2] else (), examples)
            )
            return ""

        own = SECTION.sub(lift, skill.body)
        own = own.replace(f"\n\n{AFTER_THE_ARROW}", "") if sections else own
        return cls(skill, own, tuple(sections))

    @property
    def skill(self) -> Skill:
        parts = [self.own.strip("\n"), *(str(s) for s in self.sections if s.labels or s.examples)]
        closing = AFTER_THE_ARROW if any(s.examples for s in self.sections) else ""
        return self.base.revised("\n\n".join(filter(None, [*parts, closing])))

    def guided(self, guidance: str) -> "Layout":
        """The writer cannot act on guidance in words, so it hands them to the agent."""
        if not guidance.strip():
            return self
        own = GUIDANCE_LINE.sub("", self.own).rstrip("\n")
        return replace(self, own=f"{own}\n\n{GUIDANCE}{' '.join(guidance.split())}")

    def section(self, heading: str) -> Section:
        return next((s for s in self.sections if s.heading == heading), Section(heading))

    def put(self, *sections: Section) -> "Layout":
        """Each replaces the section with its heading, or else stands last."""
        by_heading = {section.heading: section for section in (*self.sections, *sections)}
        return replace(self, sections=tuple(by_heading.values()))

    def with_last(self, headings: set[str]) -> "Layout":
        return replace(
            self, sections=tuple(sorted(self.sections, key=lambda s: s.heading in headings))
        )


def one_line(text: str, length: int) -> str:
    return headline(" ".join(text.split()), length)


def lead_in(text: str) -> str:
    """A template's opening, as in "Bug report: ..." or "[billing] ...", if the text has one."""
    match = LEAD_IN.match(text)
    return (match[1] or match[2]).strip() if match else ""
