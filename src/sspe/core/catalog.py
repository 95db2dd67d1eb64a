"""A run's tasks with their roles, and the banks that follow from them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from pydantic import Field

from sspe.core.data import Bank, Record, Role, Task
from sspe.core.families import Families

ROLES_BY_USE: tuple[Role, ...] = ("held_out", "bank", "stream")


class Placement(Record):
    """A task with the role that it got on first sight. A correction is a later placement."""

    task: Task
    role: Role
    pool: str = ""  # the group whose boundary it follows; small groups share one
    retired: bool = False
    withdrawn: bool = False  # retired by a person, so only a new answer brings it back
    time: float | None = None  # when it joined, or its answer last changed
    source: str | None = None  # of its latest observation. None in format 1.
    overruled: dict[str, str] = Field(default_factory=dict)  # source -> what it said before that
    inbox: int = 0  # reports up to this position are part of it
    again: int = 0  # extra passes through the stream, one for each late correction

    @property
    def keeps_its_id(self) -> bool:
        """A line that was edited in its file leaves its id to the new version."""
        return not self.task.erased and (self.withdrawn or not self.retired)


class Catalog:
    def __init__(self, *, discover: bool = False, in_sample: bool = False) -> None:
        self.discover = discover  # bank tasks are a reserve that the memory operator files
        self.in_sample = in_sample  # every task is both streamed and audited
        self.has_triggers = False
        self.rated: dict[str, None] = {}  # identities of all that feedback ever had to score
        self.placements: dict[str, Placement] = {}
        self.pool_of_group: dict[str | None, str] = {}
        self.counts: dict[str, Counter[Role]] = defaultdict(Counter)
        self.handles: dict[str, str] = {}  # pool -> opaque handle
        self.streamed: list[str] = []  # identities, in the order that they came
        self.arrivals: list[str] = []  # likewise, and once more after each change
        self.bank_order: dict[str, int] = {}  # identity -> place among all bank tasks
        self._banked: dict[str, list[str]] = defaultdict(list)
        self._streams: dict[str, list[str]] = defaultdict(list)
        self.identity_of_row: dict[str, str] = {}
        self.identity_of_input: dict[str, str] = {}  # of tasks that are now shown differently
        self.corrected: set[str] = set()  # identities of those that have had another version
        self.records = 0  # placements so far, corrections included
        self._pinned: dict[str, None] = {}  # all that ever were
        self._families = Families()
        self._unindexed: list[Task] = []  # a plain resume never asks for families

    def add(self, placement: Placement) -> None:
        task, pool = placement.task, placement.pool
        earlier = self.placements.get(task.identity)
        self.placements[task.identity] = placement
        self.records += 1
        if earlier and earlier.task.version != task.version:
            self.corrected.add(task.identity)
        if earlier and not earlier.retired:
            self.counts[earlier.pool][earlier.role] -= 1
        self.counts[pool][placement.role] += not placement.retired
        if task.pinned:
            self._pinned[task.identity] = None
        if task.standard:
            self.rated[task.identity] = None
        if task.row:
            self.identity_of_row[task.row] = task.identity
        if task.shown_as:
            self.identity_of_input[task.shown_as] = task.identity
        if not task.erased:
            self._unindexed.append(task)
        self.has_triggers |= task.should_trigger is not None
        self.pool_of_group.setdefault(task.group, pool)
        handle = self.handles.setdefault(pool, f"C{len(self.handles) + 1}")
        if placement.role == "stream":
            self.arrivals.append(task.identity)
        if earlier is None or earlier.role != placement.role:  # a held-out task may be released
            if placement.role == "stream":
                self.streamed.append(task.identity)
                self._streams[handle].append(task.identity)
            if placement.role == "bank" or self.in_sample:
                self._banked[handle].append(task.identity)
                self.bank_order[task.identity] = len(self.bank_order)

    def recognize(self, task: Task) -> Task:
        """The task under its first identity, if the run has had its input under another."""
        identity = self.identity_of_input.get(task.input_key)
        return task.known_by(identity) if identity else task

    @property
    def families(self) -> Families:
        self._families.add(self._unindexed)
        self._unindexed.clear()
        return self._families

    def family_role(self, task: Task) -> Role | None:
        """The role of a task's known relatives. It is held out only if they all are."""
        relatives = map(self.placements.get, self.families.of(task.identity))
        return max((p.role for p in relatives if p), default=None, key=ROLES_BY_USE.index)

    def task(self, identity: str) -> Task:
        return self.placements[identity].task

    def active(self, identities: Iterable[str]) -> list[Task]:
        placements = (self.placements[identity] for identity in identities)
        return [placement.task for placement in placements if not placement.retired]

    def tasks(self) -> list[Task]:
        return [placement.task for placement in self.placements.values() if not placement.retired]

    def pinned(self) -> list[Task]:
        return [task for task in self.active(self._pinned) if task.pinned]

    def with_role(self, role: Role) -> list[Task]:
        return [p.task for p in self.placements.values() if p.role == role and not p.retired]

    def handle_of(self, task: Task) -> str:
        """The anonymous boundary that a task falls in."""
        return self.handles[self.placements[task.identity].pool]

    def stream_of(self, handle: str) -> Sequence[str]:
        """Identities in the order that they came, retired ones too."""
        return self._streams.get(handle, ())

    def bank(self, handle: str) -> Bank:
        return Bank(handle, tuple(self.active(self._banked.get(handle, []))))

    def outlives_its_bank(self, handle: str) -> bool:
        """A full bank takes no new task, so retiring a group's old tasks can leave it none."""
        emptied = handle in self._banked and not self.bank(handle).tasks
        return emptied and any(not self.placements[t].retired for t in self.stream_of(handle))

    def banks(self) -> list[Bank]:
        return [bank for handle in self.handles.values() if (bank := self.bank(handle)).tasks]

    def reserve(self) -> list[Task]:
        """Every bank task, whatever its capability."""
        return [task for bank in self.banks() for task in bank.tasks]
