"""`sspe demo`: a real run on bundled tasks, or a recording of one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sspe.core.errors import InputError
from sspe.front.cli.frame import takes
from sspe.front.cli.history import write_report
from sspe.front.cli.runs import DryRun, RunFolder, evolve

if TYPE_CHECKING:
    from sspe.front.cli.terminal import Terminal

DEMO_TASKS = Path(__file__).parents[1] / "demo" / "tasks.jsonl"
RECORDING = DEMO_TASKS.with_name("replies.recording")
STORY = (
    "A library has house styles that no model could guess. Its tasks look alike and their answers "
    "do not, so learning one style can spoil another. The tasks are model-written."
)


@takes("model", "base_url", "concurrency", "budget", "writer", "projections", "gate", "seed")
def demo(
    terminal: "Terminal",
    options: dict[str, Any],
    run: RunFolder = None,
    dry_run: DryRun = False,
    replay: Annotated[
        bool, typer.Option("--replay", help="Play back a recorded run, with no download.")
    ] = False,
) -> None:
    """See a run on bundled, model-written tasks. Its folder is sspe-demo or sspe-replay."""
    from sspe.adapters.models.recording import NOTICE

    terminal.note(STORY)
    if replay:
        if given := [name for name in ("model", "base_url") if options.get(name)]:
            raise InputError(f"A replay uses no model. Drop --{given[0].replace('_', '-')}.")
        options = {**options, "model": f"local:{RECORDING}"}
        terminal.note(NOTICE, "yellow")
    run = run or ("sspe-replay" if replay else "sspe-demo")
    evolve(terminal, options, [str(DEMO_TASKS)], run, dry_run=dry_run)
    if not dry_run:
        write_report(terminal, Path(run).expanduser())


demo.ignores_config = True  # type: ignore[attr-defined]
