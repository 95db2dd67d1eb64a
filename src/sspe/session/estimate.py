"""Estimate what a run or an evaluation will spend, from the tasks and the settings alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sspe.adapters.agents import TOOLS_WARNING
from sspe.adapters.scorers import scorer_specs
from sspe.core.data import Task
from sspe.core.skill import Skill
from sspe.core.text import count_tokens
from sspe.methods.gates.careful import MOST_CAPABILITIES
from sspe.methods.gates.gain import MOST_RUNS
from sspe.runtime.retries import RetryingModel
from sspe.session.engine import Engine
from sspe.session.results import Estimate
from sspe.session.setup import with_writer
from sspe.store.folder import Run
from sspe.store.journal import Batch

REPLY_TOKENS = 100
FILE_TOKENS = 1000  # about what a provider bills for an image
PROMPT_TOKENS = 400  # an operator's own instructions
GROWTH_TOKENS = 600  # what a skill typically gains
DISPUTED = 0.25  # share of audited tasks on which the two sides differ
GUESSED_CAPABILITIES = 4
UNAUDITED_METHODS = ("static", "append-failures", "skillgrad")


@dataclass
class Tally:
    rollouts: float = 0
    calls: float = 0
    used: dict[RetryingModel | None, list[float]] = field(
        default_factory=dict
    )  # count, read, written

    def add(self, model: RetryingModel | None, count: float, read: float, written: float) -> None:
        sums = self.used.setdefault(model, [0, 0, 0])
        sums[:] = sums[0] + count, sums[1] + count * read, sums[2] + count * written

    @property
    def tokens(self) -> int:
        return round(sum(read + written for _, read, written in self.used.values()))

    def cost(self, rollout_cost: float | None) -> float | None:
        total = 0.0
        for model, (count, read, written) in self.used.items():
            # Priced a call at a time: some providers charge more for one very long request.
            each = (
                model.price(round(read / count), round(written / count))
                if model and count
                else None
            )
            each = rollout_cost if each is None else each
            if each is None and count:
                return None
            total += count * (each or 0)
        return total


def estimate_evaluation(
    engine: Engine, skill: Skill, tasks: Sequence[Task], times: float = 1
) -> Estimate:
    tally = Tally()
    _execute(tally, engine, tasks, times * len(tasks), skill.tokens)
    return _result(engine, 0, tally, tally, tasks)


def estimate_evaluations(
    sides: Sequence[tuple[Engine, Skill]], tasks: Sequence[Task], *, most: float
) -> Estimate:
    """Each side on every task: once, and at the most `most` times."""
    likely, worst = Tally(), Tally()
    for engine, skill in sides:
        _execute(likely, engine, tasks, len(tasks), skill.tokens)
        _execute(worst, engine, tasks, most * len(tasks), skill.tokens)
    return _result(sides[-1][0], 0, likely, worst, tasks)


def estimate_run(run: Run, engine: Engine, planned: int) -> Estimate:
    done, catalog = run.journal.snapshot().steps, run.catalog
    batches = [catalog.active(batch.tasks) for _, batch in run.journal.read("batch", Batch)]
    likely, worst = (_tally(run, engine, batches, done, worst=worst) for worst in (False, True))
    return _result(engine, planned - done, likely, worst, [task for b in batches for task in b])


def _tally(run: Run, engine: Engine, batches: list[list[Task]], done: int, *, worst: bool) -> Tally:
    settings, catalog, tally = with_writer(engine.settings), run.catalog, Tally()
    size = min(run.skill.tokens + GROWTH_TOKENS * (1 + 2 * worst), settings.max_skill_tokens)
    candidates = 1 + worst * settings.repairs
    careful = settings.gate == "careful"
    sizes = {bank.handle: len(bank.tasks) for bank in catalog.banks()}
    if catalog.discover:
        share = min(settings.bank_size, len(catalog.reserve()) // GUESSED_CAPABILITIES + 1)
        sizes = {f"C{number + 1}": share for number in range(GUESSED_CAPABILITIES)}
    reached = (
        set(sizes) if catalog.discover or (careful and run.journal.snapshot().policy) else set()
    )
    for index, tasks in enumerate(batches):
        current = {catalog.handle_of(task) for task in tasks}
        first_visit = sum(sizes.get(handle, 0) for handle in current - reached)
        reached |= current
        if index < done or not tasks:
            continue
        old = sorted((sizes.get(handle, 0) for handle in reached - current), reverse=True)
        most = 0 if settings.method != "sspe" else MOST_CAPABILITIES if careful else 2
        suite = sum(sizes.get(handle, 0) for handle in current) + sum(old[:most])
        audits: float = candidates * suite + (suite if worst or index == done else first_visit)
        if careful and worst:
            audits += candidates * (2 * len(tasks) + DISPUTED * suite * 2 * (MOST_RUNS - 1))
        fresh = sum(task.recorded is None for task in tasks)
        _execute(
            tally, engine, tasks, fresh + audits * (settings.method not in UNAUDITED_METHODS), size
        )
        if settings.method not in ("static", "append-failures"):
            _write(tally, engine, tasks, size, candidates, worst=worst)
    if held_out := catalog.with_role("stream" if catalog.in_sample else "held_out"):
        _execute(tally, engine, held_out, 2 * len(held_out), size)
    return tally


def _mean_tokens(tasks: Sequence[Task]) -> float:
    return sum(count_tokens(task.text) + FILE_TOKENS * len(task.files) for task in tasks) / len(
        tasks
    )


def _execute(tally: Tally, engine: Engine, tasks: Sequence[Task], count: float, skill: int) -> None:
    settings, length = engine.settings, _mean_tokens(tasks)
    tally.rollouts += count
    tally.add(None if settings.agent else engine.executor(), count, skill + length, REPLY_TOKENS)
    if judged := sum("judge" in scorer_specs(task, settings) for task in tasks) / len(tasks):
        judge = engine.model(settings.judge) if settings.judge else engine.evolution_model()
        tally.calls += count * judged
        tally.add(judge, count * judged, PROMPT_TOKENS + length + REPLY_TOKENS, 2 * REPLY_TOKENS)


def _write(
    tally: Tally, engine: Engine, tasks: list[Task], skill: int, candidates: int, *, worst: bool
) -> None:
    model, case = engine.evolution_model(), _mean_tokens(tasks) + 2 * REPLY_TOKENS
    evidence = PROMPT_TOKENS + min(case * len(tasks), engine.settings.context_tokens)
    calls: list[tuple[int, float, int]] = [(2 + candidates, PROMPT_TOKENS, 20)]
    if with_writer(engine.settings).writer == "rewrite":
        failures = len(tasks) if worst else len(tasks) // 2
        calls = [
            (failures, PROMPT_TOKENS + skill + case, REPLY_TOKENS),  # diagnoses
            (3, evidence, 3 * REPLY_TOKENS),  # momentum, memory, risk
            (candidates, evidence + 2 * skill, skill + REPLY_TOKENS),
        ]
    for count, read, written in calls:
        tally.calls += count
        tally.add(model, count, read, written)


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
