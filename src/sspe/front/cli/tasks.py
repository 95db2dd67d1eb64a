"""`sspe tasks`: show how task files are read, or draft more."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sspe.core.errors import InputError
from sspe.front.cli.frame import from_config, takes
from sspe.front.cli.runs import Files, RunFolder, run_folder

if TYPE_CHECKING:
    from sspe.core.data import Task
    from sspe.front.cli.terminal import Terminal
    from sspe.session.settings import Settings

SHOWN = 5
DRAFTING = ("model", "base_url", "reasoning_effort", "timeout", "guidance")
DRAFTING_BUDGET = ("max_tokens", "max_cost", "rollout_cost")


@takes("tasks", "scorer", "bank_size", "discover", "no_split", *DRAFTING, *DRAFTING_BUDGET)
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
    skill: Annotated[str | None, typer.Option(help="A skill that the drafts should test.")] = None,
) -> None:
    """Show how task files are read, and the role of each task. With --json, one task a line."""
    from contextlib import nullcontext

    from sspe.adapters.tasks import grouped_by_file, read_tasks, several_ungrouped_files
    from sspe.session.evaluate import roles_of
    from sspe.session.setup import settings_for
    from sspe.store.folder import Run

    if not files:
        raise InputError("Name a task file: sspe tasks TASKS...")
    if out and draft is None:
        raise InputError("--out names the file for drafts. Add --draft N.")
    with Run(run_folder(run)) if run else nullcontext() as opened:
        settings = settings_for(options, opened.setup if opened else None)
        read = read_tasks(files, settings, terminal.note)
        read = grouped_by_file(read) if several_ungrouped_files(read) else read
        roles = roles_of(read, opened, settings)
    if draft is None:
        _show(terminal, read, roles)
    else:
        _draft(terminal, settings, read, roles, draft, out, skill)


def _draft(
    terminal: "Terminal",
    settings: "Settings",
    read: list["Task"],
    roles: dict[str, str],
    wanted: int,
    out: str | None,
    skill: str | None,
) -> None:
    from sspe.runtime.blocking import run_blocking
    from sspe.session.drafting import Drafter, examples_among, new_file
    from sspe.session.engine import Engine
    from sspe.store.skill_files import read_skill

    target = new_file(out, Path(read[0].source).parent)
    body = read_skill(Path(skill)).body if skill else ""
    drafter = Drafter(Engine(settings, terminal), read, body, target)
    try:
        run_blocking(drafter.draft(examples_among(read, roles), wanted))
    finally:
        if drafter.rows:
            terminal.note(
                f"Wrote {len(drafter.rows)} model-written tasks to {target}. Check each one, its "
                "answer above all, before you add the file to a run."
            )
    for row in drafter.rows:
        terminal.data(row)


def _show(terminal: "Terminal", read: list["Task"], roles: dict[str, str]) -> None:
    from sspe.front.cli.show import shortened

    for task in read if terminal.as_json else ():
        shown = task.model_dump(mode="json", include={"input", "expected", "group", "metadata"})
        rest = task.model_dump(
            mode="json", include={"scorer", "expectations", "agent"}, exclude_defaults=True
        )
        names = {"files": [file.name for file in task.files]} if task.files else {}
        terminal.data(
            {"id": task.label, **shown, "split": roles[task.identity] or None, **rest, **names}
        )
    counts = Counter((task.group, roles[task.identity]) for task in read)
    groups = Counter(task.group for task in read)
    terminal.table(
        ["Group", "Tasks", "Stream", "Bank", "Held out"],
        (
            [g or "(none)", n, *(counts[g, role] for role in ("stream", "bank", "held_out"))]
            for g, n in groups.items()
        ),
    )
    terminal.say()
    terminal.table(
        ["Task", "Input", "Expected"],
        (
            [t.label, shortened(t.text), shortened(" | ".join([*t.answers, *t.expectations]), 40)]
            for t in read[:SHOWN]
        ),
    )
    if other := list(dict.fromkeys(name for task in read for name in task.metadata)):
        terminal.say(
            f"\nMetadata, hidden from the agent unless --metadata names it: {', '.join(other)}"
        )
