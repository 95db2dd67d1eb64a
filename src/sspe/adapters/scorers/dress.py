"""Take off what a model puts around an answer: Markdown, LaTeX, quotes and typography."""

import re
import unicodedata

TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2018\u2019\u02bc", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb\u300c\u300d\u300e\u300f", '"')
    | dict.fromkeys("\u2010\u2011\u2013\u2212", "-")
    | dict.fromkeys("\u00a0\u2009\u202f\u3000", " ")
    | dict.fromkeys("\u3002\u0964", ".")
    | dict.fromkeys("\u200b\ufeff", "")
    | {chr(wide): chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)}
)
WRAPPED = re.compile(
    r"""```[\w+-]*\n(?P<fenced>(?:(?!```).)*)```|(?P<quote>["'`])(?P<quoted>.*)(?P=quote)"""
    r"|(?P<stars>\*{1,3})(?P<strong>[^*]+)(?P=stars)|(?P<sign>\$\$?)(?P<math>[^$]+)(?P=sign)"
    r"|\\[(\[](?P<display>.+)\\[)\]]"
    r"|\\(?:boxed|text|textbf|mathrm|mathbf)\{(?P<boxed>(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})+)\}",
    re.DOTALL,
)
INSIDES = ("fenced", "quoted", "strong", "math", "display", "boxed")
UNDERLINED = re.compile(r"(_{1,2})([^_]+)\1")
MOST_LAYERS = 8


def typed(text: str) -> str:
    """As on a plain keyboard."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(TYPOGRAPHY)


def plain(text: str) -> str:
    """Without case, outer spaces, quotes and emphasis, and a final full stop."""
    text = typed(text).strip().removesuffix(".").strip()
    for _ in range(MOST_LAYERS):
        if not (match := WRAPPED.fullmatch(text)):
            break
        text = "".join(match[inside] or "" for inside in INSIDES).strip().removesuffix(".")
    return text.casefold()


def is_same(output: str, answer: str) -> bool:
    """Underscores may be emphasis in a reply, but in an answer they are meant, as in __init__."""
    got, wanted = plain(output), plain(answer)
    underlined = UNDERLINED.fullmatch(got)
    return got == wanted or bool(underlined and plain(underlined[2]) == wanted)


def boxed(text: str) -> str:
    """What the last \\boxed{...} holds, if there is one."""
    _, found, rest = text.rpartition("\\boxed{")
    depth = 1
    for brace in re.finditer(r"[{}]", rest if found else ""):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return rest[: brace.start()]
    return ""
