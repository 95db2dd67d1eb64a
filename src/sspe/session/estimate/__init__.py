"""Estimate what a run or an evaluation will spend, from the tasks and the settings alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from sspe.adapters.agents import TOOLS_WARNING
from sspe.adapters.scorers import scorer_specs
from sspe.adapters.scorers.feedback import MAX_RATED
from sspe.core.data import Task
from sspe.core.entries import Measurement
from sspe.core.skill import Skill
from sspe.core.text import count_tokens
from sspe.methods.gates.careful.budget import default_budget, expected_executions
from sspe.methods.state import LearnerState
from sspe.runtime.retries import RetryingModel
from sspe.session.engine import Engine
from sspe.session.estimate.futility import warnings_of_futility
from sspe.session.results import Estimate
from sspe.session.setup import with_writer
from sspe.store.folder import Run
from sspe.store.records import Batch

REPLY_TOKENS = 100
FILE_TOKENS = 1000  # about what a provider bills for an image
PROMPT_TOKENS = 400  # an operator's own instructions
GROWTH_TOKENS = 600  # what a skill typically gains
GUESSED_CAPABILITIES = 5  # under discovery, until more are known
SPREAD = 3  # of an estimate's high end over its low end
RUNS_A_CALL = 60  # executions for each call to the writer
ROUTED_BANKS = 2  # historical ones that the paper's gate audits
UNAUDITED_METHODS = ("static", "append-failures", "skillgrad")


@dataclass
class Tally:
    rollouts: float = 0
    calls: float = 0
    # By model: the calls, the tokens read and the tokens written
    used: dict[RetryingModel | None, list[float]] = field(default_factory=dict)

    def add(self, model: RetryingModel | None, count: float, read: float, written: float) -> None:
        sums = self.used.setdefault(model, [0, 0, 0])
        sums[:] = sums[0] + count, sums[1] + count * read, sums[2] + count * written

    @property
    def tokens(self) -> int:
        return round(sum(read + written for _, read, written in self.used.values()))

    def cost(self, rollout_cost: float | None) -> float | None:
        total = 0.0
        for model, (count, read, written) in self.used.items():
            if not count:
                continue
            # Priced a call at a time: some providers charge more for one very long request.
            each = model.price(round(read / count), round(written / count)) if model else None
            each = rollout_cost if each is None else each
            if each is None:
                return None
            total += count * each
        return total


def estimate_evaluation(
    engine: Engine, skill: Skill, tasks: Sequence[Task], times: float = 1
) -> Estimate:
    tally = Tally()
    _execute(tally, engine, tasks, times * len(tasks), skill.tokens)
    return _result(engine, 0, tally, tally, tasks)


def estimate_evaluations(
    sides: Sequence[tuple[Engine, Skill]], tasks: Sequence[Task], *, least: float = 1, most: float
) -> Estimate:
    """Each side on every task, from `least` to `most` times."""
    likely, worst = Tally(), Tally()
    for engine, skill in sides:
        _execute(likely, engine, tasks, least * len(tasks), skill.tokens)
        _execute(worst, engine, tasks, most * len(tasks), skill.tokens)
    return _result(sides[-1][0], 0, likely, worst, tasks)


def estimate_run(run: Run, engine: Engine, planned: int) -> Estimate:
    done, catalog, settings = run.journal.snapshot().steps, run.catalog, engine.settings
    batches = [catalog.active(batch.tasks) for _, batch in run.journal.read("batch", Batch)]
    tasks, notes = [task for batch in batches for task in batch], []
    least, most = Tally(), Tally()
    sizes = run.skill.tokens, run.skill.tokens + min(3 * GROWTH_TOKENS, settings.max_skill_tokens)
    usual = min(run.skill.tokens + GROWTH_TOKENS, sizes[1])  # two extremes would multiply
    for tally, size, worst in zip((least, most), sizes, (False, True), strict=True):
        if settings.needs_banks:
            _score(tally, run, engine, batches[done:], size, worst=worst)
            _step_through(tally, run, engine, batches, size, worst=worst)
        elif tasks:
            _learn(tally, run, engine, batches[done:], usual, worst=worst)
    if not settings.needs_banks:
        notes.append(
            "Most runs fall in this range. With little to learn, a run costs less. Hard tasks and "
            f"varying results can take the whole budget of {default_budget(catalog):,} executions."
        )
    result = _result(engine, planned - done, least, most, tasks)
    notes = [*warnings_of_futility(run, engine, planned), *notes, *result.notes]
    return result.model_copy(update={"notes": notes})


def _learn(
    tally: Tally, run: Run, engine: Engine, batches: list[list[Task]], size: int, *, worst: bool
) -> None:
    """The default learner, which stops at its budget, or sooner when little more can be gained."""
    snapshot, tasks = run.journal.snapshot(), run.catalog.with_role("stream")
    measured = run.journal.last("held_out", Measurement)
    _score(tally, run, engine, batches, size, worst=True)
    if tasks and (batches or not measured or measured.entry != snapshot.entry):
        spent = LearnerState.of(snapshot.state).executions
        writes_rules = with_writer(engine.settings).writes_rules
        high = max(
            expected_executions(run.catalog, writes_rules=writes_rules) - spent,
            2 * sum(map(len, batches)),
        )
        more = max(0.0, (high if worst else math.ceil(high / SPREAD)) - tally.rollouts)
        _execute(tally, engine, tasks, more, size)
        _write(tally, engine, tasks, size, candidates=math.ceil(more / RUNS_A_CALL))


def _score(
    tally: Tally, run: Run, engine: Engine, batches: list[list[Task]], size: int, *, worst: bool
) -> None:
    """The batches still to come, and the held-out tasks."""
    if fresh := [task for batch in batches for task in batch if task.recorded is None]:
        _execute(tally, engine, fresh, len(fresh), size)
    catalog, measured = run.catalog, run.journal.last("held_out", Measurement)
    if held_out := catalog.with_role("stream" if catalog.in_sample else "held_out"):
        known = {pair.task for pair in measured.pairs} if measured else set()
        new = sum(task.identity not in known for task in held_out)
        moves = batches or not measured or measured.entry != run.journal.snapshot().entry
        most = new + (len(held_out) if moves else new)
        least = 0 if catalog.in_sample else new
        _execute(tally, engine, held_out, most if worst else least, size)


def _step_through(
    tally: Tally, run: Run, engine: Engine, batches: list[list[Task]], size: int, *, worst: bool
) -> None:
    """The paper's gate and the baselines, which audit whole banks once a batch."""
    settings, catalog, done = engine.settings, run.catalog, run.journal.snapshot().steps
    repairs = settings.repairs if worst else 0
    banks = {bank.handle: len(bank.tasks) for bank in catalog.banks()}
    if catalog.discover:
        share = min(settings.bank_size, len(catalog.reserve()) // GUESSED_CAPABILITIES + 1)
        banks = {f"C{number + 1}": share for number in range(GUESSED_CAPABILITIES)}
    reached = set(banks) if catalog.discover else set()
    for index, tasks in enumerate(batches):
        current = {catalog.handle_of(task) for task in tasks}
        first_visit = sum(banks.get(handle, 0) for handle in current - reached)
        reached |= current
        if index < done or not tasks:
            continue
        old = sorted((banks.get(handle, 0) for handle in reached - current), reverse=True)
        routed = old[:ROUTED_BANKS] if settings.method == "sspe" else []
        suite = sum(banks.get(handle, 0) for handle in current) + sum(routed)
        if settings.method not in UNAUDITED_METHODS:
            parents = suite if worst or index == done else first_visit
            _execute(tally, engine, tasks, (1 + repairs) * suite + parents, size)
        if settings.method not in ("static", "append-failures"):
            failures = len(tasks) if worst else len(tasks) // 2
            _write(tally, engine, tasks, size, candidates=1 + repairs, diagnoses=failures, notes=3)


def _mean_tokens(tasks: Sequence[Task]) -> float:
    return fmean(count_tokens(task.text) + FILE_TOKENS * len(task.files) for task in tasks)


def _execute(tally: Tally, engine: Engine, tasks: Sequence[Task], count: float, skill: int) -> None:
    settings, length = engine.settings, _mean_tokens(tasks)
    tally.rollouts += count
    tally.add(
        None if settings.agent else engine.models.executor(), count, skill + length, REPLY_TOKENS
    )
    if judged := sum(_judge_calls(engine, task) for task in tasks) / len(tasks):
        judge = engine.models.judge()
        tally.calls += count * judged
        tally.add(judge, count * judged, PROMPT_TOKENS + length + REPLY_TOKENS, 2 * REPLY_TOKENS)


def _judge_calls(engine: Engine, task: Task) -> int:
    """For one execution. A liked reply is compared in both orders."""
    if engine.feedback.scores(task):
        return 1 if task.recorded and task.recorded.correction else 2
    return int("judge" in scorer_specs(task, engine.settings))


def _write(
    tally: Tally,
    engine: Engine,
    tasks: list[Task],
    skill: int,
    *,
    candidates: int,
    diagnoses: int = 0,
    notes: int = 0,
) -> None:
    """`notes`: the paper's calls for momentum, memory and risk."""
    settings, case = with_writer(engine.settings), _mean_tokens(tasks) + 2 * REPLY_TOKENS
    shown = min(case * min(len(tasks), settings.max_batch), settings.context_tokens)
    calls: list[tuple[float, float, int]] = [(min(notes, 1), PROMPT_TOKENS, 20)]
    if settings.writer == "rewrite":
        calls = [
            (diagnoses, PROMPT_TOKENS + skill + case, REPLY_TOKENS),
            (notes, PROMPT_TOKENS + shown, 3 * REPLY_TOKENS),
            (candidates, PROMPT_TOKENS + shown + 2 * skill, skill + REPLY_TOKENS),
        ]
    for count, read, written in calls:
        tally.calls += count
        tally.add(engine.models.writer(), count, read, written)


def _result(
    engine: Engine, steps: int, likely: Tally, worst: Tally, tasks: Sequence[Task]
) -> Estimate:
    settings = engine.settings
    notes = [f"Replies are assumed to be {REPLY_TOKENS} tokens. An estimate is no cap."]
    if settings.agent or any(task.agent for task in tasks):
        notes += [
            TOOLS_WARNING,
            "An agent that takes several turns uses more tokens than this shows.",
        ]
    if engine.feedback.trusted:
        notes.append(f"Measuring the judge takes up to {3 * MAX_RATED} more model calls, once.")
    if likely.cost(settings.rollout_cost) is None:
        notes.append("The cost is unknown. Give --rollout-cost, or budget with --max-tokens.")
    return Estimate(
        steps=steps,
        rollouts=round(likely.rollouts),
        rollouts_high=round(worst.rollouts),
        model_calls=round(likely.calls),
        tokens=likely.tokens,
        tokens_high=worst.tokens,
        cost=likely.cost(settings.rollout_cost),
        cost_high=worst.cost(settings.rollout_cost),
        notes=notes,
    )
