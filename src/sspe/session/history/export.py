"""`sspe export`: write a run's skill out, and never over work that the run does not hold."""

import base64
from contextlib import ExitStack, suppress
from pathlib import Path

from sspe.core.data import Record
from sspe.core.errors import InputError
from sspe.core.events import Notice
from sspe.core.skill import MAIN, Skill
from sspe.session.history.front_matter import check_name, valid_front_matter
from sspe.session.history.versions import find_entry
from sspe.store.folder import Run, RunBusy
from sspe.store.skill_files import main_file, read_skill, write_file, write_skill

TEXT_SUFFIXES = (".md", ".txt")
NAMED_GROUPS = 8


class Exported(Record):
    path: str  # of the main file
    entry: int
    files: list[str]


def export(
    run: Run,
    destination: Path | None = None,
    *,
    number: int | None = None,
    description: str | None = None,
    force: bool = False,
) -> Exported:
    """Into the user's own file, another text file, or else an Agent Skills folder."""
    source = run.setup.skill_source
    own = main_file(run.recalled(source)) if source else None
    main = _main_of(destination.expanduser().resolve()) if destination else own
    if main is None:
        raise InputError(
            "This run began without --skill, so there is no file of yours to update. Name a "
            f"folder: sspe export my-skill --run {run.folder}"
        )
    if not (destination or main.exists()):
        raise InputError(
            f"This run's own skill should be at {main}, and is not. If either has moved, say "
            f"where it is: sspe evolve --run {run.folder} --skill PATH. Or name a destination."
        )
    if main == run.folder.resolve() / MAIN:
        raise InputError(f"{main} is the run's own copy. Export to another folder.")
    as_folder = main != own and main.name == MAIN
    if description is not None and not (as_folder and description.strip()):
        raise InputError("--description needs some text, and a new skill folder to export to.")
    with ExitStack() as stack:
        # Locking takes in a hand edit. A copy may still be taken from a run that is busy.
        with suppress(*(() if main == own else (RunBusy,))):
            stack.enter_context(run.locked())
        entry = find_entry(run, run.journal.snapshot().entry if number is None else number)
        known = [run.journal.skill(key) for key in {e.skill for e in run.journal.entries()}]
        skill = run.journal.skill(entry.skill)
        names = [*skill.files, *skill.binaries]
        if not force:
            if main == own and main.exists():
                _refuse_to_undo_a_revert(run, main, skill, known)
            _refuse_to_lose_edits(run, main, names, known, own=main == own, body_only=as_folder)
        text = (
            _with_front_matter(run, skill, main, known, description)
            if as_folder
            else skill.files[MAIN]
        )
        _write(skill, text, main, known)
        if main == own:
            _note_export(run, main, names)
    written = [str(_place(name, main)) for name in names]
    return Exported(path=str(main), entry=entry.number, files=written)


def _main_of(path: Path) -> Path:
    is_file = path.is_file() or (path.suffix in TEXT_SUFFIXES and not path.is_dir())
    return path if is_file else path / MAIN


def _place(name: str, main: Path) -> Path:
    return main if name == MAIN else main.parent / name


def _is_known(name: str, main: Path, known: list[Skill], *, body_only: bool = False) -> bool:
    """Whether the file on disk is one of the run's versions of it."""
    if name == MAIN:
        found = read_skill(main)
        return any(found.body == s.body if body_only else found.text == s.text for s in known)
    content = _place(name, main).read_bytes()
    return any(
        content == s.files[name].encode()
        if name in s.files
        else name in s.binaries and content == base64.b64decode(s.binaries[name])
        for s in known
    )


def _refuse_to_lose_edits(
    run: Run, main: Path, names: list[str], known: list[Skill], *, own: bool, body_only: bool
) -> None:
    edited = [
        str(_place(name, main))
        for name in names
        if _place(name, main).exists() and not _is_known(name, main, known, body_only=body_only)
    ]
    if edited:
        what = "was edited since the run read it" if own else "holds text that is not the run's"
        raise _refusal(f"{', '.join(edited)} {what}", run, main)


def _refuse_to_undo_a_revert(run: Run, main: Path, skill: Skill, known: list[Skill]) -> None:
    """Deleting the line that was just learnt is an edit too, though the run holds the result."""
    earlier = {version.digest for version in known} - {run.setup.source_digest, skill.digest}
    if read_skill(main).digest in earlier:
        raise _refusal(f"{main} was put back to an earlier version", run, main)


def _refusal(cause: str, run: Run, main: Path) -> InputError:
    return InputError(
        f"{cause}, so nothing was written. Export to a new folder and merge; or let your version "
        f"join the run: sspe evolve --run {run.folder} --skill {main} --adopt; or overwrite it "
        "with --force."
    )


def _with_front_matter(
    run: Run, skill: Skill, main: Path, known: list[Skill], description: str | None
) -> str:
    name = main.parent.name
    check_name(name)
    groups = [group for group in run.catalog.pool_of_group if group][:NAMED_GROUPS]
    fallback = f"Instructions for {name.replace('-', ' ')} tasks."
    fallback += f" Use for: {', '.join(group[:80] for group in groups)}." if groups else ""
    ours = set()
    for front_matter in {version.front_matter for version in known}:
        with suppress(InputError):
            ours.add(valid_front_matter(front_matter, name, None, fallback, lambda _: None))
    # Front matter that the user has given an earlier export stays.
    there = read_skill(main).front_matter if main.exists() else ""
    base = there if there and there not in ours else skill.front_matter
    head = valid_front_matter(base, name, description, fallback, lambda t: run.emit(Notice(t)))
    return head + skill.body


def _write(skill: Skill, text: str, main: Path, known: list[Skill]) -> None:
    others = {name: content for name, content in skill.files.items() if name != MAIN}
    write_skill(Skill(files=others, binaries=skill.binaries), main.parent)
    if main.exists() and b"\r\n" in main.read_bytes():
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")  # or every line would differ
    write_file(main.resolve(), text.encode())
    earlier = {name for version in known for name in (*version.files, *version.binaries)}
    for name in earlier - {*skill.files, *skill.binaries}:
        if _place(name, main).is_file() and _is_known(name, main, known):
            _place(name, main).unlink()


def _note_export(run: Run, main: Path, names: list[str]) -> None:
    """So that `evolve --skill` does not take the exported file for a hand edit."""
    now = read_skill(main)
    if {*now.files, *now.binaries} <= set(names):
        run.record_setup(run.setup.model_copy(update={"source_digest": now.digest}))
