"""A run's status, in the terminal."""

from collections.abc import Sequence

from sspe.core.text import counted, percent
from sspe.evidence.scoreboard import CapabilityStatus
from sspe.front.cli.show import shortened
from sspe.front.cli.terminal import Terminal
from sspe.session.status import Status, TaskShown

HEADER = ["Group", "Now", "Best", "At entry", "Failing", "Compared on", "Standing"]
LEVELS = {
    "at_best": "at its best",
    "behind": "below its best, unconfirmed",
    "slipped": "FELL from its best",
    "unsolved": "passes no task",
    "unmeasured": "not run under this skill and agent",
}
SOURCES = {"present": "", "reported": ", as reported", "other": ", other agent or scorer"}
SIDE_SHOWN, SUSPECTS_SHOWN = 5, 25


def show_status(terminal: Terminal, status: Status) -> None:
    terminal.data(status)
    done = f"{counted(status.steps, 'step')} and {counted(status.commits, 'kept change')}"
    terminal.say(f"{status.run} stands at entry {status.entry}, after {done}.\n")
    if status.capabilities:
        terminal.table(HEADER, ([n, *_cells(each)] for n, each in status.capabilities.items()))
        terminal.say(
            "Steps choose which tasks to run, so these scores are no estimate for new ones."
        )
    else:
        terminal.say("It has no group of tasks yet.")
    for conflict in status.conflicts:
        what = "whatever fixed the new side broke the old"
        terminal.say(f"\nConflict in {conflict.capability}: {what}.", "yellow")
        _show_tasks(terminal, "New side", conflict.new, SIDE_SHOWN)
        _show_tasks(terminal, "Old side", conflict.old, SIDE_SHOWN)
    if status.suspects:
        terminal.say("\nThese answers are at odds with those of similar tasks.", "yellow")
        _show_tasks(terminal, "Suspect", status.suspect_tasks, SUSPECTS_SHOWN)
    for change in status.waiting:
        terminal.say("\nWaiting for approval:", "yellow")
        terminal.say("\n".join(change.lines))
        terminal.diff(change.diff)
    terminal.say("\nNext:" if status.next else "\nNothing needs you. Evolve again with new tasks.")
    for advice in status.next:
        terminal.say(f"- {advice}")


def _cells(each: CapabilityStatus) -> list[object]:
    now = "not measured" if each.now is None else percent(each.now)
    if last := each.last_known:
        when = "" if last.entry is None else f" at entry {last.entry}"
        now += f" (last known {percent(last.score)}{when}{SOURCES[last.source]})"
    return [
        now,
        *(("", "") if each.best is None else (percent(each.best), each.best_entry)),
        f"{each.failing} of {each.fresh}" if each.fresh else "",
        f"{each.compared} of {counted(each.tasks, 'task')}",
        LEVELS[each.level] + ", given up" * each.given_up + ", paused" * each.resting,
    ]


def _show_tasks(terminal: Terminal, title: str, tasks: Sequence[TaskShown], most: int) -> None:
    rows = ([t.id, shortened(t.input), shortened(" | ".join(t.expected), 40)] for t in tasks[:most])
    terminal.table([title, "Input", "Expected"], rows)
    if more := len(tasks[most:]):
        terminal.say(f"And {more} more; --json lists them all.")
