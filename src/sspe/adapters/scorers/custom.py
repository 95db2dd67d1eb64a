"""A user's own scorer: a Python function or a command. One that breaks is an error, not a zero."""

import asyncio
import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any

from pydantic import ValidationError

from sspe.adapters.agents.workspace import Workspace
from sspe.core.data import Execution, Score, Task, digest
from sspe.core.errors import InputError, Unavailable
from sspe.core.protocols import Assignment
from sspe.core.skill import Skill
from sspe.runtime import plugins
from sspe.runtime.fingerprints import source_fingerprint
from sspe.runtime.processes import command_fingerprint, parse_command, run_command

ROUNDING = 1e-9


def read_score(value: Any) -> Score:
    """True or False; a number from 0 to 1, which passes at 1; or {"hard", "soft", "feedback"}."""
    if isinstance(value, Score):
        return value
    if hasattr(value, "item"):  # a NumPy scalar
        value = value.item()
    try:
        if isinstance(value, int | float | Decimal | Fraction):
            soft = _snapped(value)
            return Score(hard=soft == 1, soft=soft)
        if isinstance(value, dict) and "soft" in value:
            value = value | {"soft": _snapped(value["soft"])}
        return Score.model_validate(value)
    except ValidationError as error:
        raise ValueError(
            f"{value!r:.200} is not a score. Give true or false, a number from 0 to 1, or "
            '{"hard": true, "soft": 1.0, "feedback": "..."}'
        ) from error


def _snapped(value: Any) -> Any:
    """Weights that add up to 1, or cancel, may miss it by a rounding error."""
    with suppress(TypeError, ValueError, OverflowError):
        return next((end for end in (0, 1) if abs(float(value) - end) < ROUNDING), value)
    return value


class FunctionScorer:
    """`function(task, output)`, or `function(task, output, execution)` to see trace and files."""

    def __init__(self, function: Callable[..., Any], timeout: float) -> None:
        self.function = function
        self.timeout = timeout
        self.fingerprint = digest("py", source_fingerprint(function))
        self.arity = next((count for count in (2, 3) if _takes(function, count)), 0)
        if not self.arity:
            raise InputError(
                "A scorer must be a function of (task, output) or (task, output, execution)."
            )

    def check(self, task: Task) -> None:
        """Only the function knows what it needs."""

    async def score(self, task: Task, execution: Execution) -> Score:
        arguments = (task, execution.output, execution)[: self.arity]
        try:
            async with asyncio.timeout(self.timeout):
                return read_score(await plugins.call(self.function, *arguments))
        except Exception as error:
            raise _broken(task, f"{type(error).__name__}: {error}") from error


class CommandScorer:
    """Runs in a folder with the task's files and those that the agent produced."""

    def __init__(self, command: str, timeout: float) -> None:
        self.words = parse_command(command)
        self.timeout = timeout
        self.fingerprint = digest("cmd", command_fingerprint(command))

    def check(self, task: Task) -> None:
        """Only the command knows what it needs."""

    async def score(self, task: Task, execution: Execution) -> Score:
        assignment = Assignment(skill=Skill.of(""), input=task.input, files=task.files)
        with Workspace(assignment) as workspace:
            given = {
                "input": workspace.input,
                "expected": task.expected,
                "output": execution.output,
                "trace": execution.model_dump(include={"trace"})["trace"],
                "files": workspace.files,
                "produced": workspace.restore(execution.files),
                "metadata": task.metadata,
            }
            finished = await run_command(
                self.words, json.dumps(given), timeout=self.timeout, cwd=workspace.folder
            )
        if finished.problem:
            raise _broken(task, finished.problem)
        printed = finished.stdout.strip()
        try:
            return read_score(json.loads(printed.lower() if printed.isalpha() else printed))
        except ValueError as error:
            raise _broken(task, f"It printed {printed[:200]!r}: {error}") from error


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    return True


def _broken(task: Task, detail: str) -> Unavailable:
    return Unavailable(
        f"The scorer failed on {task.where}. {detail.rstrip('.')}. "
        "Mend it and run again; with --run, the agent's work is kept."
    )
