"""Phrases that the terminal and the report share."""

import re
from typing import Any

from sspe.core.text import counted, dollars

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# What happens without a line of the skill. The tasks follow.
LINE_USES = {
    "needed": "These tasks do worse:",
    "covered": "Other lines cover for it. Without those too, these do worse:",
    "unsure": "Unclear: a loss was seen, which could be chance.",
    "unneeded": "No tested task needs it.",
    "placeholder": "A placeholder is lost.",
    "untested": "",
}
NOT_NEEDED = (
    "The lines that no task needs were tested as one set. They may still serve other tasks, such "
    "as those that the skill quotes, or state rules that no task checks."
)


def printable(text: str) -> str:
    """Tasks and replies are data: their escapes are shown, not obeyed."""
    return CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def caveat(change: Any) -> str:
    """Say why a change in a score is not to be relied on, if it is not."""
    if not change.could_be_chance or change.after == change.before:
        return ""
    return "could be chance" if change.low <= 0 <= change.high else "on too few tasks"


def spend_line(spent: Any) -> str:
    work = f"{counted(spent.rollouts, 'execution')}, {counted(spent.model_calls, 'model call')}"
    tokens = f"{spent.tokens:,} tokens, " if spent.tokens else ""  # functions report none
    return f"{work}, {tokens}{'cost ' * (spent.cost is None)}{dollars(spent.cost)}"
