"""Take a model's reasoning out of its reply, where the server has left it in."""

import re

NAMES = r"(?:\w+:)?(?:think|thinking|thought|thoughts|reasoning)"
OPEN = rf"(?:<{NAMES}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|channel\|>analysis)"
CLOSE = rf"(?:</{NAMES}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>)"
FLAGS = re.DOTALL | re.IGNORECASE
CLOSING = re.compile(CLOSE, FLAGS)
LEADING = re.compile(rf"\s*(?:<({NAMES})>.*?</\1>|(?!<{NAMES}>){OPEN}.*?{CLOSE})", FLAGS)
UNFINISHED = re.compile(rf"\s*{OPEN}", FLAGS)
# Read from left to right, so that a tag which the reply only speaks of is passed over.
LATER = re.compile(
    "|".join(
        (
            r"(?P<block>(?<=\n)<think>.*?</think>)",
            r"<(?P<tag>[\w:-]+)(?:\s[^<>]*)?>(?:(?!<(?P=tag)[\s>]).)*?</(?P=tag)>",  # an element
            rf"```(?:(?!{CLOSE}\s*```\w).)*?```",
            r"`[^`\n]*`",
            r'(?<!\w)"(?:[^"\\\n]|\\.)*"(?!\w)',
            rf"(?<=\w ){CLOSE}(?=[.,;]| tags?\b|\Z)",  # in the midst of a sentence
            rf"(?P<end>{CLOSE})",  # the chat template wrote the opening tag
        )
    ),
    FLAGS,
)


def without_reasoning(text: str) -> str | None:
    """The answer alone, or None if the reasoning never ends."""
    while match := LEADING.match(text):
        text = text[match.end() :]
    if UNFINISHED.match(text):
        return None
    if not CLOSING.search(text):
        return text
    kept, place = "", 0
    for match in LATER.finditer(text):
        if match["end"]:
            return without_reasoning(text[match.end() :])
        if match["block"]:
            kept, place = kept + text[place : match.start()], match.end()
    return kept + text[place:]
