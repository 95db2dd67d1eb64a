"""Run a coding agent's command line once, as an agent or as a model."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from sspe.adapters.clients import claude, codex
from sspe.adapters.clients.exchange import Call, Transcript, events_in
from sspe.adapters.error_patterns import FILTERED, TOO_LONG
from sspe.core.errors import Transient, Unavailable
from sspe.core.options import AdapterOptions
from sspe.runtime.processes import Finished, run_command

PERMANENT = re.compile(
    r"usage limit|(?<!rate )limit reached|hit your .{0,20}limit|quota|credit|billing"
    r"|\blog(ged)? ?in\b|api key|authenticat|unauthorized|\b40[13]\b",
    re.IGNORECASE,
)
TEMPORARY = re.compile(
    r"overloaded|rate.?limit|\b(429|5\d\d)\b|timed? ?out|connect|network|server.error|high demand",
    re.IGNORECASE,
)
CUT_OFF = re.compile(r"output token maximum|reason: max_output_tokens")
LISTING_SECONDS = 60


class Client:
    """Claude Code or Codex. `spec` is claude or codex, with an optional :MODEL."""

    def __init__(self, spec: str, settings: AdapterOptions) -> None:
        self.kind, _, self.model = spec.partition(":")
        self.cli = claude if self.kind == "claude" else codex
        self.settings = settings
        program = shutil.which(self.kind)
        if program is None:
            raise Unavailable(
                f"Cannot find the program {self.kind!r}. Install {self.cli.PRODUCT}, "
                "sign in, and check that it is on your PATH."
            )
        self.program = os.path.abspath(program)
        self._features: set[str] | None = None

    def version(self) -> str:
        """The installed release, or nothing if the program does not say."""
        with suppress(OSError, subprocess.TimeoutExpired):
            words = [self.program, "--version"]
            ran = subprocess.run(words, input=b"", capture_output=True, timeout=LISTING_SECONDS)
            return "".join(re.findall(r"\d+\.\d+\.\S+", ran.stdout.decode(errors="replace"))[:1])
        return ""

    def billing_warning(self, role: str) -> str:
        keys = " and ".join(name for name in self.cli.KEYS if os.environ.get(name))
        return keys and (
            f"{keys} is set, so {self.cli.PRODUCT} as the {role} may bill that API key "
            "instead of your subscription. Unset it to use the subscription."
        )

    async def run(self, call: Call) -> Transcript:
        """Run once, and raise for an outage. A limit, refusal or crash is in the result."""
        with tempfile.TemporaryDirectory(prefix="sspe-") as scratch:
            command = self.cli.command_line(call, self.model, self.settings, Path(scratch))
            finished = await run_command(
                [self.program, *command.words, *await self._switches(command.features_off)],
                command.stdin,
                timeout=self.settings.timeout,
                cwd=call.folder,
                env={**(call.env or os.environ), **command.env},
                interrupt=self.kind == "claude",  # it then tells what it spent, and Codex does not
            )
        transcript = self._read(finished)
        if finished.limit:
            if transcript.retrying and not FILTERED.search(transcript.retrying):
                raise Unavailable(
                    f"{self.kind} could not reach its model before --timeout: "
                    f"{transcript.retrying[:500]}. That is not scored; with --run, the same "
                    "command resumes."
                )
            transcript.limit, transcript.error = finished.limit, ""
        elif not transcript.ended and not transcript.error:
            printed = f"It printed no result: {finished.stdout[-300:]}"
            transcript.error = finished.problem or printed
            transcript.crashed = bool(transcript.trace)  # otherwise it never began the task
        if transcript.error:
            self._classify_error(transcript)
        return transcript

    async def _switches(self, features: tuple[str, ...]) -> list[str]:
        """Make the flags that disable these features. Codex refuses those it does not know."""
        if features and self._features is None:
            words = [self.program, "features", "list"]
            listed = await run_command(words, "", timeout=LISTING_SECONDS)
            if listed.problem:
                raise Unavailable(f"`{self.kind} features list` failed. {listed.problem}")
            self._features = set(listed.stdout.split())
        return [f"--disable={name}" for name in features if name in (self._features or ())]

    def _read(self, finished: Finished) -> Transcript:
        try:
            transcript: Transcript = self.cli.read(events_in(finished.stdout), finished.stderr)
            if (late := self.cli.read(events_in(finished.after_limit), "")).ended:
                transcript.usage = late.usage
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise Unavailable(
                f"Cannot read the output of {self.kind} ({type(error).__name__}: {error!s:.200}). "
                "Its format may have changed: upgrade sspe, or wrap it as a cmd: command."
            ) from error
        transcript.printed = finished.stdout
        return transcript

    def _classify_error(self, transcript: Transcript) -> None:
        """Raise for an outage. Only a fault of the task itself may become a score."""
        error = transcript.error
        message = f"{self.kind} failed: {error.strip()[:1000].rstrip('.')}."
        if FILTERED.search(error):
            transcript.finish = "filtered"
        elif CUT_OFF.search(error):
            transcript.finish = "length"
        elif TOO_LONG.search(error):
            transcript.finish = "context"
        elif TEMPORARY.search(error) and not PERMANENT.search(error):
            raise Transient(message)
        elif PERMANENT.search(error) or not transcript.crashed:
            raise Unavailable(
                f"{message} Check that `{self.kind}` is signed in and within its usage limit; "
                "with --run, the same command then resumes."
            )
        if transcript.finish != "stop":
            transcript.error, transcript.crashed = "", False
