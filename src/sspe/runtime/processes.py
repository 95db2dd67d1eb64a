"""Run a user's command with limits on time and output, and leave none of its children behind."""

import asyncio
import os
import re
import shlex
import shutil
import signal
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import IO

import psutil

from sspe.core.data import digest
from sspe.core.errors import InputError, Unavailable
from sspe.runtime.sources import module_files, with_imports

UNAVAILABLE_STATUS = 75  # EX_TEMPFAIL
MAX_OUTPUT_BYTES = 16 * 2**20
MAX_SCRIPT_BYTES = 2**20  # a larger file in a command is taken for a program or for data
SCRIPT = re.compile(r"\.(py|sh|[mc]?js|ts|rb|pl|php|toml|ya?ml)$")
POLL_SECONDS = 0.05
INTERRUPT_SECONDS, LOADING_SECONDS = 5, 1
TAG = "SSPE_PROCESS_TAG"  # inherited, so it marks children that left the process group


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: str
    stderr: str
    limit: str = ""  # the limit that ended it, in words
    after_limit: str = ""  # what it printed once it was interrupted

    @property
    def problem(self) -> str:
        if self.limit or not self.status:
            return self.limit
        return f"It ended with status {self.status}. {self.stderr.strip()[-2000:]}".strip()


def split_command(command: str) -> list[str]:
    try:
        words = shlex.split(command, posix=os.name != "nt")
    except ValueError as error:
        raise InputError(f"Cannot read the command {command!r}: {error}.") from error
    if not words:
        raise InputError("cmd: needs a command after it, such as cmd:'python agent.py'.")
    return words


def parse_command(command: str) -> list[str]:
    """Words of a command line. Paths become absolute, since it may run in another folder."""
    words = split_command(command)
    program = shutil.which(words[0])
    if program is None:
        raise Unavailable(
            f"Cannot find the program {words[0]!r}. Check its path and that it is executable. "
            "For pipes or variables, use cmd:\"sh -c '...'\"."
        )
    return [os.path.abspath(program), *map(_anchored, words[1:])]


def _anchored(word: str) -> str:
    is_path = os.path.isfile(word) or ("/" in word and os.path.exists(word))
    return os.path.abspath(word) if is_path else word


def command_fingerprint(command: str) -> str:
    """Digest the command, the scripts and settings that it names, and their Python imports.

    Other files stay out: a log that the command appends to must not make it a new agent.
    """
    scripts, python = _scripts(parse_command(command))
    contents = [content.hex() for content in scripts.values()]
    return digest(command, contents, *sorted(with_imports(python).values()))


def code_of(spec: str) -> dict[Path, str]:
    """Digest each file of a py: or cmd: spec, with the imports. Nothing is loaded."""
    kind, _, rest = spec.partition(":")
    if kind == "cmd":
        scripts, python = _scripts(split_command(rest))
        return with_imports([*scripts, *python])
    if kind != "py":
        return {}
    where = rest.rpartition(":")[0]
    return with_imports([Path(where)] if where.endswith(".py") else module_files(where))


def _scripts(words: Sequence[str]) -> tuple[dict[Path, bytes], list[Path]]:
    """Return the scripts and settings that a command names, and the Python files that it runs."""
    paths = [Path(word) for word in words if os.path.isfile(word)]
    small = {path: path.read_bytes() for path in paths if path.stat().st_size < MAX_SCRIPT_BYTES}
    scripts = {p: c for p, c in small.items() if SCRIPT.search(p.name) or c.startswith(b"#!")}
    python = [p for p, c in scripts.items() if p.suffix == ".py" or re.match(rb"#!.*python", c)]
    for option, module in pairwise(words):
        if option == "-m":
            python += module_files(f"{module}.__main__", [Path.cwd()])
    return scripts, python


async def run_command(
    words: Sequence[str],
    stdin: str,
    *,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    interrupt: bool = False,
) -> Finished:
    """Run the command. With `interrupt`, it gets Ctrl-C at a limit, shortly before it is killed."""
    tag, older = uuid.uuid4().hex, set(psutil.pids())
    environment = {**(os.environ if env is None else env), "PYTHONIOENCODING": "utf-8", TAG: tag}
    # Files, not pipes: a child that outlives the command cannot keep them open and hang us.
    with (
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as err,
    ):
        given.write(stdin.encode())
        given.seek(0)
        try:
            process = await asyncio.create_subprocess_exec(
                *words,
                stdin=given,
                stdout=out,
                stderr=err,
                cwd=cwd,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise Unavailable(f"Cannot start {words[0]}: {error}.") from error
        ending = asyncio.ensure_future(process.wait())
        try:
            limit = await _watch(ending, timeout, out, err)
            size = None
            if limit and interrupt and not ending.done():
                size = os.fstat(out.fileno()).st_size
                with suppress(ProcessLookupError, ValueError):  # Windows has no such signal
                    process.send_signal(signal.SIGINT)
                    await asyncio.wait([ending], timeout=INTERRUPT_SECONDS)
        finally:
            end_tree(process.pid, tag, older, running=not ending.done())
            await ending
        late = _text(out, size) if size else ""
        return Finished(ending.result(), _text(out, end=size), _text(err), limit, late)


async def _watch(ending: asyncio.Future[int], timeout: float, *outputs: IO[bytes]) -> str:
    deadline = time.monotonic() + timeout
    while True:
        await asyncio.wait([ending], timeout=min(POLL_SECONDS, timeout))
        if any(os.fstat(file.fileno()).st_size > MAX_OUTPUT_BYTES for file in outputs):
            return f"It printed more than the limit of {MAX_OUTPUT_BYTES // 2**20} MB."
        if ending.done():
            return ""
        if time.monotonic() >= deadline:
            return f"It passed the time limit of {timeout:g} seconds."


def end_tree(pid: int, tag: str, older: set[int], *, running: bool) -> None:
    """Kill the process group, the descendants, and whatever newer process carries the tag."""
    family: list[psutil.Process] = []
    if running:
        with suppress(psutil.Error):
            family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    seen, killed = set(older), True
    while killed:  # a stray may have started another just before it died
        newer, killed = set(psutil.pids()) - seen, False
        seen |= newer
        for other in newer:
            with suppress(psutil.Error, OSError):
                if _tag_of(process := psutil.Process(other)) == tag:
                    process.kill()
                    killed = True


def _tag_of(process: psutil.Process) -> str | None:
    """Linux shows no arguments and no variables of a process that is loading its program."""
    deadline = time.monotonic() + LOADING_SECONDS
    while True:
        if variables := process.environ():
            return variables.get(TAG)
        if process.cmdline() or not process.exe() or time.monotonic() > deadline:
            return process.environ().get(TAG)
        time.sleep(0.001)


def _text(file: IO[bytes], start: int = 0, end: int | None = None) -> str:
    file.seek(start)
    return file.read(MAX_OUTPUT_BYTES)[:end].decode("utf-8", errors="replace")
