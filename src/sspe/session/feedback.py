"""Let the judge score tasks by people's feedback, once it has shown that it agrees with them."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import chain

from sspe.adapters.scorers.feedback import FeedbackJudge
from sspe.adapters.scorers.judge import Judge, NoVerdict
from sspe.core.catalog import Catalog
from sspe.core.data import Execution, Recorded, Score, Task, percent
from sspe.core.errors import InputError
from sspe.core.feedback import LEAST_AGREEMENT, Agreement, enough_ratings
from sspe.runtime.budget import Budget, together
from sspe.session.settings import Settings

FEWEST, MOST = 5, 20  # replies of each kind that the judge is measured on
Rated = tuple[Task, Recorded]
Trial = Callable[[], Awaitable[Score]]
CURE = (
    "Choose a stronger --judge, make the corrections say what the reply should have been, or give "
    "a --scorer."
)


class FeedbackScoring:
    """Until the judge has passed, feedback only feeds diagnosis."""

    def __init__(
        self, settings: Settings, judge: Callable[[], Judge], notify: Callable[[str], None]
    ) -> None:
        self.settings, self._judge, self._notify = settings, judge, notify
        self.trusted = False
        self._said = ""
        self._unreadable = False  # the judge's replies. Asking again would only cost more.

    @cached_property
    def scorer(self) -> FeedbackJudge:
        return FeedbackJudge(self._judge())

    def scores(self, task: Task) -> bool:
        return self.trusted and self._needed_by(task)

    def assume(self, tasks: Iterable[Task]) -> None:
        """For a preview, which asks no model: as if the judge would pass."""
        listed = list(tasks)
        if any(map(self._needed_by, listed)) and self._has_judge():
            self.trusted = enough_ratings(*map(len, _sample(listed)))

    async def check(self, new: Sequence[Task], catalog: Catalog | None, budget: Budget) -> None:
        """Call it before `new` get their roles. Raises InputError for a judge that fails."""
        if self.trusted or self.settings.scorer:
            return
        placed = [p for p in catalog.placements.values() if not p.retired] if catalog else []
        tasks = list(chain((placement.task for placement in placed), new))
        needy = list(filter(self._needed_by, tasks))
        if not (needy and self._has_judge()):
            return
        fault, hopeless = await self._fault(tasks, budget)
        self.trusted = not fault
        if not fault:
            return
        banked = any(p.role != "stream" and self._needed_by(p.task) for p in placed)
        corrected = any(task.recorded and task.recorded.correction for task in needy)
        other_evidence = any(task.answers or task.expectations or task.scorer for task in tasks)
        if banked or (hopeless and corrected and not other_evidence):
            self._unreadable = False  # whoever tries again wants it asked again
            raise InputError(f"{fault} Nothing is admitted on its word, and no feedback is lost.")
        self._say(f"{fault} Until then, feedback only feeds diagnosis.")

    async def _fault(self, tasks: list[Task], budget: Budget) -> tuple[str, bool]:
        """Why the judge cannot be used, if it cannot; and whether more ratings would not help."""
        accepted, rejected = _sample(tasks)
        passed_before = budget.journal.count("agreement") and budget.journal.get(
            "agreement", self.scorer.fingerprint, Agreement
        )
        if not (passed_before or enough_ratings(len(accepted), len(rejected))):
            return (
                f"Too few ratings to measure the judge. It takes {FEWEST} liked replies and "
                f"{FEWEST} that were turned down, or {FEWEST} corrections."
            ), False
        name = self.scorer.judge.model_name
        agreement = passed_before or await self._measure(accepted, rejected, budget)
        if agreement is None:
            return f"The judge {name} gives no usable verdict. Choose another --judge.", True
        figure = (
            f"The judge {name} agrees with people's ratings {percent(agreement.share)} of the time "
            f"(chance is 50%): it passed {agreement.passed} of {agreement.accepted} accepted "
            f"replies, and failed {agreement.failed} of {agreement.rejected} that were turned down."
        )
        if agreement.near_chance:
            needed = percent(LEAST_AGREEMENT)
            return f"{figure} That is too near chance: it needs {needed}. {CURE}", True
        if not agreement.suffices:
            return f"{figure} On so few, that could be luck. Gather more ratings.", False
        budget.journal.append("agreement", self.scorer.fingerprint, agreement)
        self._say(figure)
        return "", False

    async def _measure(
        self, accepted: list[Rated], rejected: list[Rated], budget: Budget
    ) -> Agreement | None:
        """With the very questions that audits ask. The judge is not told of the rating."""

        async def passes(trial: Trial) -> bool:
            if self._unreadable:
                return False
            async with budget.slot():
                try:
                    return (await trial()).hard
                except NoVerdict:
                    self._unreadable = True
                    return False

        trials = [self._to_pass(*one) for one in accepted]
        trials += [self._to_fail(*one) for one in rejected]
        # One first: a model that is no judge would fail them all, several times each.
        results = [await passes(trials[0]), *await together(*map(passes, trials[1:]))]
        if self._unreadable:
            return None
        return Agreement(
            accepted=len(accepted),
            passed=results[: len(accepted)].count(True),
            rejected=len(rejected),
            failed=results[len(accepted) :].count(False),
        )

    def _to_pass(self, task: Task, run: Recorded) -> Trial:
        if run.correction:
            return partial(
                self.scorer.follows, task, Execution(output=run.correction), run.correction
            )
        return partial(self.scorer.no_worse, task, run.execution, run.execution)

    def _to_fail(self, task: Task, run: Recorded) -> Trial:
        if run.correction:
            return partial(self.scorer.follows, task, run.execution, run.correction)
        return partial(self.scorer.satisfies, task, run.execution)

    def _has_judge(self) -> bool:
        """An agent of the user's own needs no model to be evaluated."""
        settings = self.settings
        if lacking := settings.agent is not None and not (settings.model or settings.judge):
            self._say("To score new replies by thumbs and corrections, give a --judge.")
        return not lacking

    def _needed_by(self, task: Task) -> bool:
        return bool(task.standard) and not self.settings.scorer

    def _say(self, text: str) -> None:
        if text != self._said:
            self._said = text
            self._notify(text)


def _sample(tasks: Iterable[Task]) -> tuple[list[Rated], list[Rated]]:
    """Replies that the judge should pass, and replies that it should fail.

    Where likes are too few, corrections stand in as replies; where corrections are, bare
    thumbs-downs do.
    """
    latest = {
        task.identity: (task, task.recorded)
        for task in tasks
        if task.recorded and task.recorded.feedback and task.split != "held_out"
    }
    rated = [latest[key] for key in sorted(latest)]
    liked = [(task, run) for task, run in rated if run.liked and run.execution.output]
    corrected = [(task, run) for task, run in rated if run.correction]
    disliked = [
        (task, run)
        for task, run in rated
        if not (run.liked or run.correction) and any(one.liked is False for one in run.feedback)
    ]
    return (
        (liked if len(liked) >= FEWEST else liked + corrected)[:MOST],
        (corrected if len(corrected) >= FEWEST else corrected + disliked)[:MOST],
    )
