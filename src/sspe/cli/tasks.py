"""`sspe tasks`: show how task files are read."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from sspe.cli.frame import from_config, takes
from sspe.cli.runs import Files, RunFolder, run_folder
from sspe.errors import InputError

if TYPE_CHECKING:
    from sspe.cli.terminal import Terminal

SHOWN = 5


@takes("tasks", "scorer", "bank_size", "discover")
@from_config("files")
def tasks(
    terminal: "Terminal", options: dict[str, Any], files: Files = None, run: RunFolder = None
) -> None:
    """Show how task files are read, and the role of each task. With --json, one task a line."""
    from contextlib import nullcontext

    from sspe.cli.show import shortened
    from sspe.run.evaluate import roles_of
    from sspe.run.folder import Run
    from sspe.run.setup import settings_for
    from sspe.tasks import grouped_by_file, read_tasks, several_ungrouped_files

    if not files:
        raise InputError("Name a task file: sspe tasks TASKS...")
    with Run(run_folder(run)) if run else nullcontext() as opened:
        settings = settings_for(options, opened.setup if opened else None)
        read = read_tasks(files, settings, terminal.note)
        read = grouped_by_file(read) if several_ungrouped_files(read) else read
        roles = roles_of(read, opened, settings)
    for task in read:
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
