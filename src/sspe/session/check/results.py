"""What `check` returns. These fields are also the command's JSON."""

from sspe.core.data import Record
from sspe.core.stats import Comparison
from sspe.session.results import Spending


class GroupCheck(Comparison):
    regressed: bool


class TaskChange(Record):
    """A task on which the two skills differ, after `runs` executions in all."""

    id: str
    group: str
    input: str
    old_output: str
    new_output: str
    feedback: str  # on the failing side
    runs: int


class Repair(Record):
    """Without a `skill`, no repair passed, and `reason` says why."""

    reason: str
    skill: str | None = None
    path: str | None = None
    diff: str = ""  # from the edit to the repair
    groups: dict[str, GroupCheck] = {}  # the old skill against the repair  # noqa: RUF012


class CheckResult(Spending, Comparison):
    old: str
    new: str
    regressed: bool
    verdict: str
    groups: dict[str, GroupCheck]
    fixed: list[TaskChange]
    broke: list[TaskChange]
    repair: Repair | None = None
