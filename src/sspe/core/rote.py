"""Find tasks that a skill quotes, and so could pass by rote."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from sspe.core.data import Task
from sspe.core.skill import Skill
from sspe.core.text import word_share, word_string

PHRASE_WORDS = 8  # a run this long from a longer input is a quotation
MIN_QUOTE = 10  # characters; a shorter input turns up in ordinary prose
LONG_INPUT = 80  # characters; most of a longer one is as good as all
IDENTIFIER = re.compile(r"(?<= )(?=\S*\d)\S{5,}")  # as an order's number
CONTACT = re.compile(r"(?<![\w.+-])[\w.+-]+@\w[\w.-]*|\d(?:[ ()./-]{0,2}\d){6,}")


def quotations(
    parent: Skill, candidate: Skill, banked: Sequence[Task], shown: Iterable[str] = ()
) -> Iterator[str]:
    """Refuse lines that quote a bank task. Words from the parent or from `shown` do not count."""
    written = word_string("\n".join(candidate.files.values()))
    known = word_string("\n".join([*parent.files.values(), *shown]))
    new_phrases = _phrases(written) - _phrases(known)
    inputs = [_input_words(task) for task in banked]
    # A phrase in several tasks is their common wording, not one task.
    owners = Counter(phrase for text in inputs for phrase in _phrases(text) & new_phrases)
    quoted = [phrase for phrase, count in sorted(owners.items()) if count == 1]
    quoted += [w for w in inputs if len(w) >= MIN_QUOTE and w in written and w not in known]
    for line in dict.fromkeys(_line_quoting(quote, candidate) for quote in quoted):
        yield f"This line quotes an audit task; state the general rule instead: {line}"


def traffic(parent: Skill, candidate: Skill, reported: Sequence[Task]) -> Iterator[str]:
    """Refuse lines that hold the words of a log or a report: its request, reply or comments."""
    if not reported:
        return
    runs = [task.recorded for task in reported if task.recorded]
    said = [run.execution.output for run in runs]
    said += [one.comment for run in runs for one in run.feedback]
    # What the skill has, or is asked to reply, is not the user's own.
    known = "\n".join([*parent.files.values(), *(a for task in reported for a in task.answers)])
    private = set[str]().union(*map(_private, [*said, *(t.text for t in reported)]))
    private -= _private(known)
    for line in candidate.lines_not_in(parent):
        if private & _private(line) or quoted(Skill.of(line), reported):
            yield f"This line quotes a user's request; state the general rule instead: {line}"


def _private(text: str) -> set[str]:
    """Return the phrases, e-mail addresses and long numbers of a text."""
    return _phrases(word_string(text)) | {re.sub(r"\W", "", x) for x in CONTACT.findall(text)}


def quoted(skill: Skill, tasks: Sequence[Task]) -> set[str]:
    """Return the tasks that the skill could pass by rote, as it holds their input or id."""
    text = "\n".join(skill.files.values())
    written = word_string(text)
    phrases, ids = _phrases(written), set(IDENTIFIER.findall(written))
    owners = Counter(each for task in tasks for each in ids & _identifiers(task))

    def holds(task: Task) -> bool:
        asked = _input_words(task)
        if any(owners[each] == 1 for each in ids & _identifiers(task)):
            return True
        if len(asked) >= MIN_QUOTE and len(asked.split()) > 2:
            own = _phrases(asked) if len(asked) > LONG_INPUT else set()
            return asked in written or len(own & phrases) > 0.8 * len(own)
        # A word or two turn up in ordinary prose, so the answer must stand beside them.
        lines = map(word_string, text.splitlines()) if asked.strip() and asked in written else ()
        return any(asked in x and word_string(a) in x for x in lines for a in task.answers[:1])

    return {task.identity for task in tasks if holds(task)}


def _identifiers(task: Task) -> set[str]:
    return set(IDENTIFIER.findall(_input_words(task)))


def _line_quoting(quote: str, skill: Skill) -> str:
    wanted = set(quote.split())
    lines = [line for text in skill.files.values() for line in text.splitlines()]
    return max(lines, key=lambda line: len(wanted.intersection(word_string(line).split())))


def _input_words(task: Task) -> str:
    if isinstance(task.input, str):
        return word_string(task.input)
    return word_string(
        " ".join(message.content for message in task.input if message.role == "user")
    )


def _phrases(spaced: str) -> set[str]:
    """Return each shortest run that is as long as PHRASE_WORDS words."""
    listed = spaced.split()
    if spaced.isascii():
        starts = range(len(listed) - PHRASE_WORDS + 1)
        return {" ".join(listed[start : start + PHRASE_WORDS]) for start in starts}
    reach = [0.0, *accumulate(map(word_share, listed))]
    ends = enumerate(bisect_left(reach, begin + PHRASE_WORDS) for begin in reach)
    return {" ".join(listed[start:end]) for start, end in ends if end < len(reach)}
