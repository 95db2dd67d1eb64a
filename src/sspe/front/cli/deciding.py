"""The commands by which a person decides: approve, reject and retire."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sspe.front.cli.frame import from_config, takes
from sspe.front.cli.runs import RunFolder, run_folder

if TYPE_CHECKING:
    from sspe.front.cli.terminal import Terminal

Number = Annotated[
    int | None,
    typer.Argument(metavar="[ENTRY]", help="Its number in sspe log. Default: the only one."),
]


@takes("execution", "budget")
@from_config("run")
def approve(
    terminal: "Terminal",
    options: dict[str, Any],
    entry: Number = None,
    run: RunFolder = None,
    anyway: Annotated[
        bool, typer.Option("--anyway", help="Take a change that was not kept, untested.")
    ] = False,
) -> None:
    """Keep a waiting change. If the skill has moved on since, it is tested again first."""
    from sspe.runtime.blocking import run_blocking
    from sspe.session import deciding
    from sspe.session.runner_up import take
    from sspe.session.session import Session

    with Session(run_folder(run), options, terminal) as session:
        step = take(session, entry) if anyway else run_blocking(deciding.approve(session, entry))
    terminal.data(asdict(step))
    terminal.say("The change is in the skill." if step.committed else "The skill stays as it was.")


@from_config("run")
def reject(
    terminal: "Terminal",
    entry: Number = None,
    run: RunFolder = None,
    why: Annotated[str, typer.Option(metavar="TEXT", help="The writer is told this.")] = "",
) -> None:
    """Drop a waiting change."""
    from sspe.session import deciding
    from sspe.session.session import Session

    with Session(run_folder(run), {}, terminal) as session:
        terminal.data(asdict(deciding.reject(session, entry, why)))


@from_config("run")
def retire(
    terminal: "Terminal",
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Task ids.")] = None,
    run: RunFolder = None,
    group: Annotated[str | None, typer.Option(help="Only tasks of this group.")] = None,
    before: Annotated[
        str | None, typer.Option(metavar="DATE", help="Only tasks from before this, as 2025-03-01.")
    ] = None,
) -> None:
    """Say that tasks no longer hold. No later step or figure uses them."""
    from sspe.core.text import counted
    from sspe.session import deciding
    from sspe.session.session import Session

    with Session(run_folder(run), {}, terminal) as session:
        retired = deciding.retire(session, ids or [], group, before)
    terminal.data({"retired": retired})
    terminal.say(f"Retired {counted(len(retired), 'task')}. A new answer to one brings it back.")


COMMANDS = (approve, reject, retire)
