"""`sspe tasks`: show how task files are read, or draft more."""

from contextlib import closing, nullcontext
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sspe.core.errors import InputError
from sspe.front.cli.frame import from_config, takes
from sspe.front.cli.runs import Files, RunFolder, run_folder, skill_source

if TYPE_CHECKING:
    from sspe.front.cli.terminal import Terminal
    from sspe.readers.tasks.drafting import Drafter
    from sspe.session.engine import Engine

ROLES = ("bank_size", "discover", "no_split")
DRAFTING = ("model", "base_url", "reasoning_effort", "timeout", "guidance", "trust")
DRAFTING_BUDGET = ("max_tokens", "max_cost", "rollout_cost")


@takes("tasks", "scorer", "project", *ROLES, *DRAFTING, *DRAFTING_BUDGET)
@from_config("files", "skill")
def tasks(
    terminal: "Terminal",
    options: dict[str, Any],
    files: Files = None,
    run: RunFolder = None,
    draft: Annotated[
        int | None, typer.Option(metavar="N", help="Have the model draft N more tasks, for review.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="A new .jsonl file for the drafts.")
    ] = None,
    skill: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]PATH",
            help="The skill or its parts: placeholders name columns, and drafts test it.",
        ),
    ] = None,
) -> None:
    """Show how task files are read, and the role of each task. With --json, one task a line."""
    from sspe.core.templates import columns
    from sspe.front.cli.tasks_output import show_tasks
    from sspe.readers.tasks import grouped_by_file, is_unscored, read_all, several_ungrouped_files
    from sspe.runtime.blocking import run_blocking
    from sspe.session.intake.roles import roles_of
    from sspe.session.setup import settings_for
    from sspe.store.folder import Run
    from sspe.store.skill_source import given_skill

    if not files and (not run or draft is not None):
        raise InputError("Name a task file: sspe tasks TASKS... To see a run's own, give --run.")
    if out and draft is None:
        raise InputError("--out names the file for drafts. Add --draft N.")
    own = given.skill if (given := given_skill(skill_source(skill))) else None
    with Run(run_folder(run)) if run else nullcontext() as opened:
        settings = settings_for(options, opened.setup if opened else None)
        if opened and not files:
            read, formats = opened.catalog.tasks(), {}
        else:
            template = own or (opened.skill if opened else None)
            fills = settings.agent is None  # only the built-in agent fills placeholders
            names = columns(template) if template and fills else []
            reader = read_all(files or [], settings, terminal.note, names)
            read, formats = reader.tasks, reader.formats
            read = grouped_by_file(read) if several_ungrouped_files(read) else read
        usable = [task for task in read if not is_unscored(task, settings)]
        roles = roles_of(usable, opened, settings)
    if draft is None:
        show_tasks(terminal, read, roles, formats, settings)
    else:
        from sspe.readers.tasks.drafting import Drafter
        from sspe.session.engine import Engine

        engine = Engine(settings, terminal, run_folder(run) if run else None)
        drafter = Drafter(usable or read, roles, draft, out, settings)
        run_blocking(_draft(terminal, engine, drafter, own.body if own else ""))


async def _draft(terminal: "Terminal", engine: "Engine", drafter: "Drafter", skill: str) -> None:
    from sspe.store.journal import Journal

    engine.models.writer()  # so that it is checked before the first call
    try:
        with closing(Journal()) as journal:
            async with engine.running(journal):
                calls, guidance = engine.calls("draft"), engine.settings.guidance
                await drafter.draft(calls, terminal, skill, guidance)
    finally:
        if drafter.rows:
            terminal.note(
                f"Wrote {len(drafter.rows)} model-written tasks to {drafter.target}. Check each "
                "one, its answer above all, before you add the file to a run."
            )
    for row in drafter.rows:
        terminal.data(row)
