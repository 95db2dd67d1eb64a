"""The `sspe` command. A command imports what it needs when it runs, so that help is instant."""

import gc
import json
import os
import signal
import sys
from typing import Annotated

import typer

from sspe import __version__
from sspe.front.cli import (
    corrections,
    deciding,
    demo,
    fix,
    forget,
    history,
    research,
    runs,
    serve,
    start,
    status,
    tasks,
)
from sspe.front.cli.frame import FirstDayFirst, register

app = typer.Typer(
    help="Keep improving one agent skill over a changing stream of tasks, without forgetting.",
    cls=FirstDayFirst,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
register(app, fix.fix)
register(app, demo.demo, runs.evolve, runs.eval_, tasks.tasks, runs.compact, status.status)
register(app, *start.COMMANDS, *history.COMMANDS, serve.serve, *deciding.COMMANDS, forget.forget)
register(app, corrections.corrections, *research.COMMANDS)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"sspe {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
    debug: Annotated[bool, typer.Option("--debug", hidden=True)] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(20_000)  # imports and tasks all stay, so frequent collections find nothing
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    if "--json" in sys.argv:
        # A user's agent may start programs that print, and they inherit the descriptor.
        sys.stdout = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace")
        os.dup2(2, 1)
    # Ending like Ctrl-C does also ends the agents' processes.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        app(prog_name="sspe")
    except SystemExit as end:
        # Typer has shown a mistake in the flags to people. A program expects it as JSON.
        if "--json" in sys.argv and (usage := getattr(end.__context__, "format_message", None)):
            print(json.dumps({"error": usage(), "exit_status": end.code}), flush=True)
        raise
