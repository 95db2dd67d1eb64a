"""Scorers that compare the output with the expected answers. Each returns (hard, soft)."""

import json
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from rapidfuzz.distance import Levenshtein

from sspe.core.data import Execution, Score, Task, as_text
from sspe.core.errors import InputError

Marks = tuple[bool, float]
QUOTES = ('""', "''", "``", "\u201c\u201d", "\u2018\u2019", "\u00ab\u00bb")
NUMBER = re.compile(
    r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d{1,3})?"
    r"(?:/0*[1-9]\d*(?!\.\d))?"
)
# What stands just before a number that is only the tail of another, as in 1,5 or 1 500.
TAIL_IN_OUTPUT = re.compile(r"\d[,/]\Z")
TAIL_IN_ANSWER = re.compile(r"\d[,/:' \u00a0\u202f]\Z")
CHOICES = (
    re.compile(r"\A\W*([A-Za-z])\W*\Z"),
    re.compile(r"(?i:answer|option|choice)(?i: is)?[\s:*]*\(?([A-Z])\b(?! [a-z])"),
    re.compile(r"\A\W*([A-Z])[).:]\s"),
    re.compile(r"\(([A-Za-z])\)"),
)


def plain(text: str) -> str:
    """Without case, outer spaces and quotes, and a final full stop."""
    text = text.strip().removesuffix(".").strip()
    while len(text) > 1 and text[0] + text[-1] in QUOTES:
        text = text[1:-1].strip().removesuffix(".")
    return text.casefold()


def _whole(passed: bool) -> Marks:
    return passed, float(passed)


def exact(output: str, answer: str) -> Marks:
    return _whole(plain(output) == plain(answer))


def contains(output: str, answer: str) -> Marks:
    return _whole(answer.strip().casefold() in output.casefold())


def _last_number(text: str, tail: re.Pattern[str]) -> Decimal | None:
    """None also if it is only a piece of a number that is written in another way."""
    text = re.sub(r"[$\u20ac\u00a3]", "", text).replace("\u2212", "-")
    if not (found := list(NUMBER.finditer(text))):
        return None
    start, end = found[-1].span()
    if tail.search(text, max(0, start - 2), start) or re.match(r"\.\d", text[end:]):
        return None
    above, _, below = found[-1][0].replace(",", "").partition("/")
    return Decimal(above) / Decimal(below) if below else Decimal(above)


def numeric(output: str, answer: str, tolerance: float = 1e-6) -> Marks:
    """The output's last number, within a tolerance."""
    got, wanted = _last_number(output, TAIL_IN_OUTPUT), _last_number(answer, TAIL_IN_ANSWER)
    if wanted is None:
        raise ValueError(f"{answer!r} holds no number written like 1500, 1,500, 1.5 or 3/2")
    return _whole(got is not None and abs(got - wanted) <= Decimal(str(tolerance)))


def _letter(text: str) -> str | None:
    for pattern in CHOICES:
        if found := pattern.findall(text):
            listed = pattern is CHOICES[-1] and len({letter.upper() for letter in found}) > 1
            return None if listed else str(found[-1]).upper()
    return None


def choice(output: str, answer: str) -> Marks:
    """The option's letter, however it is written: B, (B), "B) ..." or "the answer is B"."""
    wanted = _letter(answer)
    return _whole(_letter(output) == wanted) if wanted else exact(output, answer)


def regex(output: str, answer: str) -> Marks:
    try:
        return _whole(re.search(answer, output) is not None)
    except re.error as error:
        raise ValueError(f"{answer!r} is not a regular expression: {error}") from error


def _leaves(value: Any, path: tuple[Any, ...] = ()) -> set[tuple[Any, ...]]:
    if isinstance(value, dict | list) and value:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {leaf for key, item in items for leaf in _leaves(item, (*path, key))}
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return {(path, value if is_number else json.dumps(value))}


def same_json(output: str, answer: str) -> Marks:
    """Equal as JSON. The secondary score is the share of values that match."""
    try:
        wanted = _leaves(json.loads(answer))
    except ValueError as error:
        raise ValueError(f"{answer!r} is not JSON") from error
    fenced = re.search(r"```(?:json)?(.*?)```", output, re.DOTALL)
    text = (fenced[1] if fenced else output).strip()
    opening = re.search(r"[\[{]", text)
    for start in (0, opening.start() if opening else 0):
        with suppress(ValueError, RecursionError):
            got = _leaves(json.JSONDecoder().raw_decode(text, start)[0])
            return got == wanted, len(got & wanted) / max(len(got), len(wanted))
    return False, 0.0


def answer_words(text: str) -> list[str]:
    """SQuAD's normalisation: no case, ASCII punctuation or articles."""
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return re.sub(r"\b(a|an|the)\b", " ", bare).split()


def f1(output: str, answer: str, threshold: float = 1.0) -> Marks:
    got, wanted = Counter(answer_words(output)), Counter(answer_words(answer))
    total = got.total() + wanted.total()
    score = 2 * (got & wanted).total() / total if total else float(plain(output) == plain(answer))
    return score >= threshold, score


def anls(output: str, answer: str, threshold: float = 1.0) -> Marks:
    """As in the DocVQA challenge's script, which divides by the lengths before trimming."""
    got, wanted = (" ".join(text.lower().split()) for text in (output, answer))
    length = max(len(output), len(answer))
    similarity = 1 - Levenshtein.distance(got, wanted) / length if length else 1.0
    score = similarity if similarity >= 0.5 else 0.0
    return score >= threshold, score


COMPARISONS: dict[str, Callable[..., Marks]] = {
    "exact": exact,
    "contains": contains,
    "numeric": numeric,
    "choice": choice,
    "regex": regex,
    "json": same_json,
    "f1": f1,
    "anls": anls,
}
NEEDS_A_FORM = ("numeric", "regex", "json")
TAKES_A_NUMBER = ("numeric", "f1", "anls")


class BuiltinScorer:
    def __init__(self, spec: str) -> None:
        self.fingerprint = spec
        self.name, _, number = spec.partition(":")
        self.compare = COMPARISONS[self.name]
        if number and not (
            self.name in TAKES_A_NUMBER and re.fullmatch(r"\d*\.?\d+(e-?\d+)?", number)
        ):
            raise InputError(
                f"Cannot read the scorer {spec!r}. Only numeric (a tolerance), f1 and anls "
                "(a pass mark) take a number, as in f1:0.8."
            )
        self.arguments = [float(number)] if number else []

    def check(self, task: Task) -> None:
        answers = self._answers(task)
        if not answers or not all(answer.strip() for answer in answers):
            raise ValueError(
                f"the {self.name} scorer needs an answer. Fill it in, name its column with "
                "--expected-field, or give a --scorer that needs none"
            )
        for answer in answers if self.name in NEEDS_A_FORM else ():
            self.compare("", answer)

    async def score(self, task: Task, execution: Execution) -> Score:
        answers = self._answers(task)
        output, *wanted = (unicodedata.normalize("NFC", t) for t in (execution.output, *answers))
        hard, soft = max(self.compare(output, answer, *self.arguments) for answer in wanted)
        feedback = "" if hard else f"The {self.name} scorer expected: {' or '.join(answers)}"
        return Score(hard=hard, soft=soft, feedback=feedback)

    def _answers(self, task: Task) -> list[str]:
        if self.name == "json" and isinstance(task.expected, list):
            # A list is the expected value itself, unless it lists JSON texts to choose from.
            texts = all(isinstance(a, str) and a.lstrip()[:1] in ("{", "[") for a in task.expected)
            return task.answers if texts and task.expected else [as_text(task.expected)]
        return task.answers
