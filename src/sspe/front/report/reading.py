"""A run as it stood at one moment, with the look-ups that the page needs."""

from dataclasses import dataclass
from functools import cache

from sspe.adapters.models import EMBEDDED
from sspe.core.entries import Mark, Measurement
from sspe.core.text import clip
from sspe.session.narration import capability_name
from sspe.store.folder import Run

TEXT_SHOWN = 600  # characters of an input or a reply


@dataclass(frozen=True)
class Reply:
    title: str
    passed: bool
    text: str
    feedback: str


@dataclass(frozen=True)
class Case:
    """A task, with replies to set side by side."""

    result: str
    label: str
    group: str
    input: str
    expected: str
    replies: list[Reply]


class Reading:
    def __init__(self, run: Run) -> None:
        self.journal = journal = run.journal
        self.title = run.folder.resolve().name
        self.settings = run.setup.settings
        # In this order, each part can refer only to what is read after it, however the run goes on.
        self.measurement = journal.last("held_out", Measurement)
        self.entries = list(journal.entries())
        self.catalog = run.catalog
        self.planned = journal.count("batch")
        self.spend = journal.spend()
        self.skill = cache(journal.skill)
        self.name = cache(lambda handle: capability_name(handle, self.catalog))
        self.current = self.skill(self.entries[-1].skill)
        self.steps = [entry for entry in self.entries if entry.kind == "step"]
        self.commits = sum(entry.changed for entry in self.steps)
        self.projections = sum(entry.projections for entry in self.entries)

    @property
    def model(self) -> str:
        model = self.settings.get("model") or self.settings.get("agent")
        return str(EMBEDDED if model in (None, "local") else model)

    def case(self, result: str, identity: str, group: str, marks: dict[str, Mark]) -> Case:
        task = self.catalog.task(identity)
        expected = " or ".join(task.answers) or "; ".join(task.expectations)
        return Case(
            result=result,
            label=clip(task.label, 80),
            group=group or task.group or "",
            input=clip(task.text, TEXT_SHOWN),
            expected=clip(expected, TEXT_SHOWN),
            replies=[self._reply(title, mark) for title, mark in marks.items()],
        )

    def _reply(self, title: str, mark: Mark) -> Reply:
        outcome = self.journal.outcome(mark.ref)
        feedback = "" if mark.hard else clip(outcome.score.feedback, TEXT_SHOWN // 2)
        return Reply(title, mark.hard, clip(outcome.execution.output, TEXT_SHOWN), feedback)
