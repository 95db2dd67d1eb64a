"""The commands that work on a run's history: log, diff, blame, rollback, export and report."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sspe.core.errors import InputError
from sspe.front.cli.check import SIDE, check
from sspe.front.cli.frame import from_config, takes
from sspe.front.cli.runs import DryRun, RunFolder, run_folder

if TYPE_CHECKING:
    from sspe.front.cli.terminal import Terminal


@from_config("run")
def log(terminal: "Terminal", run: RunFolder = None) -> None:
    """List a run's entries: what each tried, fixed and broke. A star marks a new skill."""
    from sspe.session.history.log import logged
    from sspe.session.narration import in_full
    from sspe.store.folder import Run

    with Run(run_folder(run), reader=True) as opened:
        entries, catalog = list(opened.journal.entries()), opened.catalog
        terminal.data({"entries": [logged(opened, entry).model_dump() for entry in entries]})
    for entry in entries:
        title, *details = in_full(entry, catalog)
        terminal.say(f"{'*' if entry.changed else ' '} {title}", "green" * entry.changed)
        for sentence in details:
            terminal.say(f"    {sentence}")


@from_config("run")
def diff(
    terminal: "Terminal",
    old: Annotated[str | None, typer.Argument(metavar="[OLD]", help=SIDE)] = None,
    new: Annotated[str | None, typer.Argument(metavar="[NEW]", help="Named likewise.")] = None,
    run: RunFolder = None,
) -> None:
    """Show what a run changed, what one entry changed, or how two skills differ."""
    from contextlib import nullcontext

    from sspe.session.history import log
    from sspe.store.folder import Run
    from sspe.store.versions import entry_number, read_version

    needs_run = any(side is None or entry_number(side) is not None for side in (old, new))
    with Run(run_folder(run), terminal, reader=True) if needs_run else nullcontext() as opened:
        sides: tuple[Any, Any] = (old, new)
        if opened and new is None:
            opened.mention_edits()
            number = entry_number(old or "")
            last = opened.journal.snapshot().entry
            sides = (old or 0, last) if number is None else (max(number - 1, 0), number)
        after, before = (read_version(side, opened) for side in reversed(sides))
        if opened and new is None and number is not None:
            after = log.proposed(opened, number) or after
    text = log.diff(before.skill, after.skill)
    terminal.data({"old": before.name, "new": after.name, "diff": text})
    terminal.diff(text)
    if not text:
        terminal.note(f"No line differs between {before.name} and {after.name}.")


@takes("execution", "budget")
@from_config("run")
def blame(
    terminal: "Terminal",
    options: dict[str, Any],
    run: RunFolder = None,
    test: Annotated[
        bool, typer.Option("--test", help="Run the skill without each line, to see what needs it.")
    ] = False,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="With --test: only N varied tasks.")
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """Show why each line of the skill is there. With --test, find the tasks that need it."""
    from sspe.front.cli.blame_output import show_blame, show_cost
    from sspe.front.cli.show import show_estimate
    from sspe.runtime.blocking import run_blocking
    from sspe.session.evaluate import select
    from sspe.session.history.blame import ablate, blame_of, estimate_test, tasks_to_test
    from sspe.store.folder import Run

    if not (test or dry_run):
        with Run(run_folder(run), terminal, reader=True) as opened:
            opened.mention_edits()
            return show_blame(terminal, blame_of(opened), opened.catalog)
    with select([], run_folder(run), options, terminal, dry=dry_run) as selection:
        selection.session.run.mention_edits()
        tasks = tasks_to_test(selection, limit)
        cost = estimate_test(selection, tasks)
        if dry_run:
            return show_estimate(terminal, cost)
        show_cost(terminal, cost)
        found, opened = run_blocking(ablate(selection, tasks)), selection.session.run
        return show_blame(terminal, blame_of(opened, found), opened.catalog)


@from_config("run")
def rollback(
    terminal: "Terminal",
    entry: Annotated[
        int | None,
        typer.Argument(metavar="[ENTRY]", help="Go back to the skill after this entry."),
    ] = None,
    run: RunFolder = None,
) -> None:
    """Go back to an earlier skill, as a new entry. By default, undo the last change."""
    from sspe.session.history import log
    from sspe.store.folder import Run

    with Run(run_folder(run), terminal) as opened:
        result = log.logged(opened, log.rollback(opened, entry))
    terminal.data(result)
    terminal.say(result.text)
    if result.committed:
        terminal.say(f"Nothing was erased: sspe rollback {result.number - 1} undoes this.")
    else:
        terminal.say("The skill was the same already.")


@from_config("run")
def export(
    terminal: "Terminal",
    destination: Annotated[
        Path | None,
        typer.Argument(metavar="[TO]", help="A folder, or a .md file. Default: your own --skill."),
    ] = None,
    run: RunFolder = None,
    entry: Annotated[int | None, typer.Option(help="An earlier entry's skill.")] = None,
    description: Annotated[
        str | None, typer.Option(help="For a folder: when an agent should use the skill.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Drop your edits made there.")] = False,
) -> None:
    """Merge the skill into the files that the run began from, or write it to a new place."""
    from sspe.core.text import counted
    from sspe.session.approvals import Approvals
    from sspe.store.export import export as write_out
    from sspe.store.folder import Run

    with Run(run_folder(run), terminal, reader=True) as opened:
        result = write_out(opened, destination, number=entry, description=description, force=force)
        waiting = Approvals(opened).numbers()
    terminal.data(result)
    others = f", with {counted(len(result.files) - 1, 'more file')}" if result.files[1:] else ""
    where = (
        f"{result.path}{others}" if result.path in result.files else ", ".join(result.files[:12])
    )
    terminal.say(f"The {'current' if entry is None else 'earlier'} skill is at {where}")
    if waiting:
        terminal.note(
            f"It is without what waits for approval: {', '.join(map(str, waiting))}. "
            "Run sspe approve NUMBER, and export again.",
            "yellow",
        )


@from_config("run")
def report(
    terminal: "Terminal",
    run: RunFolder = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: report.html in the run's folder.")
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="Leave nothing out, however large the page gets.")
    ] = False,
) -> None:
    """Write one HTML page on a run, finished or not. It works offline."""
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must name an .html file, not {out}.")
    terminal.data({"path": str(write_report(terminal, run_folder(run), out, full=full))})


def write_report(
    terminal: "Terminal", folder: Path, out: Path | None = None, *, full: bool = False
) -> Path:
    from sspe.front.report import render
    from sspe.store.folder import Run
    from sspe.store.skill_files import write_file

    target = (out or folder / "report.html").expanduser()
    with Run(folder, reader=True) as opened:
        write_file(target, render(opened, full=full).encode())
    terminal.say(f"The report is at {target.resolve().as_uri()}")
    return target


COMMANDS = (check, log, diff, blame, rollback, export, report)
