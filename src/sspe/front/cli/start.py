"""`sspe init`: a commented sspe.toml and an example task file, beside a skill."""

import json
import shlex
import textwrap
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args, get_origin

import typer

from sspe.core.errors import InputError
from sspe.session.settings import CONFIG_FILE, OPTIONS

if TYPE_CHECKING:
    from sspe.front.cli.terminal import Terminal

TASK_FILE, SKILL_CASES = "tasks.csv", "evals/evals.json"
EXAMPLE_TASKS = """\
Example tasks (model-written). Replace them with 12 or more of your own.
input,expected,group
"I was charged twice for one order, please help.",refund,billing
Can I get last month's invoice again?,invoice,billing
The reset link in my email has expired.,password,account
"""
# Shown for the options that have no default to show.
SAMPLES: dict[str, Any] = {
    "input_field": ["question"],
    "expected_field": "answer",
    "group_field": "team",
    "metadata": ["region"],
    "project": ".",
    "model": "claude",
    "base_url": "http://localhost:11434/v1",
    "executor": "local",
    "agent": "py:agent.py:run",
    "allow_tools": ["Write", "Edit"],
    "scorer": ["exact"],
    "judge": "claude",
    "max_reply_tokens": 1000,
    "cluster": "local:2",
    "max_rollouts": 2000,
    "max_tokens": 5_000_000,
    "max_cost": 10.0,
    "rollout_cost": 0.01,
    "projections": 1,
    "batch_size": 8,
    "max_task_tokens": "1.5x",
    "max_task_cost": "0.02",
    "max_task_seconds": "30",
}


def init(
    terminal: "Terminal",
    skill: Annotated[
        str, typer.Argument(metavar="SKILL", help="A skill file, or the folder that has SKILL.md.")
    ] = ".",
) -> None:
    """Write a commented sspe.toml and an example task file beside a skill. Overwrites nothing."""
    path = Path(skill).expanduser()
    if not path.exists():
        raise InputError(f"There is no {path}. Name a skill file, or a folder that exists.")
    folder, main = (path, path / "SKILL.md") if path.is_dir() else (path.parent, path)
    has_cases = (folder / SKILL_CASES).is_file()
    tasks = SKILL_CASES if has_cases else TASK_FILE
    wanted = {folder / CONFIG_FILE: _config(tasks, main.name if main.is_file() else None)}
    if not has_cases:
        wanted[folder / TASK_FILE] = EXAMPLE_TASKS
    written, kept = [], []
    for target, text in wanted.items():
        try:
            with target.open("x", encoding="utf-8") as file:
                file.write(text)
            written.append(str(target))
            terminal.say(f"Wrote {target}.")
        except FileExistsError:
            kept.append(str(target))
            terminal.say(f"Kept {target}, which was there already.")
    terminal.data({"written": written, "kept": kept})
    if not main.is_file():
        terminal.say(f"There is no {main}, so a run starts from a neutral skill.")
    go = "" if folder.samefile(".") else f"cd {shlex.quote(str(folder))} && "
    terminal.say(f"Put your tasks in {folder / tasks}, choose a model in sspe.toml, then run:")
    terminal.say(f"  {go}sspe evolve --dry-run")


def _config(tasks: str, skill: str | None) -> str:
    lines = [
        "# sspe reads this file when it runs in this folder. A flag overrides what stands here.",
        "",
        "# The task files, in the order to learn them.",
        f"tasks = {_toml([tasks])}",
        "# The skill to start from. It changes only on `sspe export` or `fix --write`.",
        f"skill = {_toml(skill)}" if skill else '# skill = "SKILL.md"',
        "# The run's folder: its journal and its current SKILL.md.",
        'run = "sspe-run"',
    ]
    public = [field for field in OPTIONS.values() if field.metadata["section"] != "internal"]
    for section, fields in groupby(public, lambda field: field.metadata["section"]):
        lines += ["", f"## {section.capitalize()}"]
        for field in fields:
            kinds = (field.type, *get_args(field.type))
            choices = [c for kind in kinds if get_origin(kind) is Literal for c in get_args(kind)]
            about = field.metadata["help"] + (f" One of: {', '.join(choices)}." if choices else "")
            value = field.default
            if value is None:
                value = choices[0] if choices else SAMPLES[field.name]
            lines += ["", *(f"# {line}" for line in textwrap.wrap(about, 96))]
            lines.append(f"# {field.name} = {_toml(value)}")
    return "\n".join(lines) + "\n"


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)  # for these values, JSON is also TOML


COMMANDS = (init,)
