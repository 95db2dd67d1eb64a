"""Measure, split and cut text in any script, and put numbers into words."""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import regex

# Scripts that are written without spaces, as the inside of a character class.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# A letter or digit that makes one word with its neighbour. Korean endings do not.
JOINING = rf"[^\W{UNSPACED}\p{{Hangul}}]"
WORD = rf"[^\W{UNSPACED}]+|\w\p{{M}}*"
CUT_MARK = re.compile(r"\[\d+ characters cut\]")
WITHHELD = "[answer withheld]"
PLAIN_MARKS = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u2032\u2039\u203a\u02bc\u00b4", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f\u2033\u00ab\u00bb\u300c\u300d", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufe0f\ufeff", "")
)


def count_tokens(text: str) -> int:
    """Estimate without a tokenizer: four bytes a token, or one character if unspaced."""
    spaced = text if text.isascii() else regex.sub(f"[{UNSPACED}]+", "", text)
    return len(text) - len(spaced) - (-len(spaced.encode(errors="replace")) // 4)


def normalize(text: str) -> str:
    """Return the text in lower case, with plain quotes and dashes and no invisible characters."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(PLAIN_MARKS))
    return text.casefold()


def words(text: str) -> list[str]:
    """Split into lower-case words. In a script without spaces, each character is one."""
    if text.isascii():
        return re.findall(r"\w+", text.lower())
    return regex.findall(WORD, unicodedata.normalize("NFKC", text).casefold())


@lru_cache(maxsize=8192)
def word_string(text: str) -> str:
    """Join the `words` with a space around each, so that `in` matches whole words."""
    return f" {' '.join(words(text))} "


def spaced(text: str) -> str:
    """Put spaces around each character of a script that has none."""
    return text if text.isascii() else regex.sub(rf"[{UNSPACED}]\p{{M}}*", r" \g<0> ", text)


@lru_cache(maxsize=8192)
def word_share(word: str) -> float:
    """How much of a word one of `words` is: a character of an unspaced script is less."""
    if regex.match(r"\p{Han}", word):
        return 0.75
    return 0.5 if regex.match(f"[{UNSPACED}]", word) else 1.0


def masked(text: str, answers: Iterable[str]) -> str:
    """Withhold each answer wherever it stands as whole words, in any case and spacing."""
    spellings = {
        unicodedata.normalize(form, answer.strip())
        for answer in answers
        for form in ("NFC", "NFD", "NFKC")
    }
    patterns = [_as_words(s) for s in sorted(spellings, key=lambda s: (-len(s), s)) if s]
    return regex.sub("(?fi)" + "|".join(patterns), WITHHELD, text) if patterns else text


def _as_words(text: str) -> str:
    body = r"\s+".join(map(regex.escape, text.split()))
    body = re.sub("['\u2019]", "['\u2019]", body)
    before = f"(?<!{JOINING})" if regex.match(JOINING, text[0]) else ""
    after = f"(?!{JOINING})" if regex.match(JOINING, text[-1]) else ""
    return before + body + after


def clip(text: str, room: int) -> str:
    """Fit text to a number of characters, keeping both ends and marking the cut."""
    if len(text) <= room:
        return text
    head = room * 2 // 3
    return f"{text[:head]} [{len(text) - room} characters cut] {text[len(text) - room + head :]}"


def clip_start(text: str, room: int) -> str:
    """Keep the end, as of a trace, and mark the cut."""
    cut = len(text) - room
    return f"[{cut} characters cut] {text[cut:]}" if cut > 0 else text


def headline(text: str, room: int) -> str:
    """The first line, cut at a word so that with its ellipsis it fits."""
    line = " ".join(text.strip().partition("\n")[0].split())
    if len(line) <= room:
        return line
    whole_words = line[:room].rpartition(" ")[0]
    kept = whole_words if len(whole_words) >= room // 2 else line[: room - 1]
    return kept.rstrip(" ,;:.") + "\u2026"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def percent(share: float) -> str:
    """Rounded, but 0% always means none and 100% all."""
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


def dollars(cost: float | None) -> str:
    """Format a cost with at least two significant digits."""
    if cost is None:
        return "unknown"
    return f"${cost:,.{1 - math.floor(math.log10(cost)) if 0 < cost < 0.1 else 2}f}"
