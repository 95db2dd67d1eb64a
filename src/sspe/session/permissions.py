"""Find the commands that a run's settings and tasks name, and require trust in them."""

from collections.abc import Sequence
from pathlib import Path

from sspe.adapters.project.suite import PYTEST, Suite
from sspe.adapters.scorers import code_in
from sspe.core.data import Task
from sspe.core.errors import BadField
from sspe.runtime.trust import BEGUN_HERE, Trust
from sspe.session.settings import REMEMBERED, Settings, command_in


class Permissions(Trust):
    def __init__(self, folder: Path | None, settings: Settings, suite: Suite) -> None:
        given = [name for name in REMEMBERED if name not in (settings.remembered or ())]
        is_new = settings.remembered is None
        super().__init__(folder, settings.commands(given), is_new=is_new, trusts_all=settings.trust)
        self._remembered, self._suite = settings.commands(settings.remembered or ()), suite

    def require_for(self, tasks: Sequence[Task] = ()) -> None:
        """Refuse what these tasks or the remembered settings name, unless the user allows it."""
        if self._suite.is_named:
            self.allow(PYTEST)
        named = [command for task in tasks for command in self.commands_of(task)]
        self.require([*self._remembered, *named])
        self.save()

    def commands_of(self, task: Task) -> list[str]:
        """What the task would run. One that the user's own program made is the user's own."""
        named = [command_in("agent", task.agent), *(command_in("scorer", s) for s in task.scorer)]
        assertions = code_in(task)
        commands = [*filter(None, named), *assertions]
        if task.source or not commands:
            return commands
        if not task.recorded:
            return [] if self.allows(BEGUN_HERE) else commands
        # A report cannot be taken back, so it is left out and does not stop the run.
        if assertions:  # anyone who reaches the server could send them
            raise BadField(task.where, "assert", "a report may hold no code.")
        if not (self._trusts_all or all(map(self.allows, commands))):
            raise BadField(task.where, "scorer", f"it takes --trust to run {commands[0]}")
        return commands
