"""A capability's evidence, and the order in which an audit takes it."""

from collections.abc import Collection, Sequence
from functools import cached_property

from sspe.core.data import Episode, Outcome, Task, seeded
from sspe.core.entries import NOTICEABLE
from sspe.core.likeness import Likeness
from sspe.methods.agent_kinds import Kind
from sspe.methods.cases import in_turn
from sspe.methods.gates.gain import WAVE
from sspe.methods.gates.ledger import Ledger, Note, version_of
from sspe.methods.memory import Memory

STREAM_DRAWN = 96  # tasks of a long stream that join the evidence, drawn anew at each change
OFTEN = 0.5  # a task that usually scores this much can show a loss
UNNOTED = Note()


class Evidence:
    """All of a capability's tasks that can be run again, bank and stream. None is held out."""

    def __init__(self, handle: str, memory: Memory, ledger: Ledger) -> None:
        self.handle, self.memory, self.ledger, self.step = handle, memory, ledger, memory.step
        self.account = ledger.account(handle)
        self.version = version_of(ledger.skill)

    @cached_property
    def tasks(self) -> list[Task]:
        catalog, step = self.step.catalog, self.step
        stream = () if catalog.discover else catalog.stream_of(self.handle)
        if len(stream) > STREAM_DRAWN:
            stream = seeded(step.settings.seed, self.ledger.changes).sample(stream, STREAM_DRAWN)
        banked = (task.identity for task in self.memory.bank(self.handle).tasks)
        # Identities are hashes, so this order is random, and the same for every candidate.
        return list(
            filter(self.usable, catalog.active(sorted({*banked, *self.account.notes, *stream})))
        )

    @cached_property
    def likeness(self) -> Likeness:
        return Likeness(self.tasks)

    def usable(self, task: Task) -> bool:
        rerunnable = task.recorded is None or self.step.rollouts.can_score(task)
        return rerunnable and task.identity not in self.step.withheld

    def note(self, task: Task) -> Note:
        return self.account.notes.get(task.identity, UNNOTED)

    def see(self, task: Task, outcome: Outcome, skill: str | None) -> Note:
        """Note a run under a skill that is, or was, in use."""
        known = self.note(task)
        changed = known.version != version_of(skill or "") or known.now != round(outcome.value, 3)
        note = self.account.see(
            task.identity, outcome.value, version_of(skill or ""), self.ledger.changes
        )
        if changed or note.suspect:
            note.suspect = note.fails and self.likeness.at_odds(task, outcome.execution.output)
        return note

    def for_gain(self, kind: Kind, shown: Collection[str]) -> list[Task]:
        """First those most like what the writer saw, and those that tend to fail."""
        close = self.likeness.closeness(task for task in self.tasks if task.identity in shown)

        def rank(task: Task) -> tuple[float, ...]:
            note = self.note(task)
            if kind == Kind.REPEATABLE:
                return note.now == 1, -close[task.identity], note.now is None
            return -close[task.identity], note.history(self.version) > 1 - OFTEN / 2

        unseen = [task for task in self.tasks if task.identity not in shown]
        # Were every proposal to begin on the same tasks, a lucky parent would stop them all.
        start = (self.account.misses + 2 * self.account.restorations) * WAVE % max(1, len(unseen))
        return sorted(unseen[start:] + unseen[:start], key=rank)

    def nearest(self, shown: Collection[str]) -> list[str]:
        """The tasks that are more like those shown than most are."""
        close = self.likeness.closeness(task for task in self.tasks if task.identity in shown)
        usual = sorted(close.values())[len(close) * 3 // 4] if close else 0
        return [task for task, closeness in close.items() if closeness > usual]

    def for_harm(self, kind: Kind, first: Collection[str], rotation: object) -> list[Task]:
        """First those that score now, above all the last fixed. Some places rotate."""

        def rank(task: Task) -> tuple[float, ...]:
            note = self.note(task)
            if kind == Kind.REPEATABLE:
                now = NOTICEABLE / 2 if note.now is None else min(note.now, OFTEN)
                return task.identity not in first, now == 0, -note.fixed, -now
            # The latest fixes were picked out by the very luck that a test would meet again.
            fixed = note.fixed * (note.version != self.version or note.fixed < self.ledger.changes)
            return -min(int(note.history(self.version) / OFTEN * 2), 2), -fixed * (
                kind == Kind.NOISY
            )

        ranked = sorted(self.tasks, key=rank)
        scoring = [task for task in ranked if self.note(task).now != 0 or kind != Kind.REPEATABLE]
        seeded(rotation).shuffle(scoring)
        lanes = 3 if kind == Kind.REPEATABLE else 7  # where luck counts, a new task costs more
        mixed = in_turn([*(ranked[lane::lanes] for lane in range(lanes)), scoring])
        return list({task.identity: task for task in mixed}.values())

    def open_failures(self) -> Sequence[Task]:
        """Stream tasks that failed when last run: the least shown first, and then the newest."""
        placements, tasks = self.step.catalog.placements, {t.identity: t for t in self.tasks}
        failing = [
            tasks[identity]
            for identity, note in reversed(self.account.notes.items())
            if note.fails and identity in tasks and placements[identity].role == "stream"
        ]
        return sorted(failing, key=lambda task: (self.note(task).shown, self.note(task).now))

    def sparing(self, failures: Sequence[Episode]) -> list[Episode]:
        """At most half of any set of like tasks, so that the others can judge the fix."""
        shown: dict[str, Episode] = {}
        for episode in failures:
            like = self.likeness.like(episode.task) if shown else {}
            if len(like.keys() & shown.keys()) < max(1, (len(like) + 1) // 2):
                shown[episode.task.identity] = episode
        return list(shown.values())
