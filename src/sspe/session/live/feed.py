"""A served run's recent reports and changes. Each look reads only what is new."""

from collections import Counter, deque
from itertools import islice
from typing import Literal, NamedTuple

from sspe.core.data import Task
from sspe.core.entries import Entry
from sspe.core.observation import Observation, superseded
from sspe.core.text import words
from sspe.evidence.table import Results
from sspe.session.approvals import Approvals
from sspe.session.settings import make_settings
from sspe.store.erasure import texts_of
from sspe.store.folder import Run
from sspe.store.journal import Tail
from sspe.store.records import Batch

MAX_REPLIES, MAX_HISTORY = 5000, 20
PinState = Literal["queued", "fixed", "waiting", "untried", "unfixed"]


class Reply(NamedTuple):
    receipt: str
    task: Task  # with all the feedback on this reply
    position: int  # of the latest word on it


class Feed:
    """Follows a run's reports and entries. Make a new one after an erasure."""

    def __init__(self, run: Run) -> None:
        self.run, self.approvals = run, Approvals(run)
        self.reports: set[str] = set()
        self.history: deque[Entry] = deque(maxlen=MAX_HISTORY)  # the newest first
        self.fruitless: Entry | None = None  # the last step that kept nothing, until one does
        self._replies: dict[str, Reply] = {}
        self._last_tried: dict[str, int] = {}  # entries, by pinned task
        self._batched: set[str] = set()
        self._unbatched: list[str] = []
        self._inbox = Tail(run.journal, "inbox", Observation)
        self._entries = Tail(run.journal, "entry", Entry)
        self._batches, self._streamed = Tail(run.journal, "batch", Batch), 0

    def refresh(self) -> None:
        for seen in self._inbox:
            if seen.task.recorded:
                self._add_report(seen)
        for entry in self._entries:
            self._add_entry(entry)
        self._batched.update(key for batch in self._batches for key in batch.tasks)
        catalog = self.run.catalog
        arrived, self._streamed = catalog.streamed[self._streamed :], len(catalog.streamed)
        unbatched = [key for key in (*self._unbatched, *arrived) if key not in self._batched]
        self._unbatched = [task.identity for task in catalog.active(unbatched)]

    def reports_needed(self) -> int:
        """Return the fewest rated reports that could fill the next batch."""
        catalog = self.run.catalog
        waiting = Counter(catalog.handle_of(catalog.task(key)) for key in self._unbatched)
        stored = self.run.setup.settings
        size = make_settings({n: stored.get(n) for n in ("batch_size", "gate", "method")}).min_batch
        return max(1, size - max(waiting.values(), default=0))

    def replies(self, search: str, most: int) -> list[Reply]:
        """Return the newest replies that have each word of the search, or a longer one."""
        wanted = words(search)

        def matches(reply: Reply) -> bool:
            text = " ".join(words(" ".join(texts_of(reply.task)))) if wanted else ""
            return all(word in text for word in wanted)

        return list(islice(filter(matches, reversed(self._replies.values())), most))

    def pin(self, reply: Reply) -> tuple[PinState, Entry | None] | None:
        """Tell what became of a pinned task, and in which step. None if it is not pinned."""
        placed = self.run.catalog.placements.get(reply.task.identity)
        if placed and placed.withdrawn:
            return None
        if not (placed and placed.task.pinned):
            return ("queued", None) if reply.task.pinned else None
        task = placed.task
        if placed.inbox < reply.position and superseded(task, reply.task).version != task.version:
            return "queued", None
        runs = Results(self.run.journal).history([task]).get(task.identity, {})
        passes = [score == 1 for score in runs.get(self.run.journal.head().skill, {}).values()]
        if passes and sum(passes) >= 2 * passes.count(False):  # as the fix itself was judged
            return "fixed", None
        entry = self.run.entry(self._last_tried.get(task.identity, 0))
        if not entry.number or (entry.time or 0) < (placed.time or 0):
            return "queued", None
        if entry.number in self.approvals.numbers():
            return "waiting", entry
        review = self.approvals.review(entry.number)
        passed = any(seen.mark.hard for seen in entry.batch if seen.task == task.identity)
        may_pass = passed or entry.changed or (review and review.approved)
        return "untried" if may_pass and not runs else "unfixed", entry

    def _add_report(self, seen: Observation) -> None:
        """Add a report, or merge feedback or a trace that was read again into its own."""
        task, receipt = seen.task, seen.receipt or seen.task.identity
        key = task.identity + task.id if task.id else receipt
        self.reports.add(key)
        if earlier := self._replies.get(key):
            receipt, task = earlier.receipt, superseded(earlier.task, task)
        self._replies[key] = Reply(receipt, task, self._inbox.position)
        if len(self._replies) > MAX_REPLIES:
            del self._replies[next(iter(self._replies))]

    def _add_entry(self, entry: Entry) -> None:
        if entry.changed or entry.kind in ("start", "approval", "rejection"):
            self.history.appendleft(entry)
        if entry.kind not in ("step", "revisit"):
            return
        if entry.changed or entry.admitted:
            self.fruitless = None
        elif entry.calls or not self.fruitless:  # a step that asked no model says less of why
            self.fruitless = entry
        fixed = [pair.task for attempt in entry.findings.attempts for pair in attempt.fixed]
        placements = self.run.catalog.placements
        for key in (*(seen.task for seen in entry.batch), *fixed, *entry.findings.filed):
            if placements[key].task.pinned:
                self._last_tried[key] = entry.number
