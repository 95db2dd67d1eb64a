"""What `sspe tasks` shows: what was understood of the files, and what was left out."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

from sspe.core.data import Recorded, Task
from sspe.core.options import TaskOptions
from sspe.core.text import counted
from sspe.front.cli.show import shortened
from sspe.front.cli.terminal import Terminal
from sspe.readers.tasks import UNSCORED_CURE, is_unscored

SHOWN = 5
UNSCORED = "a logged run with no score, rating, correction or answer"


def show_tasks(
    terminal: Terminal,
    read: list[Task],
    roles: dict[str, str],
    formats: dict[str, list[str]],
    settings: TaskOptions,
) -> None:
    unscored = [task for task in read if is_unscored(task, settings)]
    for task in read if terminal.as_json else ():
        left_out = is_unscored(task, settings)
        role = None if left_out else roles[task.identity] or None
        terminal.data(_as_json(task, role) | ({"left_out": UNSCORED} if left_out else {}))
    _show_formats(terminal, formats)
    _show_roles(terminal, [task for task in read if not is_unscored(task, settings)], roles)
    terminal.table(
        ["Task", "Input", "Expected"],
        ([task.label, _asked(task), shortened(_wanted(task), 40)] for task in read[:SHOWN]),
    )
    if lines := [*_of_scorers(read), *_of_runs(read), *_of_times(read), *_of_metadata(read)]:
        terminal.say("\n" + "\n".join(lines))
    if unscored:
        terminal.note(
            f"Left out of a run: {counted(len(unscored), 'logged run')} with no score, the first "
            f"at {unscored[0].where}. {UNSCORED_CURE}"
        )


def _as_json(task: Task, role: str | None) -> dict[str, Any]:
    always = task.model_dump(mode="json", include={"input", "expected", "group", "metadata"})
    if_given = {"scorer", "expectations", "agent", "should_trigger", "time"}
    shown = {"id": task.label, **always, "split": role}
    shown |= task.model_dump(mode="json", include=if_given, exclude_defaults=True)
    if task.files:
        shown["files"] = [file.name for file in task.files]
    if run := task.recorded:
        shown["output"] = run.execution.output
        shown["trace"] = [message.as_chat() for message in run.execution.trace]
        shown["tool_calls"] = _tools(run)
        shown |= run.model_dump(mode="json", include={"score", "feedback"})
    return shown


def _show_formats(terminal: Terminal, formats: dict[str, list[str]]) -> None:
    files: dict[str, list[str]] = {}
    for path, names in formats.items():
        files.setdefault(", ".join(names), []).append(path)
    for kind, (path, *others) in files.items():
        terminal.say(f"{path}{f' and {len(others):,} more' if others else ''}: {kind}")
    if files:
        terminal.say()


def _show_roles(terminal: Terminal, usable: list[Task], roles: dict[str, str]) -> None:
    counts = Counter((task.group, roles[task.identity]) for task in usable)
    rows = [
        [g or "(none)", n, *(counts[g, role] for role in ("stream", "bank", "held_out"))]
        for g, n in Counter(task.group for task in usable).items()
    ]
    if rows:
        terminal.table(["Group", "Tasks", "Stream", "Bank", "Held out"], rows)
        terminal.say()


def _asked(task: Task) -> str:
    """Both ends, as a passage or an instruction may come before what differs."""
    line = " ".join(task.text.split())
    return line if len(line) <= 70 else f"{line[:33]} ... {line[-32:]}"


def _wanted(task: Task) -> str:
    if task.scorer[:1] in (("assertions",), ("assertions:judge",)) and "assert" in task.metadata:
        from sspe.adapters.scorers.assertions import read_assertions

        return " | ".join(map(str, read_assertions(task.metadata["assert"]).leaves()))
    if wanted := [*task.answers, *task.expectations]:
        return " | ".join(wanted)
    said = task.recorded.feedback if task.recorded else ()
    stances = {True: "(liked)", False: "(not liked)", None: ""}
    return " ".join(f"{stances[one.liked]} {one.correction or one.comment}" for one in said[-1:])


def _tools(run: Recorded) -> list[str]:
    return [call.name for message in run.execution.trace for call in message.tool_calls]


def _of_scorers(read: list[Task]) -> list[str]:
    scorers = Counter(" and ".join(task.scorer) for task in read if task.scorer)
    named = ", ".join(f"{shortened(name, 40)} ({n:,})" for name, n in scorers.most_common(SHOWN))
    return [f"The tasks' own scorers: {named}"] if named else []


def _of_runs(read: list[Task]) -> list[str]:
    if not (runs := [task.recorded for task in read if task.recorded]):
        return []
    tools = Counter(name for run in runs for name in _tools(run))
    names = f" ({', '.join(name for name, _ in tools.most_common(SHOWN))})" if tools else ""
    said = [one for run in runs for one in run.feedback]
    kinds = {
        "liked": sum(one.liked is True for one in said),
        "not liked": sum(one.liked is False and not one.correction for one in said),
        "corrected": sum(bool(one.correction) for one in said),
        "with a comment": sum(bool(one.comment) for one in said),
    }
    feedback = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    return [
        f"{counted(len(runs), 'logged run')}, with {counted(tools.total(), 'tool call')}{names}",
        f"Feedback: {feedback or 'none'}",
    ]


def _of_times(read: list[Task]) -> list[str]:
    if not (times := [task.time for task in read if task.time is not None]):
        return []
    first, last = (datetime.fromtimestamp(pick(times), UTC) for pick in (min, max))
    span = f"from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC"
    return [f"Times, for {counted(len(times), 'task')}: {span}"]


def _of_metadata(read: list[Task]) -> list[str]:
    shared = dict.fromkeys(name for task in read for name in task.shared)
    hidden = dict.fromkeys(name for task in read for name in task.metadata if name not in shared)
    kinds = {
        "Metadata that the agent sees": shared,
        "Metadata, hidden from the agent unless --metadata or a placeholder names it": hidden,
    }
    return [f"{kind}: {', '.join(names)}" for kind, names in kinds.items() if names]
