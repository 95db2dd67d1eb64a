"""A bench's figures, from its outcomes. `BenchResult` is the command's JSON."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import fmean

from sspe.core.data import Outcome, Record, Task
from sspe.core.entries import Entry
from sspe.core.skill import Skill
from sspe.core.stats import Z_95
from sspe.research.study.design import NO_SKILL, Arm
from sspe.session.results import NO_GROUP, Spending, spending
from sspe.store.records import Spend

Scores = dict[str, list[Outcome]]  # by run, in the order of the held-out tasks


@dataclass(frozen=True)
class Lineage:
    """A finished run."""

    arm: Arm
    skill: Skill
    steps: list[Entry]
    commits: int  # also those of revisits, which take no batch
    stream: list[tuple[Task, Outcome]]
    peaks: dict[str, float]  # by group
    spend: Spend


@dataclass(frozen=True)
class Study:
    folder: Path
    held_out: list[Task]
    lineages: list[Lineage]
    scores: Scores
    transfer_model: str | None
    transferred: Scores | None
    spend: Spend


class Accuracy(Record):
    groups: dict[str, float]
    average: float  # each group weighs the same


class Contrast(Record):
    """`method` less `against`, in the average. Repairs and regressions are means over seeds."""

    method: str
    against: str
    change: float
    low: float
    high: float
    repairs: float
    regressions: float


class HeldOut(Record):
    methods: dict[str, Accuracy]  # means over seeds
    contrasts: list[Contrast]


class RunResult(Spending):
    """Its spending is what the evolution would cost alone, without any held-out scoring."""

    method: str  # the row that it counts towards
    seed: int
    max_projections: int | None  # None unless the method is sspe
    held_out: Accuracy
    prequential: float
    batch_accuracies: list[float]
    forgetting: float
    commits: int
    later_rounds: int  # batches that went on to a second projection
    later_commits: int  # and those that committed from there on
    skill_tokens: int
    skill_path: str


class BenchResult(Spending):
    run: str
    held_out: HeldOut
    transfer_model: str | None
    transfer: HeldOut | None
    runs: dict[str, RunResult]


def summarise(study: Study) -> BenchResult:
    return BenchResult.model_validate(
        {
            "run": str(study.folder),
            "held_out": _held_out(study, study.scores),
            "transfer_model": study.transfer_model,
            "transfer": study.transferred and _held_out(study, study.transferred),
            "runs": {each.arm.name: _run_result(study, each) for each in study.lineages},
            **spending(study.spend),
        }
    )


def paired_change(groups: Sequence[Sequence[float]]) -> tuple[float, float, float]:
    """The equal-group mean of per-task differences, with its 95% interval.

    One gain and one loss are added, shared among the groups. With one group and one seed that
    is Bonett and Price's interval, as in `core.stats.compare`.
    """
    added, centre, variance = 2 / len(groups), 0.0, 0.0
    for differences in groups:
        count = len(differences) + added
        mean = sum(differences) / count
        centre += mean / len(groups)
        square = (sum(d * d for d in differences) + added) / count
        variance += (square - mean**2) / count / len(groups) ** 2
    margin = Z_95 * math.sqrt(variance)
    return fmean(map(fmean, groups)), max(-1.0, centre - margin), min(1.0, centre + margin)


def _held_out(study: Study, scores: Scores) -> HeldOut:
    passed: dict[str, list[list[bool]]] = defaultdict(list)  # row -> seed -> task
    orders = {}
    for arm in (each.arm for each in study.lineages):
        passed[arm.row].append([outcome.score.hard for outcome in scores[arm.name]])
        orders[arm.row] = arm.settings.order
    seeds = len(next(iter(passed.values())))
    passed = {NO_SKILL: [[outcome.score.hard for outcome in scores[NO_SKILL]]] * seeds, **passed}

    def contrast(old: str, new: str) -> Contrast:
        by_seed = [
            [after - before for before, after in zip(*pair, strict=True)]
            for pair in zip(passed[old], passed[new], strict=True)
        ]
        change, low, high = paired_change(list(_grouped(study, _task_means(by_seed)).values()))
        return Contrast(
            method=new,
            against=old,
            change=change,
            low=low,
            high=high,
            repairs=fmean(differences.count(1) for differences in by_seed),
            regressions=fmean(differences.count(-1) for differences in by_seed),
        )

    return HeldOut(
        methods={row: _accuracy(study, _task_means(by_seed)) for row, by_seed in passed.items()},
        contrasts=[
            contrast(old, new)
            for old, new in combinations(passed, 2)
            if old == NO_SKILL or orders[old] == orders[new]
        ],
    )


def _run_result(study: Study, lineage: Lineage) -> RunResult:
    arm, steps = lineage.arm, lineage.steps
    final = _accuracy(study, [outcome.score.hard for outcome in study.scores[arm.name]])
    batches = [fmean(seen.mark.hard for seen in step.batch) for step in steps if step.batch]
    later = [
        step
        for step in steps
        if arm.settings.repairs > 1
        and step.projections
        and not step.findings.attempts[1].verdict.admitted
    ]
    return RunResult.model_validate(
        {
            "method": arm.row,
            "seed": arm.settings.seed,
            "max_projections": arm.settings.repairs if arm.settings.method == "sspe" else None,
            "held_out": final,
            "prequential": fmean(outcome.score.hard for _, outcome in lineage.stream),
            "batch_accuracies": batches,
            "forgetting": fmean(max(0, lineage.peaks[g] - now) for g, now in final.groups.items()),
            "commits": lineage.commits,
            "later_rounds": len(later),
            "later_commits": sum(step.changed for step in later),
            "skill_tokens": lineage.skill.tokens,
            "skill_path": str(study.folder / "skills" / arm.name / "SKILL.md"),
            **spending(lineage.spend),
        }
    )


def _task_means(by_seed: Sequence[Sequence[float]]) -> list[float]:
    return [fmean(values) for values in zip(*by_seed, strict=True)]


def _grouped(study: Study, values: Sequence[float]) -> dict[str, list[float]]:
    groups = defaultdict(list)
    for task, value in zip(study.held_out, values, strict=True):
        groups[task.group or NO_GROUP].append(value)
    return groups


def _accuracy(study: Study, values: Sequence[float]) -> Accuracy:
    groups = {name: fmean(members) for name, members in _grouped(study, values).items()}
    return Accuracy(groups=groups, average=fmean(groups.values()))
