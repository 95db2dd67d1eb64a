"""Worked examples: a section at the end of a text, with one `input -> answer` for each task."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import regex

from sspe.core.data import Episode, Task, seeded
from sspe.core.expected import has_literal_answer
from sspe.core.skill import AFTER_THE_ARROW, Skill
from sspe.core.text import count_tokens, words
from sspe.methods.operators import host_refusals
from sspe.methods.step import Step

HEADING, LABELS = "Worked examples:", "Every answer is one of these: "
# An answer of several lines starts below its arrow.
EXAMPLE = re.compile(r"\n(.+) ->((?:\n(?!.* ->(?: |$)).+)+| .+)", re.MULTILINE)
SECTION = re.compile(rf"\n*^(?:{LABELS}.*\n)?{HEADING}((?:\n.+)*)", re.MULTILINE)
MAX_INPUT, MAX_ANSWER, MAX_LABEL = 600, 400, 40  # characters
FORM_WEIGHT = 3  # a new form of answer teaches more than a new word


class Example(NamedTuple):
    input: str
    answer: str

    @classmethod
    def of(cls, task: Task) -> "Example":
        answer = "\n".join(filter(str.strip, task.answers[0].strip().splitlines()))
        return cls(" ".join(task.text.split()), answer)

    def __str__(self) -> str:
        arrow = " ->\n" if "\n" in self.answer else " -> "
        return f"{self.input}{arrow}{self.answer}"


def split_examples(skill: Skill, part: str) -> tuple[Skill, list[Example]]:
    """The skill without the part's examples, and those."""
    text = skill.parts[part]
    if not (section := SECTION.search(text)):
        return skill, []
    examples = [Example(match[1], match[2][1:]) for match in EXAMPLE.finditer(section[1])]
    rest = text.replace(section[0], "").replace(f"\n\n{AFTER_THE_ARROW}", "")
    return skill.with_parts({part: rest}), examples


def add_examples(step: Step, skill: Skill, part: str, examples: Sequence[Example]) -> Skill:
    """With as many of the examples as the size cap and the host's other rules allow."""
    rules = skill.parts[part].replace(f"\n\n{AFTER_THE_ARROW}", "").rstrip()
    labels = _labels(step, part, examples, rules)

    def joined(some: Sequence[Example]) -> Skill:
        section = "\n".join([*labels, HEADING, *map(str, some)])
        return skill.with_parts({part: f"{rules}\n\n{section}\n\n{AFTER_THE_ARROW}"})

    def allowed(some: Sequence[Example]) -> list[Example]:
        if not some or not host_refusals(step, joined([*kept, *some])):
            return list(some)
        if len(some) > 1:
            for half in (some[: len(some) // 2], some[len(some) // 2 :]):
                kept.extend(allowed(half))
        return []

    kept: list[Example] = []
    kept.extend(allowed(examples))
    return joined(kept) if kept else skill


def unretired(step: Step, examples: Sequence[Example]) -> list[Example]:
    """Return the examples, less those of tasks that have been retired since."""
    placements = step.catalog.placements.values() if examples else ()
    retired = {Example.of(p.task) for p in placements if p.retired and p.task.answers}
    return [example for example in examples if example not in retired]


def usable(step: Step, tasks: Iterable[Task], episodes: Sequence[Episode]) -> list[Task]:
    """Short tasks with a literal answer, whose text the skill may hold. None holds a key."""
    redactor = step.rollouts.journal.redactor
    return [
        task
        for task in tasks
        if isinstance(task.input, str)
        and not (task.files or task.shared)
        and step.may_quote(task)
        and not (redactor and redactor.occurs_in(task.model_dump_json()))
        and has_literal_answer(step.rollouts.scorer_for(task), task, episodes)
        and len(task.text) <= MAX_INPUT
        and 0 < len(task.answers[0].strip()) <= MAX_ANSWER
    ]


def extended(held: Sequence[Example], tasks: Sequence[Task], count: int) -> list[Example]:
    """`held`, with examples of these tasks until `count` of them are there.

    Each adds the commonest traits that are not yet shown. They are mixed among the others, since
    a model leans to whatever stands last. A task's newer answer replaces its older one.
    """
    offered = list(dict.fromkeys(map(Example.of, tasks)))
    answers = dict(offered)
    chosen = [e for e in held if answers.get(e.input, e.answer) == e.answer]
    traits = {example: _traits(example) for example in offered}
    worth = Counter(trait for each in traits.values() for trait in each)
    shown = Counter(trait for example in chosen for trait in traits.get(example, ()))

    def novelty(example: Example) -> float:
        total = sum(
            (worth[t] * FORM_WEIGHT if t[0] == "form" else worth[t] - 0.9) / 4 ** shown[t]
            for t in traits[example]
        )
        return float(total / count_tokens(str(example)) ** 0.5)

    left = [example for example in offered if example not in chosen]
    while left and len(offered) - len(left) < count:
        left.remove(best := max(left, key=novelty))
        chosen.insert(seeded(best).randint(0, len(chosen)), best)
        shown.update(traits[best])
    return chosen


def _traits(example: Example) -> list[tuple[str, str]]:
    """The answer's form, as "$9.9" of "$4.50", and the words that are dropped or brought in."""
    form = example.answer
    for run, sign in ((r"\p{Lu}+", "A"), (r"[^\P{L}A]+( [^\P{L}A]+)*", "a"), (r"\d+", "9")):
        form = regex.sub(run, sign, form)
    asked, answered = set(words(example.input)), set(words(example.answer))
    return [
        ("form", form),
        *(("form", word) for word in sorted(answered - asked) if not word.isdigit()),
        *(("dropped", word) for word in sorted(asked - answered)),
    ]


def _labels(step: Step, part: str, examples: Sequence[Example], rules: str) -> list[str]:
    """A line with the closed set of answers, where they recur and the rules do not name them."""
    answers = {example.answer for example in examples}
    if not 1 < len(answers) <= len(examples) / 2:
        return []
    # The line would rule out an answer that no example has.
    batch = usable(step, (episode.task for episode in step.episodes), step.episodes)
    answers |= {Example.of(task).answer for task in batch}
    if listed := re.search(rf"^{LABELS}(.*)\.$", step.skill.parts[part], re.MULTILINE):
        active = step.catalog.active(step.catalog.streamed)
        answers |= {*listed[1].split(", ")} & {Example.of(t).answer for t in active if t.answers}
    labels = sorted(answers)
    short = all(len(label) <= MAX_LABEL and "\n" not in label for label in labels)
    named = all(label in rules for label in labels)
    return [f"{LABELS}{', '.join(labels)}."] if short and not named else []
