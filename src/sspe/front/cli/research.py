"""The commands that check the paper: simulate and bench."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sspe.core.errors import InputError, require
from sspe.front.cli.frame import takes
from sspe.front.cli.runs import DryRun, Files, RunFolder, run_folder

if TYPE_CHECKING:
    from sspe.front.cli.terminal import Terminal

MAX_WORLDS = 20_000  # the whole sweep then holds about a gigabyte of results


def _several(name: str, text: str) -> Any:
    return typer.Option(name, help=f"{text} Repeat it, or use commas.", show_default=False)


def _factor(text: str) -> Any:
    return typer.Option(help=f"One configuration: {text}.", show_default=False)


def simulate(
    terminal: "Terminal",
    context: typer.Context,
    worlds: Annotated[int, typer.Option(help="Paired worlds for each configuration.")] = 100,
    seed: Annotated[int, typer.Option(help="Draws other worlds.")] = 0,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a row for each world and policy.")
    ] = None,
    plots: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw Figure 2 and the scaling slices.")
    ] = None,
    capabilities: Annotated[int | None, _factor("latent capabilities (4)")] = None,
    batches: Annotated[int | None, _factor("batches for each capability (5)")] = None,
    batch_size: Annotated[int | None, _factor("tasks in a batch or an audit (8)")] = None,
    interference: Annotated[float | None, _factor("the size of a harmful effect (0.22)")] = None,
    positive_transfer: Annotated[float | None, _factor("that of a helpful one (0.025)")] = None,
    scope_error: Annotated[float | None, _factor("how often harm is not foreseen (0.2)")] = None,
    projection_success: Annotated[float | None, _factor("how often a repair works (0.9)")] = None,
    retention: Annotated[float | None, _factor("the share of gain a repair keeps (0.86)")] = None,
    drift: Annotated[str | None, _factor("none, gradual or abrupt (none)")] = None,
    arrival: Annotated[str | None, _factor("contiguous or recurrent (recurrent)")] = None,
) -> None:
    """Run the paper's controlled study, with no model: all 113 configurations, or one by flags."""
    from sspe.research.simulator.configurations import Configuration, configuration, sweep

    factors = {name: context.params[name] for name in Configuration.model_fields}
    given = {name: value for name, value in factors.items() if value is not None}
    configs = [configuration(**given)] if given else sweep()
    if not 2 <= worlds <= MAX_WORLDS:
        raise InputError(f"--worlds must be from 2 to {MAX_WORLDS}, not {worlds}.")
    study = require("sspe.research.simulator.study", "bench")
    analysis = require("sspe.research.simulator.analysis", "bench")
    pictures = require("sspe.research.simulator.pictures", "bench") if plots else None
    results = study.simulate(configs, worlds, seed)
    if csv:
        study.write_csv(results, csv)
        terminal.note(f"Wrote {csv}")
    for path in pictures.draw(results, plots) if pictures else ():
        terminal.note(f"Wrote {path}")
    terminal.data(analysis.main_means(results))
    _show_tables(terminal, analysis.tables(results, worlds))


def _show_tables(terminal: "Terminal", tables: Iterable[tuple[str, list[str], Any]]) -> None:
    for title, header, rows in tables:
        terminal.say(f"\n{title}", "bold")
        terminal.table(header, rows)


@takes(
    *("tasks", "execution", "budget", "writer", "max_skill_tokens", "context_tokens", "guidance"),
    *("batch_size", "bank_size", "epochs", "discover"),
)
def bench(
    terminal: "Terminal",
    context: typer.Context,
    options: dict[str, Any],
    files: Files = None,
    run: RunFolder = "sspe-bench",
    method: Annotated[
        list[str] | None,
        _several(
            "--method",
            "static, skillgrad, skillopt, sspe-nohistory and sspe (the default is these five), "
            "append-failures or py:FILE:NAME.",
        ),
    ] = None,
    seed: Annotated[list[str] | None, _several("--seed", "Default: 0.")] = None,
    order: Annotated[
        list[str] | None, _several("--order", "grouped, recurrent, interleaved or given.")
    ] = None,
    projections: Annotated[
        list[str] | None, _several("--projections", "Repairs that sspe may try. Default: 1.")
    ] = None,
    gate: Annotated[str | None, typer.Option(help="paper (default) or careful.")] = None,
    skill: Annotated[
        Path | None, typer.Option(help="The starting skill. Default: a neutral one.")
    ] = None,
    stream_size: Annotated[
        int | None, typer.Option(metavar="N", help="Stream only N tasks of each group.")
    ] = None,
    held_out_size: Annotated[
        int | None, typer.Option(metavar="N", help="Score only N held-out tasks of each group.")
    ] = None,
    transfer: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Also score the skills with this executor.")
    ] = None,
    paper: Annotated[
        bool, typer.Option("--paper", help="The paper's protocol, on its four benchmarks.")
    ] = False,
    benchmark: Annotated[
        list[str] | None, _several("--benchmark", "spreadsheetbench, searchqa, bfcl or docvqa.")
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Holds a folder for each benchmark. Default: the hub."),
    ] = None,
    unsandboxed: Annotated[
        bool, typer.Option("--unsandboxed", help="Run SpreadsheetBench's code with no sandbox.")
    ] = False,
    show: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Show one task's trajectories from a finished bench."),
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """Compare methods on one stream, with the same tasks. The same command again resumes."""
    from sspe.front.cli.show import show_estimate
    from sspe.front.wording import spend_line
    from sspe.research.study.design import Design
    from sspe.research.study.estimate import estimate_bench
    from sspe.research.study.runner import Bench
    from sspe.research.study.tables import tables
    from sspe.runtime.blocking import run_blocking

    folder = run_folder(run)
    if show is not None:
        _show_task(terminal, folder, show)
        return
    prepared = Bench(Design.model_validate(context.params), folder, options, terminal)
    if dry_run:
        show_estimate(terminal, estimate_bench(prepared))
        return
    result = run_blocking(prepared.run())
    try:
        require("sspe.research.study.picture", "bench").draw(result, folder / "results.png")
    except InputError as error:
        terminal.note(f"No plot was drawn. {error}", "yellow")
    terminal.data(result)
    _show_tables(terminal, tables(result))
    terminal.say(f"\nSpent in all: {spend_line(result)}.")
    terminal.say(f"The tables, the frozen skills and every task's result are in {folder}")


def _show_task(terminal: "Terminal", folder: Path, wanted: str) -> None:
    from sspe.core.text import clip
    from sspe.research.study.trajectories import SHOWN_LENGTH, side_by_side, trajectories

    task, runs = trajectories(folder, wanted)
    listed = [
        row.model_dump() | {"trace": [message.as_chat() for message in execution.trace]}
        for row, execution in runs
    ]
    terminal.data({"id": task.label, "input": task.text, "expected": task.expected, "runs": listed})
    terminal.say(f"Task {task.label}", "bold")
    terminal.say(clip(task.text, 4 * SHOWN_LENGTH))
    if task.answers:
        terminal.say(f"Expected: {clip(' or '.join(task.answers), SHOWN_LENGTH)}")
    for model in dict.fromkeys(row.transfer_model for row, _ in runs):
        terminal.say(f"\nWith {model} as the executor" if model else "")
        table = side_by_side([run for run in runs if run[0].transfer_model == model])
        terminal.table(table.header, table.rows)


COMMANDS = (simulate, bench)
