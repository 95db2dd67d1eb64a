"""Find where some texts are quoted: whole or in part, cut short, or escaped."""

import html
import re
from collections.abc import Iterable, Iterator

ERASED = "[erased]"
PHRASE = 4  # words
SHORTEST_WORD, SHORTEST_PIECE, LONGEST_CUT_WORD = 3, 4, 80  # characters
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
ONE_SIGN = re.compile(f"[{UNSPACED}]")
ESCAPE = re.compile(
    r"\\+u(d[89ab][0-9a-f]{2})\\+u(d[c-f][0-9a-f]{2})"
    r"|\\+(?:u([0-9a-f]{4})|x([0-9a-f]{2})|(?-i:[nrt])|(?=[\"'/]))"
    r"|&#?\w{2,8};",
    re.IGNORECASE,
)
DIGEST = re.compile(r"(?<![0-9a-z])(?:[0-9a-f]{32}|(?=\d*[a-f])[0-9a-f]{12})(?![0-9a-z])")
Phrase = tuple[str, ...]


class Quotations:
    """What only the texts have: a word, a name, four words in a row, or all of a shorter text.

    `literal` counts wherever it stands, in any case and spacing.
    """

    def __init__(self, texts: Iterable[str] = (), literal: str = "") -> None:
        self.phrases: set[Phrase] = set()
        for text in texts:
            words = _words(text)
            self.phrases.update(_runs(words, min(PHRASE, len(words))) if words[1:] else ())
            self.phrases.update(_names(text))
            for word in words:
                self.phrases.update((piece,) for piece in _pieces(word))
        wanted = map(re.escape, _unescaped(literal)[0].split())
        self._literal = re.compile(r"\s+".join(wanted), re.IGNORECASE) if literal else None

    def allow(self, texts: Iterable[str]) -> None:
        """What these have too is no quotation."""
        for words in map(_words, texts):
            for length in range(1, PHRASE + 1):
                self.phrases.difference_update(_runs(words, length))

    def allow_words(self, words: Iterable[str]) -> None:
        self.phrases.difference_update((word,) for word in words)

    def spans(self, text: str) -> list[tuple[int, int]]:
        plain, places = _unescaped(text)
        found = list(WORD.finditer(plain)) if self.phrases else []
        words = tuple(match[0].casefold() for match in found)
        spans = [
            (found[first].start(), found[first + length - 1].end())
            for length in range(1, PHRASE + 1)
            for first, phrase in enumerate(_runs(words, length))
            if phrase in self.phrases
        ]
        if self._literal and (matches := list(self._literal.finditer(plain))):
            digests = [match.span() for match in DIGEST.finditer(plain)]
            spans += [
                (start, end)
                for start, end in map(re.Match.span, matches)
                if not any(a <= start and end <= b and end - start < b - a for a, b in digests)
            ]
        merged: list[tuple[int, int]] = []
        for start, end in sorted(spans):
            if merged and not WORD.search(plain, merged[-1][1], max(start, merged[-1][1])):
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            else:
                merged.append((start, end))
        return [(places[start], places[end]) for start, end in merged] if places else merged

    def erase(self, text: str) -> str:
        for start, end in reversed(self.spans(text)):
            text = text[:start] + ERASED + text[end:]
        return text


def plain_words(text: str) -> set[str]:
    """Those that look like no name or number."""
    opening = re.findall(r"(?:^|[.!?:]\s)\W*([A-Z][a-z]+)\b(?![ -][A-Z])", text, re.MULTILINE)
    lower = (word for word in WORD.findall(text) if word.isalpha() and word.islower())
    return {word.casefold() for word in (*opening, *lower)}


def _names(text: str) -> Iterator[Phrase]:
    """Runs too short for a phrase, that may yet say who someone is."""
    words = tuple(WORD.findall(_unescaped(text)[0]))
    for pair in _runs(words, 2):
        if all(word[0].isupper() or word[0].isdigit() for word in pair):
            yield tuple(word.casefold() for word in pair)
    yield from (run for run in _runs(words, 3) if all(map(ONE_SIGN.match, run)))


def _words(text: str) -> Phrase:
    return tuple(word.casefold() for word in WORD.findall(_unescaped(text)[0]))


def _runs(words: Phrase, length: int) -> Iterator[Phrase]:
    return zip(*(words[offset:] for offset in range(length)), strict=False)


def _pieces(word: str) -> Iterator[str]:
    """The word, and what a cut may leave of it."""
    if len(word) >= SHORTEST_WORD:
        yield word
    for length in range(SHORTEST_PIECE, min(len(word), LONGEST_CUT_WORD)):
        yield from (word[:length], word[-length:])


def _unescaped(text: str) -> tuple[str, list[int]]:
    """Without the escapes of JSON, Python and HTML, and where each character came from."""
    pieces: list[str] = []
    places: list[int] = []
    done = 0
    for match in ESCAPE.finditer(text):
        meant = _meaning(match)
        pieces += text[done : match.start()], meant
        places += [*range(done, match.start()), *[match.start()] * len(meant)]
        done = match.end()
    if not pieces:
        return text, places
    return "".join(pieces) + text[done:], [*places, *range(done, len(text) + 1)]


def _meaning(match: re.Match[str]) -> str:
    if match[0].startswith("&"):
        return html.unescape(match[0])
    if units := "".join(unit.zfill(4) for unit in match.groups() if unit):
        return bytes.fromhex(units).decode("utf-16-be", "replace")
    return " " if match[0][-1].isalpha() else ""
