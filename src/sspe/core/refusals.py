"""What the host refuses before any audit (rule 7)."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from sspe.core.data import Task
from sspe.core.skill import MAIN, Skill
from sspe.core.text import count_tokens

KEEP = re.compile(r"<!--\s*sspe:keep\s*-->.*?<!--\s*/sspe:keep\s*-->", re.DOTALL)
PLACEHOLDER = re.compile(r"\{\{\s*[A-Za-z_][\w.]*\s*\}\}|\{[A-Za-z_][\w.]*\}")
PHRASE_WORDS = 8  # a run this long from a longer input is a quotation
SHORTEST_QUOTE = 10  # characters; a shorter input turns up in ordinary prose


def oversize(parent: Skill, candidate: Skill, cap: int) -> list[str]:
    """The cap binds the body, and each other file that the candidate changed."""
    changed = {p: text for p, text in candidate.files.items() if text != parent.files.get(p)}
    return [
        f"{path} is about {count_tokens(text)} tokens long, over the cap of {cap}."
        for path, text in (changed | {MAIN: candidate.body}).items()
        if count_tokens(text) > cap
    ]


def losses(parent: Skill, candidate: Skill) -> Iterator[str]:
    """Protected text, placeholders and links that the candidate dropped or changed."""
    for path, text in parent.files.items():
        revised = candidate.files.get(path, "")
        for block in KEEP.findall(text):
            if block not in revised:
                yield f"This protected text must stay exactly as it is:\n{block}"
    for placeholder in dict.fromkeys(PLACEHOLDER.findall(parent.body)):
        if placeholder not in candidate.body:
            yield f"{placeholder} is gone. It stood in: {_line_with(placeholder, parent)}"
    for path in [*parent.files, *parent.binaries]:
        if path != MAIN and path in parent.body and path not in candidate.body:
            yield f"The link to {path} is gone. It stood in: {_line_with(path, parent)}"


def quotations(
    parent: Skill, candidate: Skill, banked: Sequence[Task], shown: Iterable[str] = ()
) -> Iterator[str]:
    """Lines that quote a bank task. Words from the parent or from `shown` do not count."""
    written = _words("\n".join(candidate.files.values()))
    known = _words("\n".join([*parent.files.values(), *shown]))
    new_phrases = _phrases(written) - _phrases(known)
    inputs = [_input_words(task) for task in banked]
    # A phrase in several tasks is their common wording, not one task.
    owners = Counter(phrase for words in inputs for phrase in _phrases(words) & new_phrases)
    quoted = [phrase for phrase, count in sorted(owners.items()) if count == 1]
    quoted += [w for w in inputs if len(w) >= SHORTEST_QUOTE and w in written and w not in known]
    for line in dict.fromkeys(_line_quoting(words, candidate) for words in quoted):
        yield f"This line quotes an audit task; state the general rule instead: {line}"


def copied(task: Task, skill: Skill) -> bool:
    """Whether the skill holds the task's input, so that solving it shows nothing."""
    written, words = _words("\n".join(skill.files.values())), _input_words(task)
    phrases = _phrases(words)
    opening = " ".join(words.split()[: 5 * PHRASE_WORDS])
    return f" {opening} " in written or len(phrases & _phrases(written)) > 0.8 * len(phrases)


def _line_with(text: str, skill: Skill) -> str:
    return next((line for line in skill.body.splitlines() if text in line), text)


def _line_quoting(words: str, skill: Skill) -> str:
    wanted = set(words.split())
    lines = [line for text in skill.files.values() for line in text.splitlines()]
    return max(lines, key=lambda line: len(wanted.intersection(_words(line).split())))


def _input_words(task: Task) -> str:
    if isinstance(task.input, str):
        return _words(task.input)
    return _words(" ".join(message.content for message in task.input if message.role == "user"))


@lru_cache(maxsize=8192)
def _words(text: str) -> str:
    """Lower-case words between single spaces, so that `in` matches whole words."""
    return " " + " ".join(re.findall(r"\w+", text.casefold())) + " "


def _phrases(words: str) -> set[str]:
    listed = words.split()
    starts = range(len(listed) - PHRASE_WORDS + 1)
    return {" ".join(listed[start : start + PHRASE_WORDS]) for start in starts}
