"""`sspe corrections`: list the corrections in transcripts, and write them as tasks."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sspe.core.errors import InputError
from sspe.front.cli.frame import takes

if TYPE_CHECKING:
    from sspe.front.cli.terminal import Terminal
    from sspe.readers.corrections import FollowUp


@takes("base_url", "timeout", "max_tokens", "max_cost", "rollout_cost")
def corrections(
    terminal: "Terminal",
    options: dict[str, Any],
    transcripts: Annotated[list[str], typer.Argument(help="Claude Code's or Codex's, or folders.")],
    out: Annotated[Path, typer.Option(help="A new task file.")] = Path("corrections.jsonl"),
    project: Annotated[Path | None, typer.Option(help="Only this folder's sessions.")] = None,
    skill: Annotated[
        str | None, typer.Option(help="What to improve. Default: CLAUDE.md or AGENTS.md.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="List every follow-up message.")] = False,
    # Not the shared option: a model in sspe.toml must not get the transcripts unasked.
    model: Annotated[str | None, typer.Option(help="A model to find them. Default: none.")] = None,
) -> None:
    """List where you corrected a coding agent, and write those tasks."""
    from sspe.core.text import clip, counted, headline
    from sspe.readers.corrections import follow_ups, join_requests, read_transcripts, write_tasks
    from sspe.readers.traces.transcripts import CLAUDE
    from sspe.runtime.blocking import run_blocking

    if out.exists() or out.suffix != ".jsonl":
        raise InputError(f"--out must name a new .jsonl file, not {out}. One may hold your review.")
    if every and model:
        raise InputError("Give --all or --model, not both: the model chooses among the messages.")
    turns = read_transcripts(transcripts, project, terminal.note)
    said, caveat = list(follow_ups(turns)), ""
    if every:  # each on its own, as most are no correction
        said = [replace(one, turn=None) for one in said]
    elif model:
        said = run_blocking(_sorted(said, options | {"model": model}, terminal))
    else:
        said = [one for one in said if one.looks_like_a_correction()]
        caveat = "The search goes by wording and misses some: try --model or --all. "
    if not (found := join_requests(said, terminal.note)):
        terminal.note(f"Found no correction in {counted(len(turns), 'turn')}. {caveat}")
        return
    write_tasks(found, out)
    for number, one in enumerate(found, 1):
        terminal.say(f"{number}. {headline(one.request.asked.content, 100)}", "bold")
        for words in one.corrections:
            terminal.say(f"   > {clip(' '.join(words.split()), 300)}")
        terminal.data(one.row())

    session = found[-1].request.session
    project = project or Path(session.folder if Path(session.folder).is_dir() else ".")
    agent, name = ("claude", "CLAUDE.md") if session.client == CLAUDE else ("codex", "AGENTS.md")
    target = Path(skill or project / name).expanduser()
    command = ["sspe", "evolve", out, "--project", project, "--skill", target, "--agent", agent]
    command += ["--model", agent, "--run", f"runs/{out.stem}"]
    if agent == "claude":
        command += ["--allow-tools", "Edit", "--allow-tools", "Write"]
    if len({tuple(one.request.conversation()) for one in found}) < len(found):
        command += ["--metadata", "commit"]  # else one request at two commits is one task
    terminal.note(
        f"\nWrote {counted(len(found), 'task')} from {counted(len(turns), 'turn')} to {out}, "
        f"a line for each number. {caveat}Delete those that are no correction or teach nothing. "
        f"{'Then' if target.exists() else f'Create {target}, then'} run:\n\n"
        f"  {shlex.join(map(str, command))}"
    )


async def _sorted(
    said: list["FollowUp"], options: dict[str, Any], terminal: "Terminal"
) -> list["FollowUp"]:
    from sspe.readers.corrections import sort_by_model
    from sspe.session.session import Session

    with Session(None, options, terminal) as session:
        async with session.running():
            return await sort_by_model(said, session.engine.calls("sort"))
