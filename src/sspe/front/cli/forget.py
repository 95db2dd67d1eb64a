"""The command that erases tasks from a run."""

from typing import TYPE_CHECKING, Annotated

import typer

from sspe.front.cli.frame import from_config
from sspe.front.cli.runs import RunFolder, run_folder

if TYPE_CHECKING:
    from sspe.front.cli.terminal import Terminal


@from_config("run")
def forget(
    terminal: "Terminal",
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Task ids.")] = None,
    run: RunFolder = None,
    matching: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Erase this text, and every task that holds it."),
    ] = None,
) -> None:
    """Erase tasks from a run for good, with all that quotes them."""
    from sspe.core.text import counted
    from sspe.session.forget import forget as erase
    from sspe.store.folder import Run

    with Run(run_folder(run), terminal) as opened:
        result = erase(opened, ids or [], matching)
    terminal.data(result)
    terminal.say(
        f"Erased {counted(len(result.erased), 'task')}, from "
        f"{counted(result.records, 'record')}. Your own task files are as they were."
    )
    if places := ", ".join(f"{quote.path}, line {quote.line}" for quote in result.skill_quotes):
        terminal.note(
            f"The skill itself quotes the erased text: {places}. Remove it there, in "
            f"{opened.folder}, and then run forget again with --matching and those words."
        )
    if result.other_tasks:
        terminal.note(f"Other tasks hold the same input: {', '.join(result.other_tasks)}.")
    if result.other_files:
        terminal.note(
            f"Files of yours in {opened.folder} still quote it: {', '.join(result.other_files)}."
        )
