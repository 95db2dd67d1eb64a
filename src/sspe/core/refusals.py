"""What the host refuses before any audit (rule 7)."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from sspe.core import templates
from sspe.core.skill import DESCRIPTION, MAIN, MAIN_PART, MAX_DESCRIPTION, Skill
from sspe.core.text import CUT_MARK, count_tokens

KEEP = re.compile(r"<!--\s*sspe:keep\s*-->.*?<!--\s*/sspe:keep\s*-->", re.DOTALL)


def oversize(parent: Skill, candidate: Skill, cap: int) -> list[str]:
    """List what is over the cap: a single skill's body, or any other text that grew."""
    before, faults = parent.parts | parent.other_files, []
    for name, text in (candidate.parts | candidate.other_files).items():
        old, place = before.get(name, ""), candidate.places.get(name)
        is_main = candidate.is_single and name == MAIN_PART
        if place and place.kind == DESCRIPTION:
            if text != old and len(text) > MAX_DESCRIPTION:
                faults.append(
                    f"{name} is {len(text)} characters long, over the limit of {MAX_DESCRIPTION}."
                )
        elif is_main or text != old:
            size = count_tokens(text)
            if size > cap and (is_main or size > count_tokens(old)):
                label = MAIN if is_main else name
                faults.append(f"{label} is about {size} tokens long, over the cap of {cap}.")
    return faults


def losses(parent: Skill, candidate: Skill, owned: Skill | None = None) -> Iterator[str]:
    """Yield the text, placeholders and links that the candidate dropped or damaged.

    Only placeholders of the owner's text `owned` count. Without it, all of the parent's do.
    """
    for path, text in parent.files.items():
        revised = candidate.files.get(path, "")
        for block in KEEP.findall(text):
            if block not in revised:
                yield f"This protected text must stay exactly as it is:\n{block}"
    for name in candidate.changed_parts(parent):
        if name in parent.parts:
            yield from _lost_from_part(name, parent, candidate)
    yield from dict.fromkeys(_template_faults(parent, candidate, owned or parent))
    yield from cuts(parent, candidate)


def cuts(parent: Skill, candidate: Skill) -> Iterator[str]:
    """Yield a refusal for each mark of a cut that the writer copied from its prompt."""
    before = parent.parts | parent.other_files
    for name, text in (candidate.parts | candidate.other_files).items():
        for mark in dict.fromkeys(CUT_MARK.findall(text)):
            if mark not in before.get(name, ""):
                yield (
                    f"{name} holds the mark {mark}, which stands for text that you were not "
                    "shown. Leave that text as it is, and do not copy the mark."
                )


def _lost_from_part(name: str, parent: Skill, candidate: Skill) -> Iterator[str]:
    before, after = parent.parts[name], candidate.parts.get(name, "")
    own, kind = parent.places[name]
    if kind != "reference" and before.strip() and not after.strip():
        yield f"The part {name} is empty."
    folder = "" if parent.is_single else own.partition("/")[0] + "/"
    paths = [p for p in (*parent.files, *parent.binaries) if p.startswith(folder) and p != own]
    links = [path.removeprefix(folder) for path in paths if path != folder + MAIN]
    links += [f"{up}/" for link in links for up in PurePosixPath(link).parents if up.name]
    old, new = before.casefold(), after.casefold()
    gone = [link for link in dict.fromkeys(links) if link.casefold() in old]
    gone = [link for link in gone if link.casefold() not in new]
    for link in gone:
        if not any(other != link and other.startswith(link) for other in gone):
            yield f"The link to {link} is gone. It stood in: {_line_with(link, before)}"


def _template_faults(parent: Skill, candidate: Skill, owned: Skill) -> Iterator[str]:
    versions = (owned, parent, candidate)
    for name in candidate.changed_parts(parent):
        theirs, before, after = (skill.instructions.get(name, "") for skill in versions)
        for placeholder in templates.lost(theirs, before, after):
            yield f"{placeholder} is gone. It stood in: {_line_with(placeholder, before)}"
        yield from templates.breaks(theirs, before, after)
    if candidate.is_single and len(candidate.instructions) > 1:  # it is filled in as one text
        yield from templates.breaks(*(skill.render() for skill in versions))


def _line_with(piece: str, text: str) -> str:
    return next((line for line in text.splitlines() if piece.casefold() in line.casefold()), piece)
