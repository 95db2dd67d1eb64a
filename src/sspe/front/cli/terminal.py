"""All terminal output. Results go to standard output, and progress to standard error."""

import json
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn
from rich.table import Table
from rich.text import Text

from sspe.core.events import Event, Notice, Phase, Spent, StepFinished
from sspe.core.secrets import redact, secrets
from sspe.front.wording import printable, spend_line

QUIET_SECONDS = 30  # between progress lines, when the output is not a terminal


class Terminal:
    """Also an event listener."""

    def __init__(self, *, as_json: bool, verbose: bool = False) -> None:
        self.as_json, self.verbose = as_json, verbose
        self._stdout = sys.stdout
        self._out = Console(file=sys.stdout, width=None if sys.stdout.isatty() else 200)
        self._err = Console(file=sys.stderr)
        columns = SpinnerColumn(), BarColumn(20), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=self._err, transient=True)
        self._task = self._bar.add_task("", total=None)
        self._secrets = secrets()
        self._phase = self._spent = ""
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pause()

    def __call__(self, event: Event) -> None:
        match event:
            case Notice(text):
                self.note(text, "yellow")
            case StepFinished():
                self.note(event.text if self.verbose else event.headline, "green" * event.committed)
            case Phase(text, progress):
                if progress is not None:
                    self._bar.update(self._task, total=1, completed=progress)
                if text.startswith(("Downloading", "Preparing", "Loading")):
                    self._pause()  # a download draws its own bar
                    self.note(text)
                elif not text.startswith("Checking"):
                    self._phase = text
                    self._progress()
            case Spent():
                self._spent = spend_line(event)
                self._progress()

    def say(self, text: str = "", style: str = "") -> None:
        """A line of the result, for people. With --json it is left out."""
        if not self.as_json:
            self._pause()
            self._out.print(self._text(text, style), soft_wrap=True)

    def diff(self, diff: str) -> None:
        for line in diff.splitlines():
            self.say(line, {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], ""))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        if not self.as_json:
            self._pause()
            table = Table(box=None, pad_edge=False)
            for name in header:
                table.add_column(self._text(name), overflow="fold")
            for row in rows:
                table.add_row(*(self._text(str(cell)) for cell in row))
            for line in self._out.render_lines(table, pad=False):
                row_text = Text.assemble(*((part.text, part.style or "") for part in line))
                row_text.rstrip()  # padding would wrap in a narrower window, or in a pasted copy
                self._out.print(row_text, soft_wrap=True)

    def data(self, value: Any) -> None:
        """The result, for programs: one line of JSON, with --json only."""
        if self.as_json:
            self._pause()
            plain = value.model_dump(mode="json") if hasattr(value, "model_dump") else value
            print(redact(json.dumps(plain), self._secrets), file=self._stdout, flush=True)

    def note(self, text: str, style: str = "") -> None:
        self._last_line = time.monotonic()
        self._err.print(self._text(text, style), soft_wrap=True)

    def fail(self, message: str, status: int, so_far: dict[str, Any] | None = None) -> int:
        self.note(message, "red")
        self.data({**(so_far or {}), "error": message, "exit_status": status})
        return status

    def _progress(self) -> None:
        line = " | ".join(filter(None, (self._phase, self._spent)))
        if self._err.is_terminal:
            self._bar.update(self._task, description=self._text(line).plain)
            self._bar.start()
        elif time.monotonic() - self._last_line > QUIET_SECONDS:
            self.note(line, "dim")

    def _pause(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def _text(self, text: str, style: str = "") -> Text:
        return Text(printable(redact(text, self._secrets)), style=style)
