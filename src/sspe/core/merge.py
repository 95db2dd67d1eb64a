"""Three-way merge, by the rule that git uses: changes that overlap or touch are a conflict."""

from collections.abc import Callable, Iterator, Sequence
from io import StringIO

Pieces = Sequence[str]


class MergeConflict(Exception):
    """Both sides changed one place."""

    def __init__(self, line: int, yours: Pieces, new: Pieces) -> None:
        shown = ["<<<<<<< yours", *yours, "=======", *new, ">>>>>>> sspe's"]
        super().__init__("\n".join(piece.rstrip() for piece in shown))
        self.line = line


def merge_text(base: str, yours: str, new: str) -> str:
    """Make the changes from `base` to `new` in `yours`. Raises MergeConflict.

    Its other lines keep their bytes, and its byte-order mark and outer blank lines stay.
    """
    old, changed = _split(base)[1], _split(new)[1]
    head, lines, tail = _split(yours)
    ending = line_ending(yours)
    unended = bool(lines) and not lines[-1].endswith(("\n", "\r"))
    if unended:
        lines[-1] += ending
    changed = [line.rstrip("\r\n") + ending for line in changed]
    removed = set(map(str.strip, old)) - set(map(str.strip, lines)) - {""}
    merged: list[str] = []
    number = head.count("\n") + 1
    for own, wanted, contested in merge_pieces(old, lines, changed, key=str.rstrip):
        # A line that one side removed and the other moved would come back unnoticed.
        if contested is not None or removed.intersection(map(str.strip, wanted)):
            raise MergeConflict(number, own, wanted)
        merged += wanted
        number += len(own)
    text = "".join(merged)
    return head + (text.rstrip("\r\n") if unended else text) + tail


def merge_pieces(
    base: Pieces, yours: Pieces, new: Pieces, key: Callable[[str], str] = str
) -> Iterator[tuple[Pieces, Pieces, Pieces | None]]:
    """Yield each stretch of `yours`, what it becomes, and its base if both sides changed it."""
    old, own, changed = (list(map(key, pieces)) for pieces in (base, yours, new))
    in_own, in_changed = _positions(old, own), _positions(old, changed)
    b = y = n = 0
    for anchor in sorted(in_own.keys() & in_changed.keys()):
        y_end, n_end = in_own[anchor], in_changed[anchor]
        if changed[n:n_end] in (old[b:anchor], own[y:y_end]):
            yield yours[y:y_end], yours[y:y_end], None
        else:
            is_edited = own[y:y_end] != old[b:anchor]
            yield yours[y:y_end], new[n:n_end], base[b:anchor] if is_edited else None
        yield yours[y_end : y_end + 1], yours[y_end : y_end + 1], None
        b, y, n = anchor + 1, y_end + 1, n_end + 1


def line_ending(text: str) -> str:
    """The one that most lines have."""
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"


def _positions(old: Pieces, new: Pieces) -> dict[int, int]:
    """Where each unchanged piece of `old` stands in `new`. Their ends count as one such piece."""
    from rapidfuzz.distance import Indel  # slow to load, and most commands merge nothing

    blocks = Indel.opcodes(old, new).as_matching_blocks()
    return {a + i: b + i for a, b, size in blocks for i in range(size or 1)}


def _split(text: str) -> tuple[str, list[str], str]:
    """What comes before the first line that is not blank, the lines, and what follows the last."""
    bom = "\ufeff" if text.startswith("\ufeff") else ""
    lines = StringIO(text.removeprefix(bom), newline="").readlines()
    filled = [number for number, line in enumerate(lines) if line.strip()]
    start, end = (filled[0], filled[-1] + 1) if filled else (0, 0)
    return bom + "".join(lines[:start]), lines[start:end], "".join(lines[end:])
