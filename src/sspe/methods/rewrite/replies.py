"""Read a writer's reply: edits, whole texts, new files and a forecast; or no update."""

import re
from collections.abc import Collection
from itertools import product
from pathlib import PurePosixPath

from sspe.core.skill import DESCRIPTION, MAIN_PART, Skill, body_of, front_matter_of
from sspe.core.text import clip, headline
from sspe.methods.candidate import Draft
from sspe.runtime.calls import Unusable

FORECAST_LENGTH, SUMMARY_LENGTH = 1500, 120
PART = r"""(?:\s+part\s*=\s*["']?(?P<part>[^"'<>]*)["']?)?\s*>"""
OPENING = re.compile(rf'<(?P<tag>skill|edit){PART}|<file path="(?P<path>[^"]*)">')
FIRST_ON_ITS_LINE = re.compile(rf"^[ \t]*(?:{OPENING.pattern})", re.MULTILINE)
# A block may speak of its own closing tag. The real one has another block, or nothing, after it.
FOLLOWED = r"\s*(?:```\w*\s*)*(?=<skill[ >]|<edit[ >]|<file |<forecast>|\Z)"
EDIT = re.compile(r"\s*(?:<old>\n?(.*?)\n?</old>|<old\s*/>)?\s*<new>\n?(.*?)\n?</new>\s*", re.S)


def read_draft(
    text: str, base: Skill, *, edit_scripts: bool = False, cut: Collection[str] = ()
) -> Draft:
    """Apply a reply to `base`. A part in `cut` was shown clipped, so it takes only edits."""
    # A tag at the start of a line outranks one that a preamble only mentions.
    opening = FIRST_ON_ITS_LINE.search(text) or OPENING.search(text)
    declined = re.search(r"<no-update\s*/?>([^<]*)", text)
    if declined and not (opening and f"</{opening['tag'] or 'file'}>" in text):
        return Draft(None, f"the writer chose no update: {_summary(declined[1])}".rstrip(": "))
    if opening is None:
        raise Unusable("It has no <edit> block, and no <skill> ... </skill> block.")
    skill, swaps = base, set[tuple[str, str]]()
    while opening:
        content, text = _split_at_close(text[opening.end() :], opening["tag"] or "file")
        name = opening["path"] or _part_named(opening["part"], skill)
        if opening["tag"] == "edit":
            content = _edited(skill.parts.get(name) or skill.files.get(name, ""), content, name)
        elif name in cut:
            raise Unusable(f"{name} was shown with a cut, so change it with <edit> blocks only.")
        before, skill = skill, _with_text(skill, name, content, edit_scripts)
        if opening["tag"] == "edit" and len(gone := before.lines_not_in(skill)) == 1:
            swaps.update(product(gone, skill.lines_not_in(before)))
        opening = OPENING.search(text.partition("<forecast>")[0])
    forecast = re.sub(r"</?forecast>|```\w*", "", text).strip()
    summary = _summary(forecast) or "a revised skill"
    return Draft(skill, summary, clip(forecast, FORECAST_LENGTH), swaps=frozenset(swaps))


def _split_at_close(text: str, tag: str) -> tuple[str, str]:
    closing = re.search(f"</{tag}>{FOLLOWED}", text)
    end = closing.start() if closing else text.rfind(f"</{tag}>")
    if (
        tag != "skill"
        and (first := text.find(f"</{tag}>")) >= 0
        and OPENING.search(text, first, end)
    ):
        end = first  # prose between two blocks
    # Small models forget the tag. A whole forecast also shows that the skill has ended.
    forecast = re.search(r"^<forecast>.*</forecast>\s*\Z", text, re.MULTILINE | re.DOTALL)
    if end < 0 and tag == "skill" and forecast:
        end = min(found for found in (text.find("<file path="), forecast.start()) if found >= 0)
    if end < 0:
        raise Unusable(f"The <{tag}> block is never closed.")
    return text[:end], text[end:].removeprefix(f"</{tag}>")


def _part_named(name: str | None, skill: Skill) -> str:
    bodies = [part for part, place in skill.places.items() if place.kind == "body"]
    if not name and len(bodies) == 1:
        return bodies[0]
    name = (name or "").strip()
    name = MAIN_PART if name == "SKILL.md" and skill.is_single else name
    if name not in skill.parts and not (name.startswith("scripts/") and name in skill.files):
        cause = f"There is no part {name!r}." if name else "Say which part it is for."
        raise Unusable(f'{cause} Give part="NAME", with one of: {", ".join(skill.parts)}.')
    return name


def _edited(text: str, edit: str, name: str) -> str:
    if not (match := EDIT.fullmatch(edit)):
        raise Unusable("An <edit> holds <old>...</old> and then <new>...</new>, and nothing else.")
    old, new = match[1] or "", match[2]
    if not old.strip():
        return f"{text.rstrip()}\n{new}\n"
    places = list(re.finditer(re.escape(old), text))
    if not places:  # models rewrap and indent what they quote
        places = list(re.finditer(r"\s+".join(map(re.escape, old.split())), text))
        new = new.strip()
    if len(places) != 1:
        fault = f"stands {len(places)} times" if places else "is not"
        raise Unusable(
            f"No edit was made, as this text {fault} in {name}: {clip(old, 300)!r}. Quote a "
            "passage that stands there exactly once, and give all the edits again."
        )
    start, end = places[0].span()
    whole_lines = not new and text[start - 1 : start] in "\n" and text[end : end + 1] == "\n"
    return text[:start] + new + text[end + whole_lines :]


def _with_text(skill: Skill, name: str, text: str, edit_scripts: bool) -> Skill:
    if name not in skill.parts:
        files = skill.files | {_writable(name, skill, edit_scripts): text.removeprefix("\n")}
        return Skill(files=files, binaries=skill.binaries)
    path, kind = skill.places[name]
    text = re.sub(r"\A\s*\n|\A (?=\S)", "", text).rstrip()  # the first line may be indented
    if kind == "body" and front_matter_of(skill.files[path]):  # that is the host's
        text = body_of(f"{text}\n")
    if not re.search(r"\w", text):
        raise Unusable(f"The {'skill' if name == MAIN_PART else f'part {name}'} is empty.")
    return skill.with_parts({name: " ".join(text.split()) if kind == DESCRIPTION else text})


def _writable(path: str, base: Skill, edit_scripts: bool) -> str:
    folders = ("references", "scripts") if edit_scripts else ("references",)
    if not base.is_single:
        raise Unusable("This skill takes no new files. Change its parts.")
    plain = re.fullmatch(r"\w+(/\w[\w.-]{0,80}){1,4}", path, re.ASCII)
    others = [*base.binaries, *(name for name in base.files if name != path)]
    clash = any(
        PurePosixPath(a).is_relative_to(b) for o in others for a, b in ((o, path), (path, o))
    )
    if not plain or path.split("/")[0] not in folders or clash:
        raise Unusable(
            f"You may not write {path!r}: only text files under {' and '.join(folders)}/."
        )
    return path


def _summary(text: str) -> str:
    first = next(iter(text.strip().splitlines()), "")
    change = re.sub(r"^\W*change:\s*", "", first, flags=re.IGNORECASE)
    return headline(change, SUMMARY_LENGTH).rstrip(". ")
