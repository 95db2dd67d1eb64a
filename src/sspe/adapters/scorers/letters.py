"""Find the option that a reply to a multiple-choice question picks."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from sspe.adapters.scorers.dress import boxed, is_same, typed

MARKUP = re.compile(r"\\(?:text|math)[a-z]*|\\[()\[\]]|[*_`${}]|</?\w{2,}>")
END = r"(?![A-Za-z0-9\u00c0-\u024f]|['-]\w|\.[A-Za-z]\.)"
# "A" and "I" are also words, so before another word they count only if that is one of these.
NO_NOUN = r"(?:because|since|as|and|is|which|with|given|based|due|here|for|but|or|so|not)\b"
LETTER = rf"""[(\["']?(?:([B-HJ-Z]|[AI](?! (?!{NO_NOUN})[a-z])|[a-z](?=[)\]]|\.?\s*\Z)){END})"""
MORE = re.compile(
    rf"""[)\]"']? *(?:[,/&\u3001\u6216\u548c]|,? ?\b(?:or|and)\b) *(?i:option )?[(\[]?"""
    rf"(?!I [a-z])[A-Z]{END}(?![)\]]? (?!{NO_NOUN})[a-z]|[)\]]? is\b)"
)
REJECTED_BEFORE = re.compile(r"(?i:\bnot|n't|\bwrong|\bincorrect|\beliminate|\brule out)[ :]*\Z")
REJECTED_AFTER = re.compile(r"""[)\]"']? (?:is|are|would be) (?:not|wrong|incorrect|false)\b""")
ANSWER = r"answer|respuesta|r\u00e9ponse|antwort|resposta|risposta|\u043e\u0442\u0432\u0435\u0442"
LINK = r"(?: (?:is|would be|should be|must be|es|est|ist|\u00e9|\u00e8))?"
UNSPACED_ANSWER = (
    r"(?:\u7b54\u6848|\u7b54\u3048|\u6b63\u89e3|\uc815\ub2f5|(?<!\u4e0d)\u9009\u62e9?)"
    r"[\u662f\u4e3a\u306f\uc740]?"
)
ALONE = re.compile(r"\W*([A-Za-z])\W*")
# From the surest form down. Of one form, the last counts, as a reply may change its mind.
FORMS = [
    re.compile(
        rf"""(?:(?i:(?:{ANSWER}|(?:correct|right|best) (?:option|choice)){LINK})(?![a-z])"""
        rf"""|{UNSPACED_ANSWER})[\s:="-]{{0,9}}(?i:option |choice |letter )?{LETTER}"""
    ),
    re.compile(rf"(?<![\w'])\(?([A-Z])\)? is (?:the )?(?:correct|right|best|answer){END}"),
    re.compile(rf"\b(?i:option|choice|choose|pick|select|go with){LINK}[\s:]{{1,9}}{LETTER}"),
]
LABELLED = re.compile(r"^[^\w\n]{0,9}([A-Z]|[a-z](?=\)))(?:[).:\]](?:\s|$)| - |[ \t]*$)", re.M)
BRACKETED = re.compile(r"(?<![A-Za-z])[(\[]([A-Za-z])[)\]]")


def letter_of(text: str, options: Sequence[str] = ()) -> str | None:
    """None if it picks no option, or several. A reply may also be just an option's text."""
    bare = MARKUP.sub("", typed(boxed(text) or text)).strip()
    if alone := ALONE.fullmatch(bare):
        letter = alone[1].upper()
        if not options or letter in ascii_uppercase[: len(options)]:
            return letter
    said = re.split(rf"(?i:answer{LINK})[\s:]+", bare)[-1]
    for spelling in (text, said):
        pairs = zip(ascii_uppercase, options, strict=False)
        named = [letter for letter, option in pairs if is_same(spelling, option)]
        if len(named) == 1 and (spelling is text or not ALONE.fullmatch(said)):
            return named[0]
    for form in FORMS:
        if picks := _picks(form, bare):
            return None if MORE.match(bare, picks[-1].end()) else picks[-1][1].upper()
    for form in (LABELLED, BRACKETED):
        if picks := _picks(form, bare):
            several = len({pick[1].upper() for pick in picks}) > 1
            if several and form is LABELLED and picks[0].start() == 0:
                # A list of options has no line between them. A pick with its reasons has.
                between = bare[picks[0].end(1) : picks[1].start()].strip()
                several = "\n" not in between
            return None if several or MORE.match(bare, picks[0].end(1)) else picks[0][1].upper()
    return None


def _picks(form: re.Pattern[str], text: str) -> list[re.Match[str]]:
    return [
        match
        for match in form.finditer(text)
        if not REJECTED_BEFORE.search(text, max(0, match.start() - 12), match.start())
        and not REJECTED_AFTER.match(text, match.end(1))
    ]
