"""A revision as a list of edits: derive them, apply some, and put the owner's lines back."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher

from rapidfuzz import fuzz, utils

from sspe.core.entries import Edit
from sspe.core.skill import Skill

MIN_SIMILARITY = 60  # of 100: a new line this like a lost one stands in its place
Swaps = frozenset[tuple[str, str]]  # old lines and new ones that the writer gave as one edit


def edits_between(parent: Skill, candidate: Skill) -> list[Edit]:
    """List the edits. Each added line is one, so that one of several new rules can be blamed."""
    edits = []
    for hunk in _hunks(parent, candidate):
        added = [] if hunk.old else list(_with_leading_blanks(hunk.new))
        edits += [hunk.model_copy(update={"new": lines}) for lines in added] or [hunk]
    return edits


def with_edits(parent: Skill, candidate: Skill, edits: Sequence[Edit]) -> Skill:
    """Return the candidate with these edits alone, in the order derived. Its new files stay."""
    texts = {name: _lines(parent, name) for name in _shared_changes(parent, candidate)}
    for edit in reversed(edits):
        texts[edit.part][edit.line : edit.line + len(edit.old)] = edit.new
    return candidate.with_parts({name: "\n".join(lines) for name, lines in texts.items()})


def lost_lines(
    parent: Skill, candidate: Skill, owned: Collection[str], swaps: Swaps = frozenset()
) -> list[Edit]:
    """List the owner's lines that are gone, as edits whose `new` is the rewording, if any.

    A line that only moved within its part is not gone. Repeats and indentation count.
    """
    lost, spare = [], Counter[tuple[str, str]]()
    hunks = [hunk for hunk in _hunks(parent, candidate) if hunk.part in parent.instructions]
    for hunk in hunks:
        spare.update((hunk.part, line.rstrip()) for line in hunk.new)
    for hunk in hunks:
        kept = {line.rstrip() for line in _lines(parent, hunk.part)}
        fresh = [line for line in hunk.new if line.strip() and line.rstrip() not in kept]
        gone = {}
        for number, line in enumerate(hunk.old, hunk.line):
            spare[hunk.part, line.rstrip()] -= 1
            if line.strip() in owned and spare[hunk.part, line.rstrip()] < 0:
                gone[number] = line
        reworded = _rewordings(gone, fresh, swaps)
        lost += [
            Edit(part=hunk.part, line=number, old=(line,), new=reworded.get(number, ()))
            for number, line in gone.items()
        ]
    return lost


def put_back(parent: Skill, candidate: Skill, lost: Sequence[Edit]) -> Skill:
    """Restore each lost line to its place, and remove its rewording."""
    hunks, back = [], {(edit.part, edit.line): edit for edit in lost}
    for hunk in _hunks(parent, candidate):
        old = dict(enumerate(hunk.old, hunk.line))
        own = [back[hunk.part, number] for number in old if (hunk.part, number) in back]
        new = list(hunk.new)
        for line in (line for edit in own for line in edit.new):
            new.remove(line)
        # Blank lines come back with the lines that they set apart.
        returning = [x for n, x in old.items() if own and ((hunk.part, n) in back or not x.strip())]
        hunks.append(hunk.model_copy(update={"new": (*returning, *new)}))
    return with_edits(parent, candidate, hunks)


def _rewordings(gone: dict[int, str], fresh: list[str], swaps: Swaps) -> dict[int, tuple[str]]:
    """Pair lost lines with new ones, the most alike first, and each line once."""
    scores = [
        (fuzz.token_set_ratio(old, new, processor=utils.default_process), number, place)
        for number, old in gone.items()
        for place, new in enumerate(fresh)
    ]
    pairs: dict[int, int] = {}
    for score, number, place in sorted(scores, key=lambda item: -item[0]):
        replaces = score >= MIN_SIMILARITY or (gone[number].strip(), fresh[place].strip()) in swaps
        if replaces and number not in pairs and place not in pairs.values():
            pairs[number] = place
    return {number: (fresh[place],) for number, place in pairs.items()}


def rebased(parent: Skill, candidate: Skill, onto: Skill) -> Skill | None:
    """Apply the candidate's edits to a later skill. None if a text that they change is gone."""
    texts = {name: _lines(onto, name) for name in onto.parts}
    for hunk in reversed(_hunks(parent, candidate)):
        before, lines = _lines(parent, hunk.part), texts.get(hunk.part)
        if lines is None:
            return None
        blocks = SequenceMatcher(None, before, _lines(onto, hunk.part), False).get_matching_blocks()
        end = hunk.line + len(hunk.old)
        if hunk.old:
            places = [b + hunk.line - a for a, b, n in blocks if a <= hunk.line and end <= a + n]
        else:  # before the next line that is still there
            places = [b + max(0, end - a) for a, b, n in blocks if end < a + n or not n]
        if not places:
            return None
        lines[places[0] : places[0] + len(hunk.old)] = hunk.new
    in_parts = {place.path for place in parent.places.values()}
    others = {
        p: t for p, t in candidate.files.items() if p not in in_parts and t != parent.files.get(p)
    }
    merged = onto.with_parts({name: "\n".join(lines) for name, lines in texts.items()})
    return merged.with_files(others)


def _hunks(parent: Skill, candidate: Skill) -> list[Edit]:
    hunks = []
    for name in _shared_changes(parent, candidate):
        old, new = _lines(parent, name), _lines(candidate, name)
        hunks += [
            Edit(part=name, line=start, old=tuple(old[start:end]), new=tuple(new[first:last]))
            for tag, start, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes()
            if tag != "equal"
        ]
    return hunks


def _shared_changes(parent: Skill, candidate: Skill) -> list[str]:
    both = parent.parts.keys() & candidate.parts.keys()
    return [name for name in parent.changed_parts(candidate) if name in both]


def _lines(skill: Skill, part: str) -> list[str]:
    text = skill.parts[part].strip("\n")
    return text.split("\n") if text else []


def _with_leading_blanks(lines: Sequence[str]) -> Iterator[tuple[str, ...]]:
    start = 0
    for end, line in enumerate(lines, 1):
        if line.strip() or end == len(lines):
            yield tuple(lines[start:end])
            start = end
