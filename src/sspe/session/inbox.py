"""What applications report. Any process may add to a run's inbox, without the run's lock."""

import time
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sspe.adapters.agents.answers import read_answer
from sspe.adapters.scorers import scorer_specs
from sspe.adapters.scorers.builtin import COMPARISONS, BuiltinScorer
from sspe.adapters.scorers.custom import read_score
from sspe.adapters.tasks.fields import make_task
from sspe.adapters.traces.ratings import read_liked
from sspe.core.data import Feedback, Recorded, Score, Task
from sspe.core.errors import InputError
from sspe.core.feedback import verdict
from sspe.core.observation import Observation, revised
from sspe.session.settings import make_settings
from sspe.store.folder import Run

READING = ("metadata", "scorer", "placeholders", "agent")  # the options that shape a report


class Receipt(NamedTuple):
    id: str  # for later feedback on this very reply
    new: bool  # False if the input was reported before


class Inbox:
    def __init__(self, run: Run) -> None:
        self.run = run
        stored = run.setup.settings
        self.settings = make_settings({name: stored.get(name) for name in READING})

    def report(
        self,
        input: str | Sequence[Mapping[str, Any]],
        output: Any,
        *,
        score: Any = None,
        correction: str | None = None,
        liked: Any = None,
        comment: str | None = None,
        trace: Sequence[Any] = (),
        skill: str | None = None,
        rated: bool = True,
        **fields: Any,
    ) -> Receipt:
        """`skill` is a digest. Unless it must be `rated`, a report may wait for its feedback."""
        if "comment" in (self.settings.metadata or ()) and comment is not None:
            fields["comment"], comment = comment, None
        task = make_task({"input": input, **fields}, self.settings, None, 1, self.settings.columns)
        try:
            execution = read_answer({"output": output, "trace": trace})
        except ValueError as error:
            raise InputError(f"Cannot report this task: {error}.") from error
        marks, feedback = _said(score, correction, liked, comment)
        if rated and not (marks or task.answers or task.expectations):
            raise InputError(
                "A reported task needs a `score`, `liked`, a `correction` or an `expected` answer."
            )
        recorded = Recorded(execution=execution, score=marks, skill=skill, feedback=feedback)
        return self.add(revised(task, recorded=recorded))

    def feedback(
        self,
        id: str,
        *,
        score: Any = None,
        correction: str | None = None,
        liked: Any = None,
        comment: str | None = None,
        expected: Any = None,
    ) -> Receipt:
        """On an earlier report. Raises KeyError if there is none with this id."""
        first = self.run.journal.get("inbox", id, Observation)
        if first is None or first.task.recorded is None:
            raise KeyError(id)
        marks, feedback = _said(score, correction, liked, comment)
        if not feedback and expected is None:
            raise InputError("Feedback needs a score, liked, correction, comment or expected.")
        answer = make_task({"input": "-", "expected": expected}, make_settings({}), None, 1)
        recorded = first.task.recorded.model_copy(update={"score": marks, "feedback": feedback})
        said = {"expected": answer.expected, "expectations": (), "time": None}
        return self.add(revised(self.run.located(first.task), recorded=recorded, **said))

    def add(self, task: Task) -> Receipt:
        """It is on disk when this returns."""
        if not (task.recorded and task.recorded.score) and (task.answers or task.expectations):
            self._refuse_unscorable(task)
        kept = revised(task, files=tuple(map(self.run.keep, task.files)))
        seen, key = Observation(task=kept, time=time.time()), task.identity
        if not (new := self.run.journal.append("inbox", key, seen)):
            key = f"{key}-{uuid.uuid4().hex[:12]}"
            self.run.journal.append("inbox", key, seen)
        return Receipt(key, new)

    def _refuse_unscorable(self, task: Task) -> None:
        """While the caller can still correct it. The user's own scorers may not be loaded here."""
        for spec in scorer_specs(task, self.settings):
            if spec.partition(":")[0] in COMPARISONS:
                try:
                    BuiltinScorer(spec).check(task)
                except ValueError as error:
                    raise InputError(f"Cannot report this task: {error}.") from error


def _said(
    score: Any, correction: Any, liked: Any, comment: Any
) -> tuple[Score | None, tuple[Feedback, ...]]:
    try:
        marks = None if score is None else read_score(score)
    except ValueError as error:
        raise InputError(f"Cannot report this task: {error}.") from error
    thumb = read_liked(liked)
    if liked is not None and thumb is None:
        raise InputError(f"`liked` must be true or false, not {liked!r:.80}.")
    if thumb is None and marks:
        thumb = marks.hard
    correction, comment = str(correction or ""), str(comment or "")
    if thumb is None and not (correction or comment):
        return None, ()
    feedback = (
        Feedback(liked=False if correction else thumb, correction=correction, comment=comment),
    )
    return (marks if marks and not correction else verdict(feedback)), feedback
