"""Measure and cut text."""


def count_tokens(text: str) -> int:
    """An estimate that needs no tokenizer: four bytes a token."""
    return -(-len(text.encode()) // 4)


def clip(text: str, room: int) -> str:
    """Fit text to a number of characters, keeping both ends and marking the cut."""
    if len(text) <= room:
        return text
    head = room * 2 // 3
    return f"{text[:head]} [{len(text) - room} characters cut] {text[len(text) - room + head :]}"
