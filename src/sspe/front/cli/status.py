"""`sspe status`."""

import gc
from typing import TYPE_CHECKING

from sspe.front.cli.frame import from_config
from sspe.front.cli.runs import RunFolder, run_folder

if TYPE_CHECKING:
    from sspe.front.cli.terminal import Terminal


@from_config("run")
def status(terminal: "Terminal", run: RunFolder = None) -> None:
    """Show each group against its best, with conflicts, suspects and what to do next."""
    from sspe.front.cli.status_output import show_status
    from sspe.session.status import status as read

    show_status(terminal, read(run_folder(run), terminal, for_people=not terminal.as_json))
    gc.freeze()  # or the exit would first search all the tasks for garbage
