"""A pytest suite as the tasks, their agent and their scorer."""

import asyncio
import os
import re
import shutil
import time
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from sspe.adapters.agents.answers import failed
from sspe.adapters.error_patterns import outage_printed
from sspe.adapters.project import files
from sspe.adapters.project.copies import RUNNER, Changes, Project, apply
from sspe.adapters.worker import MAX_SHOWN, Worker
from sspe.core.data import UNPRICED, Execution, Message, Score, Task, digest
from sspe.core.errors import InputError
from sspe.core.options import AdapterOptions
from sspe.core.protocols import Assignment
from sspe.core.skill import Skill
from sspe.core.text import clip, counted
from sspe.runtime import plugins

PYTEST, PASSED = "pytest", "The test passed."
GONE = Execution.model_construct(output="The test is gone, or skipped.", skipped=True)
# Errors that tell of a copy that cannot run, and not of a poor reply.
NOT_SET_UP = re.compile(
    r"\A(Import|ModuleNotFound|FileNotFound)Error|(?i:api.?key|credentials|authentication method)"
)
LEFT_OUT = "A copy lacks what git ignores. If that is your .env, export its variables."
MAX_PROCESSES = 6  # the skill in use, and the candidates of one step


class PytestProcess(Worker):
    """pytest in a copy of its own, which has collected its tests and waits to be asked for one."""

    def __init__(self, project: Project, changes: Changes, paths: list[str], timeout: float):
        self.copy, self.ran = project.new_folder(), set[str]()
        files.mirror(project.snapshot, self.copy)
        apply(changes, self.copy)
        env = {"PYTHONHASHSEED": "0", **project.environment(self.copy)}
        super().__init__(PYTEST, [project.python, RUNNER, PYTEST, *paths], timeout, env, self.copy)
        try:
            self.collected = self.ask(None)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        super().close()
        shutil.rmtree(self.copy, ignore_errors=True)


class Suite:
    """Runs tests one at a time, as pytest does. Each candidate in use keeps a process."""

    def __init__(self, project: Project, settings: AdapterOptions) -> None:
        self.project, self.settings = project, settings
        self.is_named = False  # by the user in this command, so it needs no trust
        self._paths: list[str] = []
        self._tests: dict[str, str] = {}  # pytest's ids, by the tasks' inputs
        self._changes: dict[str, Changes] = {}  # by skill
        self._processes: dict[str, PytestProcess] = {}  # the one that was used last comes last
        self._turn = asyncio.Lock()
        self.stop = partial(_close_all, self._processes)

    @cached_property
    def fingerprint(self) -> str:
        settings = self.settings
        return digest(PYTEST, self.project.fingerprint, settings.agent_version, settings.timeout)

    def with_tests(self, sources: list[Any], notify: Callable[[str], None]) -> list[Any]:
        """The sources, with the tests of each pytest:PATH in its place."""
        self.project.leave_out(source for source in sources if isinstance(source, str | Path))
        expanded = []
        for source in sources:
            if isinstance(source, str) and source.startswith(f"{PYTEST}:"):
                expanded += self._tasks(source.partition(":")[2], notify)
            else:
                expanded.append(source)
        return expanded

    def _tasks(self, target: str, notify: Callable[[str], None]) -> list[Task]:
        project, self.is_named = self.project, True
        file, mark, test = target.partition("::")
        path = Path(project.in_copy(os.path.join(file or ".", ""), project.snapshot))
        if not path.is_relative_to(project.snapshot):
            raise InputError(f"{project.folder} has no {file}, or git ignores it. Check the path.")
        collected = self._collect(f"{path.relative_to(project.snapshot)}{mark}{test}")
        if skipped := collected["skipped"]:
            notify(f"Left out {counted(skipped, 'test')} that pytest skips.")
        if not collected["tests"]:
            raise InputError(f"pytest finds no test to run in {target}. Check the path.")
        return [
            Task(input=text, id=name, group=file, agent=PYTEST, source=str(project.folder / file))
            for text, name in collected["tests"].items()
            for file in name.split("::")[:1]
        ]

    async def run(self, assignment: Assignment) -> Execution:
        async with self._turn:
            execution: Execution = await plugins.call(self._run, assignment.skill, assignment.input)
            return execution

    def _run(self, skill: Skill, text: str) -> Execution:
        project, file = self.project, text.partition("::")[0]
        covered = any(Path(file).is_relative_to(path) for path in self._paths)
        if text not in self._tests and not covered and (project.snapshot / file).is_file():
            self._collect(f"./{file}")
        if (test := self._tests.get(text)) is None:
            return GONE
        self._refuse_outside(skill)
        key = None
        try:
            if skill.digest not in self._changes:
                self._changes[skill.digest] = project.changes(skill, project.snapshot)
            key, process = self._process(self._changes[skill.digest], test)
            if test not in process.collected["tests"].values():
                return GONE
            process.ran.add(test)
            began = time.perf_counter()
            result = process.ask(test)
        except InputError as fault:
            if key:
                self._processes.pop(key).close()
            return failed(str(fault))
        causes = result.get("causes", ())
        if outage := next(filter(None, map(outage_printed, causes)), None):
            raise outage
        error, report = (clip(result.get(name, ""), MAX_SHOWN) for name in ("error", "report"))
        skipped = result.get("outcome") == "skipped"
        if not skipped and any(map(NOT_SET_UP.search, causes)):
            return failed(f"{report}\n{causes[0]}. {LEFT_OUT}", crashed=True)
        if not skipped and result.get("when") == "setup":
            return failed(f"{report}\nA fixture failed: {' '.join(error.split())}", crashed=True)
        return Execution(
            output=error or PASSED,
            trace=(Message(role="tool", content=report),) if report else (),
            skipped=skipped,
            usage=UNPRICED,
            seconds=time.perf_counter() - began,
        )

    def _collect(self, path: str) -> Any:
        """Collect tests in the project as it is. That process then serves its present skill."""
        self._paths.append(path)
        collected = self._process({})[1].collected
        weakref.finalize(self, self.stop)  # for a command that only reads the tasks
        for file in collected["loaded"]:
            inside = str(file).removeprefix(f"{self.project.folder}{os.sep}")
            if inside != str(file) and (self.project.snapshot / inside).exists():
                raise InputError(
                    f"The tests import {file} itself, which no candidate is written to. Take the "
                    "project's own path out of the code that changes sys.path."
                )
        self._tests |= collected["tests"]
        return collected

    def _process(self, changes: Changes, test: str = "") -> tuple[str, PytestProcess]:
        """Find or start a process. A re-run gets a new one, as a fixture may cache a reply."""
        key = digest(repr(sorted(changes.items())), self._paths)
        if (process := self._processes.pop(key, None)) and test in process.ran:
            process.close()
            process = None
        if len(self._processes) == MAX_PROCESSES:
            self._processes.pop(next(iter(self._processes))).close()
        process = process or PytestProcess(
            self.project, changes, self._paths, self.settings.timeout
        )
        return key, self._processes.setdefault(key, process)

    def _refuse_outside(self, skill: Skill) -> None:
        sources = list(self.project.moved_to(Path()))
        if not all(any(given.locate(name) for given in sources) for name in skill.files):
            raise InputError(
                f"The tests read the skill from the files of {self.project.folder}. Name each "
                "part's place there, as in --skill answer=desk.py:ANSWER."
            )


def _close_all(processes: dict[str, PytestProcess]) -> None:
    while processes:
        processes.popitem()[1].close()


class PytestScorer:
    fingerprint = PYTEST

    def check(self, task: Task) -> None:
        """A test needs no expected answer."""

    async def score(self, task: Task, execution: Execution) -> Score:
        return Score(hard=execution.output == PASSED)  # the output and the trace say why
