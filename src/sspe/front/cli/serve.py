"""`sspe serve`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from sspe.core.errors import require
from sspe.front.cli.frame import from_config, takes
from sspe.front.cli.runs import RunFolder, Skills, run_folder, skill_source

if TYPE_CHECKING:
    from sspe.front.cli.terminal import Terminal


@takes("group_field", "metadata", "execution", "budget", "writing", "evolution")
@from_config("run", "skill")
def serve(
    terminal: "Terminal",
    options: dict[str, Any],
    run: RunFolder = None,
    skill: Skills = None,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Go on from --skill as you have edited it.")
    ] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8377,
    host: Annotated[str, typer.Option(help="Any but loopback needs SSPE_TOKEN.")] = "127.0.0.1",
) -> None:
    """Serve the skill over HTTP, take reports and traces, and learn from them."""
    folder = run_folder(run)
    server = require("sspe.front.server", "serve")

    def ready(url: str) -> None:
        terminal.data({"url": url})
        terminal.say(f"Serving {folder} at {url}. Open it to review changes; Ctrl-C stops it.")

    source = skill_source(skill)
    server.serve(folder, (host, port), options, terminal, ready, skill=source, adopt=adopt)
