"""Score replies by people's feedback, once the judge has shown that it agrees with them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain

from sspe.adapters.scorers.judge import Judge, NoVerdict, score_of, tool_calls
from sspe.core.catalog import Catalog
from sspe.core.data import Execution, Recorded, Score, Task, digest
from sspe.core.errors import InputError
from sspe.core.feedback import MIN_AGREEMENT, Agreement, enough_ratings
from sspe.core.options import AdapterOptions
from sspe.core.text import percent
from sspe.runtime.budget import Budget, together

WORDING_VERSION = 1  # raise it when an expectation changes, so that old verdicts are not reused
FOLLOWS = "The reply follows this correction, which a person gave to an earlier reply: {}"
AS_GOOD = (
    "The reply is at least as good as this one{}, which a person accepted. Its wording may "
    "differ, but its facts and decisions must hold: {}"
)
MIN_RATED, MAX_RATED = 5, 20  # replies of each kind that the judge is measured on
MORE_RATED = 0.1  # growth of one kind of rating, before a judge that failed is measured again
Rated = tuple[Task, Recorded]
SATISFIES = "The reply is right, and is what the person asked for."  # for a bare thumbs-down
ADVICE = (
    "Choose a stronger --judge, make the corrections say what the reply should have been, or give "
    "a --scorer."
)


class FeedbackJudge:
    """Scores a new reply by a correction of an earlier one, or against a liked one."""

    def __init__(self, judge: Judge) -> None:
        self.judge = judge
        self.fingerprint = digest("feedback", judge.fingerprint, WORDING_VERSION)

    def check(self, task: Task) -> None:
        if not task.standard:
            raise ValueError("its reply was neither liked nor corrected")

    async def score(self, task: Task, execution: Execution) -> Score:
        assert task.recorded
        # The corrected reply itself is judged too. Were only new replies open to the judge's
        # mistakes, any rewording would seem a gain.
        if correction := task.recorded.correction:
            return await self.meets(task, execution, FOLLOWS.format(correction))
        if _work(execution) == _work(liked := task.recorded.execution):
            return Score(hard=True)
        return await self.no_worse(task, execution, liked)

    async def no_worse(self, task: Task, execution: Execution, liked: Execution) -> Score:
        """Ask with each reply shown first, so that a bias for one place passes nothing."""
        tools = ", ".join(dict.fromkeys(call.name for call in tool_calls(liked)))
        expectation = AS_GOOD.format(tools and f" (made with the tools {tools})", liked.output)
        score = await self.meets(task, execution, expectation)
        return await self.meets(task, execution, expectation, swapped=True) if score.hard else score

    async def meets(
        self, task: Task, execution: Execution, expectation: str, *, swapped: bool = False
    ) -> Score:
        verdicts = await self.judge.verdicts(task, execution, [expectation], swapped=swapped)
        return score_of([expectation], verdicts)


def _work(execution: Execution) -> object:
    calls = [(call.name, call.arguments) for call in tool_calls(execution)]
    return execution.output.strip(), calls, execution.files


class FeedbackScoring:
    """Measures the judge against ratings. Until it passes, feedback only informs the writer."""

    def __init__(
        self, settings: AdapterOptions, judge: Callable[[], Judge], notify: Callable[[str], None]
    ) -> None:
        self.settings, self._judge, self._notify = settings, judge, notify
        self.trusted = False
        self._last_notice = ""
        self._unreadable = False  # the judge's replies, so asking again would only cost more
        self._failed_on: Counter[object] = Counter()  # the ratings of each kind at that time
        self._rated_since: Counter[object] = Counter()
        self._agreements = 0  # stored at that time. Another process may measure the judge too.

    @cached_property
    def scorer(self) -> FeedbackJudge:
        return FeedbackJudge(self._judge())

    def scores(self, task: Task) -> bool:
        """Whether feedback scores this task. Its owner vouches for a pinned one."""
        return self._needed_by(task) and (self.trusted or task.pinned)

    def assume(self, tasks: Iterable[Task]) -> None:
        """Act as if the judge had passed. This is for a preview, which asks no model."""
        listed = list(tasks)
        if any(map(self._needed_by, listed)) and self._has_judge():
            self.trusted = enough_ratings(*map(len, _sample(listed)))

    async def check(self, new: Sequence[Task], catalog: Catalog | None, budget: Budget) -> None:
        """Measure the judge before `new` get their roles. Raises InputError if it fails."""
        if self.trusted or self.settings.scorer:
            return
        self._rated_since += _kinds(new)
        grown = (n > MORE_RATED * self._failed_on[kind] for kind, n in self._rated_since.items())
        passed_elsewhere = budget.journal.count("agreement") > self._agreements
        if self._failed_on and not (any(grown) or passed_elsewhere):
            return  # or each round of a live run would read every task
        rated = (catalog.placements[key] for key in catalog.rated) if catalog else ()
        candidates = chain(new, (p.task for p in rated if not p.retired))
        if not (any(map(self._depends, candidates)) and self._has_judge()):
            return
        placed = [p for p in catalog.placements.values() if not p.retired] if catalog else []
        tasks = [*(placement.task for placement in placed), *new]
        fault, hopeless = await self._fault(tasks, budget)
        self.trusted = not fault
        if not fault:
            return
        audited = any(self._needed_by(p.task) for p in placed if p.role != "stream")
        dependent = filter(self._depends, tasks)
        corrected = any(task.recorded and task.recorded.correction for task in dependent)
        other_evidence = any(task.answers or task.expectations or task.scorer for task in tasks)
        if audited or (hopeless and corrected and not other_evidence):
            self._unreadable = False  # whoever tries again wants it asked again
            raise InputError(f"{fault} Nothing is admitted on its word, and no feedback is lost.")
        self._failed_on, self._rated_since = _kinds(tasks), Counter()
        self._agreements = budget.journal.count("agreement")
        self._notify_once(f"{fault} Until then, feedback only informs the writer.")

    async def _fault(self, tasks: list[Task], budget: Budget) -> tuple[str, bool]:
        """Why the judge cannot be used, if it cannot; and whether more ratings would not help."""
        accepted, rejected = _sample(tasks)
        passed_before = budget.journal.count("agreement") and budget.journal.get(
            "agreement", self.scorer.fingerprint, Agreement
        )
        if not (passed_before or enough_ratings(len(accepted), len(rejected))):
            return (
                f"Too few ratings to measure the judge. It takes {MIN_RATED} liked replies and "
                f"{MIN_RATED} that were turned down, or {MIN_RATED} corrections."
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
            needed = percent(MIN_AGREEMENT)
            return f"{figure} That is too near chance: it needs {needed}. {ADVICE}", True
        if not agreement.suffices:
            return f"{figure} On so few, that could be luck. Gather more ratings.", False
        budget.journal.append("agreement", self.scorer.fingerprint, agreement)
        self._notify_once(figure)
        return "", False

    async def _measure(
        self, accepted: list[Rated], rejected: list[Rated], budget: Budget
    ) -> Agreement | None:
        """Put the audits' own questions to the judge, without telling it the ratings."""
        trials = [(*one, True) for one in accepted] + [(*one, False) for one in rejected]
        # One first: a model that is no judge would fail them all, several times each.
        results = [await self._agrees(budget, *trials[0])]
        results += await together(*(self._agrees(budget, *trial) for trial in trials[1:]))
        if self._unreadable:
            return None
        passed, failed = sum(results[: len(accepted)]), sum(results[len(accepted) :])
        return Agreement(
            accepted=len(accepted), passed=passed, rejected=len(rejected), failed=failed
        )

    async def _agrees(self, budget: Budget, task: Task, run: Recorded, good: bool) -> bool:
        """Whether the judge passes a good reply, or fails a bad one."""
        if self._unreadable:
            return False
        reply = Execution(output=run.correction) if good and run.correction else run.execution
        expectation = FOLLOWS.format(run.correction) if run.correction else SATISFIES
        async with budget.slot():
            try:
                if good and not run.correction:
                    return (await self.scorer.no_worse(task, reply, reply)).hard
                return (await self.scorer.meets(task, reply, expectation)).hard == good
            except NoVerdict:
                self._unreadable = True
                return False

    def _has_judge(self) -> bool:
        settings = self.settings
        if lacking := settings.agent is not None and not (settings.model or settings.judge):
            self._notify_once("To score new replies by thumbs and corrections, give a --judge.")
        return not lacking

    def _needed_by(self, task: Task) -> bool:
        return bool(task.standard) and not self.settings.scorer

    def _depends(self, task: Task) -> bool:
        """Whether the task can be scored only once the judge has passed."""
        return self._needed_by(task) and not task.pinned

    def _notify_once(self, text: str) -> None:
        if text != self._last_notice:
            self._last_notice = text
            self._notify(text)


def _kinds(tasks: Iterable[Task]) -> Counter[object]:
    """Count the replies that were liked, corrected and only turned down."""
    runs = (task.recorded for task in tasks if task.recorded and task.recorded.feedback)
    return Counter((run.liked, bool(run.correction)) for run in runs)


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
    accepted = liked if len(liked) >= MIN_RATED else liked + corrected
    rejected = corrected if len(corrected) >= MIN_RATED else corrected + disliked
    return accepted[:MAX_RATED], rejected[:MAX_RATED]
