"""Find the number that a reply ends on, in prose of any script or in LaTeX."""

import re
import unicodedata
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal

from sspe.adapters.scorers.dress import boxed

# Wide enough that no number overflows, and that long ones differ in their last digit.
EXACT = Context(prec=2000, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])
DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d{1,9}(?!\d))?"
# A number inside a name, such as B52 or H2O, is none. Other scripts put no space before one.
NUMBER = re.compile(
    rf"(?<![A-Za-z\u00c0-\u052f\d_.])(?P<above>-?{DIGITS})(?:/(?P<below>\d+(?:\.\d+)?))?"
)
# What stands just before a number that is only the tail of another, as in 1,5, 3:30 or 2^3.
PIECE = (
    r"\d[,/]|\b\d+:|\w/|\d[eE][-+]?|[\^\u221a] ?[({]?-?"
    r"|\\(?:sqrt|frac|log|ln|sin|cos|tan)[^\s=]* ?|[_}]\{"
)
TAIL_IN_OUTPUT = re.compile(rf"(?:{PIECE})\Z")
TAIL_IN_ANSWER = re.compile(rf"(?:{PIECE}|\d[:' ])\Z")
HEAD = re.compile(
    r"\.\d|[eE][-+]?\d|\^|\}\{|!\}| ?(?:\\(?:pi|sqrt)|[\u03c0\u221a])|/ ?[\\\u03c0\u221a]"
)
SUPERSCRIPT = re.compile("[\u207b\u2070\u00b9\u00b2\u00b3\u2074-\u2079]+")
PLAIN = r"\s*(-?\d[\d,]*(?:\.\d+)?)\s*"
LATEX = [
    (r"\{,\}|(?<=\d)\\,(?=\d{3})", ","),
    (r"\\[!,;: ]|\\left|\\right|\\?[$\u20ac\u00a3\u00a5\u20b9]|\^\{?\\circ\}?", ""),
    (r"\\(?:text|math|mbox)[a-z]*\s*\{([^{}]*)\}", r"\1"),
    (r"\\[dtc]?frac\s*(?:\{([^{}]*)\}|(\d))\s*(?:\{([^{}]*)\}|(\d))", r"\\frac{\1\2}{\3\4}"),
    (r"(?<=\d) ?(?:\\times|\\cdot|[x*\u00d7\u00b7]) ?10\^[{(]?([-+]?\d+)[})]?", r"e\1"),
    (r"(?<![\d.])10\^[{(]?([-+]?\d+)[})]?", r"1e\1"),
    (r"(?<=[A-Za-z])(?:(?<=[^A-Za-z]m)|(?<=[ckdm]m|ft|in)|(?<=/s))\^\{?[23]\}?", ""),  # units
]
FRACTION = re.compile(rf"(-\s*)?(?:(?<![\d.,])(\d+) ?)?\\frac\{{{PLAIN}\}}\{{{PLAIN}\}}")


def last_number(text: str, tail: re.Pattern[str]) -> Decimal | None:
    """A boxed number, else the last. None also if it is only a piece of a longer expression."""
    text = _in_digits(boxed(text) or text)
    if not (found := list(NUMBER.finditer(text))):
        return None
    last = found[-1]
    before = text[max(0, last.start() - 20) : last.start()]
    grouped = re.search(r"\d \Z", before) and re.fullmatch(r"0\d\d(\.\d+)?", last[0])
    if grouped or tail.search(before) or HEAD.match(text, last.end()):
        return None
    value = _quotient(last["above"], last["below"] or "1")
    return value if value.is_finite() else None


def is_close(got: Decimal, wanted: Decimal, tolerance: float) -> bool:
    return EXACT.abs(EXACT.subtract(got, wanted)) <= Decimal(str(tolerance))


def _in_digits(text: str) -> str:
    """The text with its numbers in one spelling."""
    text = SUPERSCRIPT.sub(lambda power: f"^{{{power[0]}}}", text)
    text = re.sub(r"(?<=\d)(?=[\u00bc-\u00be\u2150-\u215e])", " ", text)  # 2 and a half
    text = re.sub("(?<=\\d)\uff0c(?!\\d{3}(?!\\d))", "; ", text)  # a comma of Chinese prose
    text = unicodedata.normalize("NFKC", text)
    text = re.sub(r"(\d)\u2044(\d+)", r"\\frac{\1}{\2}", text)
    text = re.sub("[\u2212\u2013\u8d1f\u8ca0](?=\\d)|\u2212", "-", text)
    text = text.replace("\u066b", ".").replace("\u066c", ",")
    for pattern, spelling in LATEX:
        text = re.sub(pattern, spelling, text)
    return FRACTION.sub(_fraction, text)


def _fraction(match: re.Match[str]) -> str:
    sign, whole, above, below = match.groups()
    value = EXACT.add(Decimal(whole or 0), _quotient(above, below))
    if not value.is_finite():
        return match[0]
    return f" {EXACT.minus(value) if sign else value:.40e}"


def _quotient(above: str, below: str) -> Decimal:
    top, bottom = (Decimal(part.replace(",", "")) for part in (above, below))
    return top if bottom == 1 else EXACT.divide(top, bottom)
