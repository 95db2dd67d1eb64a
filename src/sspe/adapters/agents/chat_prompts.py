"""A skill that is a whole chat: a .prompty, a Dotprompt file, or messages in JSON or YAML."""

import re
import uuid
from contextlib import suppress
from functools import lru_cache

import yaml

from sspe.adapters.messages import read_messages
from sspe.core.data import Message
from sspe.core.templates import ROLE_MARK, role_marks

# Roles are marked before placeholders are filled, so that a task's text cannot begin a message.
MARK = uuid.uuid4().hex
ROLE_FIELD = re.compile(r"""role["']?: *["']?(?:system|user)""")


@lru_cache(maxsize=256)
def with_marked_roles(text: str) -> str:
    """The text, with the start of each of its messages marked for `split_messages`."""
    if ROLE_FIELD.search(text):
        with suppress(yaml.YAMLError, ValueError, LookupError, TypeError):
            data = yaml.load(text.expandtabs(), yaml.BaseLoader)
            listed = read_messages(data if isinstance(data, list) else data["messages"])
            return "".join(f"{MARK}{message.role} {message.content}" for message in listed)
    if not role_marks(text):
        return text
    return ROLE_MARK.sub(lambda m: f"{MARK}{(m[1] or m[2]).lower()} ", text)


def split_messages(marked: str) -> tuple[str, list[Message]]:
    """The system prompt, and the other messages."""
    system, *sections = marked.split(MARK)
    messages = []
    for section in sections:
        role, _, content = section.partition(" ")
        if role == "system":
            system = f"{system.strip()}\n\n{content.strip()}"
        elif content.strip():
            is_user = role == "user"
            messages.append(
                Message(role="user" if is_user else "assistant", content=content.strip())
            )
    return system.strip(), messages
