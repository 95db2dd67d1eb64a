"""A bench's tables, for the terminal and for Markdown alike."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from sspe.research.study.design import NO_SKILL
from sspe.research.study.results import BenchResult, Contrast, HeldOut, RunResult

MARKDOWN_MARKS = re.compile(r"[\\`*_\[\]<>|&~!$]")


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def tables(result: BenchResult) -> list[Table]:
    seeds = runs_by_row(result)
    listed = [
        _accuracies("Held-out accuracy (%), and its change from no skill", result.held_out),
        _contrasts("Between methods, on the held-out tasks", result.held_out),
        _streams(seeds),
        _depths(seeds),
        _seeds(seeds),
    ]
    if result.transfer:
        title = f"The same skills with {result.transfer_model} as the executor"
        listed.append(_accuracies(title, result.transfer))
    return [table for table in listed if table.rows]


def runs_by_row(result: BenchResult) -> dict[str, list[RunResult]]:
    rows = defaultdict(list)
    for run in result.runs.values():
        rows[run.method].append(run)
    return rows


def markdown(listed: Sequence[Table]) -> str:
    def plain(text: str) -> str:
        words = "".join(c if c.isprintable() else " " for c in text)
        return MARKDOWN_MARKS.sub(r"\\\g<0>", words)

    def lines(table: Table) -> Iterator[str]:
        yield f"## {plain(table.title)}\n"
        for cells in (table.header, ["---"] * len(table.header), *table.rows):
            yield f"| {' | '.join(map(plain, cells))} |"

    return "\n\n".join("\n".join(lines(table)) for table in listed) + "\n"


def _accuracies(title: str, scores: HeldOut) -> Table:
    bare = scores.methods[NO_SKILL]
    base = [*bare.groups.values(), bare.average]
    rows = [[NO_SKILL, *map(_percent, base), ""]]
    for contrast in (c for c in scores.contrasts if c.against == NO_SKILL):
        own = scores.methods[contrast.method]
        pairs = zip([*own.groups.values(), own.average], base, strict=True)
        cells = (f"{_percent(new)} ({_points(new - old)})" for new, old in pairs)
        rows.append([contrast.method, *cells, _interval(contrast)])
    return Table(title, ["Method", *bare.groups, "Average", "95% interval"], rows)


def _contrasts(title: str, scores: HeldOut) -> Table:
    header = ["Method", "Against", "Repairs", "Regressions", "Points", "95% interval"]
    rows = [
        [
            c.method,
            c.against,
            _count(c.repairs),
            _count(c.regressions),
            _points(c.change),
            _interval(c),
        ]
        for c in scores.contrasts
        if c.against != NO_SKILL
    ]
    return Table(title, header, rows)


def _streams(seeds: dict[str, list[RunResult]]) -> Table:
    counts = {
        "Commits": "commits",
        "Skill tokens": "skill_tokens",
        "Executions": "rollouts",
        "Model calls": "model_calls",
        "Tokens": "tokens",
    }
    rows = [
        [
            row,
            _percent(_mean(runs, "prequential")),
            _percent(_mean(runs, "forgetting")),
            *(_count(_mean(runs, field)) for field in counts.values()),
            "unknown" if any(run.cost is None for run in runs) else f"{_mean(runs, 'cost'):,.2f}",
        ]
        for row, runs in seeds.items()
    ]
    header = ["Method", "Prequential (%)", "Forgetting (points)", *counts, "Cost (USD)"]
    return Table("Over the stream, with what each evolution would cost alone", header, rows)


def _depths(seeds: dict[str, list[RunResult]]) -> Table:
    varied = {row: runs for row, runs in seeds.items() if runs[0].max_projections is not None}
    header = [
        "Method", "Projections", "Batches entering round 2", "Later repairs accepted",
        "Commits", "Prequential (%)",
    ]  # fmt: skip
    fields = ("max_projections", "later_rounds", "later_commits", "commits")
    rows = [
        [row, *(_count(_mean(runs, f)) for f in fields), _percent(_mean(runs, "prequential"))]
        for row, runs in varied.items()
    ]
    several = len({runs[0].max_projections for runs in varied.values()}) > 1
    return Table("How the projection budget was used", header, rows if several else [])


def _seeds(seeds: dict[str, list[RunResult]]) -> Table:
    first = next(iter(seeds.values()))
    rows = [[row, *(_percent(r.held_out.average) for r in runs)] for row, runs in seeds.items()]
    header = ["Method", *(f"Seed {run.seed}" for run in first)]
    title = "Held-out average (%) by seed. The other tables give means over these"
    return Table(title, header, rows if len(first) > 1 else [])


def _mean(runs: list[RunResult], field: str) -> float:
    return fmean(getattr(run, field) for run in runs)


def _count(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def _percent(share: float) -> str:
    return f"{100 * share:.2f}"


def _points(change: float) -> str:
    return f"{100 * change:+z.2f}"


def _interval(contrast: Contrast) -> str:
    return f"{100 * contrast.low:+z.1f} to {100 * contrast.high:+z.1f}"
