"""A revision as a list of edits: derive them, apply some, and put the owner's lines back."""

from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher

from rapidfuzz import fuzz, process

from sspe.core.entries import Edit
from sspe.core.skill import Skill

REWORDED = 75  # of 100: a new line this like a lost one stands in its place


def edits_between(parent: Skill, candidate: Skill) -> list[Edit]:
    """Each added line is an edit of its own, so that one of several new rules can be blamed."""
    edits = []
    for hunk in _hunks(parent, candidate):
        added = [] if hunk.old else list(_with_leading_blanks(hunk.new))
        edits += [hunk.model_copy(update={"new": lines}) for lines in added] or [hunk]
    return edits


def with_edits(parent: Skill, candidate: Skill, edits: Sequence[Edit]) -> Skill:
    """The candidate with these edits alone, in the order derived. Its new files stay."""
    texts = {name: _lines(parent, name) for name in _shared_changes(parent, candidate)}
    for edit in reversed(edits):
        texts[edit.part][edit.line : edit.line + len(edit.old)] = edit.new
    return candidate.with_parts({name: "\n".join(lines) for name, lines in texts.items()})


def lost_lines(parent: Skill, candidate: Skill, owned: Collection[str]) -> list[str]:
    """A named part may be read alone, so the same line in another part does not make up for it."""
    after = candidate.parts
    alone = [(Skill.of(t), Skill.of(after.get(n, ""))) for n, t in parent.instructions.items()]
    pairs = [(parent, candidate)] if parent.is_single else alone
    return [*dict.fromkeys(x for old, new in pairs for x in old.lines_not_in(new) if x in owned)]


def put_back(parent: Skill, candidate: Skill, lost: Collection[str], *, beside: bool) -> Skill:
    """Each lost line returns to its place: `beside` its rewording, or else instead of it."""
    hunks = []
    for hunk in _hunks(parent, candidate):
        new, back = list(hunk.new), [line for line in hunk.old if line.strip() in lost]
        for line in () if beside else back:
            if match := process.extractOne(line, new, scorer=fuzz.ratio, score_cutoff=REWORDED):
                new.remove(match[0])
        if back:  # with the blank lines, fences and brackets that shape them
            back = [x for x in hunk.old if x in back or not any(map(str.isalnum, x))]
        hunks.append(hunk.model_copy(update={"new": (*back, *new)}))
    return with_edits(parent, candidate, hunks)


def rebased(parent: Skill, candidate: Skill, onto: Skill) -> Skill | None:
    """The candidate's edits, made to a later skill. None if a text that they change is gone."""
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
    return Skill(files=merged.files | others, binaries=merged.binaries)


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
