"""What the parts of the default learner share in one step: the state, the tasks and the runs."""

from collections.abc import Iterable, Sequence

from sspe.core.data import Task
from sspe.core.rote import quoted
from sspe.core.skill import Skill
from sspe.evidence.runner import Runner
from sspe.evidence.sampling import Sample
from sspe.methods.memory import Memory
from sspe.methods.state import UNFILED, LearnerState
from sspe.methods.step import Step

RECENT = 48  # stream tasks in a capability's evidence, beside as many earlier ones


class Context:
    def __init__(self, step: Step, memory: Memory) -> None:
        self.step, self.memory = step, memory
        self.state = state = LearnerState.of(step.state)
        state.now_using(step.left or step.skill.digest)
        state.now_using(step.skill.digest)
        self.runner = Runner(step.rollouts, step.skill, state.noise, state.versions[:-1])
        self.batch: dict[str, list[Task]] = {}  # by capability
        self._evidence: dict[str, list[Task]] = {}
        self._more: dict[str, Task] = {}
        self._extra: set[str] = set()

    def evidence(self, handle: str) -> list[Task]:
        """A capability's tasks that can be run again, in a random order. None is held out.

        Of a long stream: the latest, an even spread of the rest, and those that it keeps watch on.
        """
        if handle not in self._evidence:
            stream, own = self.memory.stream(handle), self.state.capability(handle)
            stride = 2 ** ((max(len(stream) - RECENT, 1) - 1) // RECENT).bit_length()
            drawn = {*stream[:-RECENT:stride], *stream[-RECENT:]}
            drawn |= {task.identity for task in self.memory.bank(handle).tasks}
            drawn |= {task.identity for task in self.batch.get(handle, ())}
            watched = {*own.failing, *own.fixed} - drawn
            self._extra |= watched
            tasks = self.step.catalog.active(sorted(drawn | watched))  # identities are hashes
            self._evidence[handle] = list(filter(self.can_run, tasks))
        return self._evidence[handle]

    def add_evidence(self, tasks: Iterable[Task]) -> None:
        self._more |= {task.identity: task for task in tasks}

    def looked_at(self, handle: str) -> list[Task]:
        """The capability's tasks that this step may have run, pinned ones too."""
        more = (*self._more.values(), *self.step.catalog.pinned())
        tasks = [*self._evidence.get(handle, ()), *(t for t in more if self.handle_of(t) == handle)]
        return list({task.identity: task for task in tasks}.values())

    def handle_of(self, task: Task) -> str:
        if not self.step.catalog.discover:
            return self.step.catalog.handle_of(task)
        known = self.memory.capabilities.items()
        homes = (h for h, each in known if task.identity in (*each.members, *each.bank))
        return next(homes, UNFILED)

    def can_run(self, task: Task) -> bool:
        return task.recorded is None or self.step.rollouts.can_score(task)

    def pooled(self, handles: Iterable[str]) -> list[Task]:
        tasks = {task.identity: task for handle in handles for task in self.evidence(handle)}
        return [tasks[identity] for identity in sorted(tasks)]

    def sample(self, tasks: Sequence[Task], first: Sequence[Task] = ()) -> Sample:
        own = {task.identity for task in tasks}
        ordered = {task.identity: task for task in (*first, *tasks) if task.identity in own}
        return Sample.of(ordered.values(), self.runner.last_score, self._extra)


def unquoted(tasks: Sequence[Task], *skills: Skill) -> list[Task]:
    """Return the tasks that none of the skills quotes, as only those are evidence."""
    by_rote = {task for skill in skills for task in quoted(skill, tasks)}
    return [task for task in tasks if task.identity not in by_rote]
