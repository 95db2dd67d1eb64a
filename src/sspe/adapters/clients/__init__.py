"""Run a coding agent's command line once, as an agent or as a model."""

import os
import re
import shutil
from pathlib import Path

from sspe.adapters.clients import claude, codex
from sspe.adapters.clients.transcript import Transcript, events_in
from sspe.core.errors import Transient, Unavailable
from sspe.core.options import AdapterOptions
from sspe.runtime.processes import run_command

LASTING = re.compile(
    r"usage limit|(?<!rate )limit reached|hit your .{0,20}limit|quota|credit|billing"
    r"|\blog(ged)? ?in\b|api key|authenticat|unauthorized|\b40[13]\b",
    re.IGNORECASE,
)
PASSING = re.compile(
    r"overloaded|rate.?limit|\b(429|5\d\d)\b|timed? ?out|connect|network|server.error|high demand",
    re.IGNORECASE,
)
TOO_LONG = re.compile(r"prompt is too long|context (window|length)", re.IGNORECASE)


class Client:
    """`spec` is claude or codex, with an optional :MODEL."""

    def __init__(self, spec: str, settings: AdapterOptions) -> None:
        self.kind, _, self.model = spec.partition(":")
        self.dialect = claude if self.kind == "claude" else codex
        self.settings = settings
        program = shutil.which(self.kind)
        if program is None:
            raise Unavailable(
                f"Cannot find the program {self.kind!r}. Install {self.dialect.PRODUCT}, "
                "sign in, and check that it is on your PATH."
            )
        self.program = os.path.abspath(program)

    def billing_warning(self, role: str) -> str:
        keys = " and ".join(name for name in self.dialect.KEYS if os.environ.get(name))
        return keys and (
            f"{keys} is set, so {self.dialect.PRODUCT} as the {role} may bill that API key "
            "instead of your subscription. Unset it to use the subscription."
        )

    async def run(self, prompt: str, folder: Path, skill: str | None = None) -> Transcript:
        """With `skill`, even an empty one, the client is an agent and has its tools.

        Raises for an outage or a denied tool. A limit or a crash is left in the session.
        """
        words, stdin = self.dialect.command(prompt, skill, self.model, self.settings)
        finished = await run_command(
            [self.program, *words], stdin, timeout=self.settings.timeout, cwd=folder
        )
        if finished.limit:
            return Transcript(limit=finished.limit)
        try:
            session: Transcript = self.dialect.read(events_in(finished.stdout))
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise Unavailable(
                f"Cannot read the output of {self.kind} ({type(error).__name__}: {error!s:.200}). "
                "Its format may have changed: upgrade sspe, or wrap it as a cmd: command."
            ) from error
        if session.denied:
            denied = "; ".join(dict.fromkeys(session.denied))[:500]
            raise Unavailable(
                f"{self.kind} was denied a tool: {denied}. That is not scored. "
                f"{self.dialect.HOW_TO_ALLOW}, and run the same command again."
            )
        if not session.ended and not session.error:
            session.error = finished.problem or f"It printed no result: {finished.stdout[-300:]}"
            session.crashed = bool(session.trace)  # otherwise it never began the task
        if session.error:
            self._settle(session)
        return session

    def _settle(self, session: Transcript) -> None:
        """Only a fault that is known to be the task's own may become a score."""
        message = f"{self.kind} failed: {session.error.strip()[:1000].rstrip('.')}."
        if TOO_LONG.search(session.error):
            session.too_long = True
        elif PASSING.search(session.error) and not LASTING.search(session.error):
            raise Transient(message)
        elif LASTING.search(session.error) or not session.crashed:
            raise Unavailable(
                f"{message} Check that `{self.kind}` is signed in and within its usage limit; "
                "with --run, the same command then resumes."
            )
