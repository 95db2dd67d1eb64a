"""How results look in the terminal."""

import re
from typing import TypeVar

from sspe.core.stats import ChangeSummary
from sspe.core.text import counted, dollars, percent
from sspe.front.cli.terminal import Terminal
from sspe.front.wording import caveat, spend_line
from sspe.session.narration import KINDS, task_costs
from sspe.session.results import NO_GROUP, BeforeAndAfter, Estimate, Evaluation, Evolution, Fix

FAILURES_SHOWN, GUARDS_SHOWN, GROUPS_SHOWN, LINES_SHOWN = 5, 20, 6, 8
T = TypeVar("T")


def shortened(text: str, length: int = 70) -> str:
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length else line[: length - 3] + "..."


def _with_total(groups: dict[str, T], total: T) -> list[tuple[str, T]]:
    named = [("(no group)" if name == NO_GROUP else name, g) for name, g in groups.items()]
    return [*(named if len(named) > 1 else []), ("all", total)]


def show_fix(terminal: Terminal, result: Fix) -> None:
    terminal.data(result)
    if result.runner_up:
        terminal.say("The closest fix, which was not taken:")
    terminal.diff(result.runner_up.diff if result.runner_up else result.diff)
    if guards := result.in_the_way[:GUARDS_SHOWN]:
        header = ["In the way", "Input", "Expected", "Reply under the fix" * bool(result.runner_up)]
        rows = (
            [g.id, *(shortened(t, 50) for t in (g.input, g.expected, g.output))] for g in guards
        )
        terminal.table(header, rows)
    terminal.say(f"Spent: {spend_line(result)}.")
    if result.written:
        terminal.say(f"Wrote {', '.join(result.written)}")
    terminal.say(result.verdict, "green" if result.fixed else "red")


def show_evolution(terminal: Terminal, result: Evolution) -> None:
    """The last screen of a run."""
    terminal.data(result)
    terminal.say()
    scores = result.held_out or result.in_sample
    kind = "held-out" if result.held_out else "in-sample"
    if scores and result.diff:
        show_scores(terminal, "Held out" if result.held_out else "In-sample", scores)
        terminal.say()
    elif scores:
        tasks = counted(scores.tasks, f"{kind} task")
        terminal.say(f"The skill is unchanged. It passes {percent(scores.after)} of {tasks}.")
    if result.diff:
        _show_changed_lines(terminal, result.diff, LINES_SHOWN)
        kinds = ", ".join(
            KINDS[won] if count == result.commits else f"{count} by {KINDS[won]}"
            for won, count in result.kinds.items()
        )
        terminal.say(f"Kept {counted(result.commits, 'change')}{kinds and f' ({kinds})'}.")
    if result.diff and not scores:
        terminal.say("There is no held-out score. sspe status shows what still fails.")
    if result.diff and result.per_task:
        terminal.say(f"A task takes {task_costs(result.per_task)}.")
    terminal.say(f"Spent: {spend_line(result)}.")
    if result.advice:
        terminal.note(result.advice, "yellow")
    if best := result.runner_up:
        figures = f"fixed {len(best.fixed)} and broke {len(best.broke)}, of {best.tested} tested"
        terminal.say(f"The best change that was not kept {figures}: {best.reason}.")
        _show_changed_lines(terminal, best.diff, LINES_SHOWN // 2)
        terminal.say(f"To take it: {best.command}")
    terminal.say(f"The skill is at {result.skill_path}. Next: {result.next_command}")


def _show_changed_lines(terminal: Terminal, diff: str, most: int) -> None:
    """Show the first lines that differ, under their files' names if there are several."""
    lines = [line for line in diff.splitlines() if re.match(r"(?!--- a/)[-+].", line)]
    headers = [line for line in lines if line.startswith("+++ b/")]
    lines = [f"@ {x[6:]}" if x in headers else x for x in lines[len(headers) == 1 :]]
    terminal.diff(diff if terminal.verbose else "\n".join(line[:160] for line in lines[:most]))
    if lines[most:] and not terminal.verbose:
        terminal.say(f"And {counted(len(lines) - most, 'more line')}; --verbose shows all.", "dim")


def show_scores(terminal: Terminal, title: str, scores: BeforeAndAfter) -> None:
    def row(name: str, c: ChangeSummary) -> list[object]:
        change = f"{100 * (c.after - c.before):+.0f} ({100 * c.low:+.0f} to {100 * c.high:+.0f})"
        return [name, c.tasks, percent(c.before), percent(c.after), change, caveat(c)]

    groups = _with_total(scores.groups, scores)
    if len(groups) > GROUPS_SHOWN + 1 and not terminal.verbose:
        terminal.say(f"Of {len(scores.groups)} groups, those that gained least:")
        groups[:-1] = sorted(groups[:-1], key=lambda g: g[1].after - g[1].before)[:GROUPS_SHOWN]
    header = [title, "Tasks", "Before", "After", "Points (95% interval)", ""]
    terminal.table(header, [row(*group) for group in groups])

    def graded(name: str, c: ChangeSummary) -> list[object]:
        assert c.score_before is not None  # a graded total has graded groups
        assert c.score_after is not None
        change = (
            f"{c.score_after - c.score_before:+.2f} ({c.score_low:+.2f} to {c.score_high:+.2f})"
        )
        return [name, c.tasks, f"{c.score_before:.2f}", f"{c.score_after:.2f}", change]

    if scores.is_graded:
        terminal.say()
        header = ["Mean score", "Tasks", "Before", "After", "Change (95% interval)"]
        terminal.table(header, [graded(*group) for group in groups])


def show_evaluation(terminal: Terminal, result: Evaluation) -> None:
    terminal.data(result)
    groups = _with_total(result.groups, result)
    rows = ([name, g.tasks, f"{g.accuracy:.1%}", f"{g.soft:.3f}"] for name, g in groups)
    terminal.table(["Group", "Tasks", "Accuracy", "Mean score"], rows)
    if failures := [task for task in result.results if not task.passed]:
        terminal.say(f"\n{len(failures)} failed (--json lists every task):")
        rows = (
            [t.id, shortened(t.output, 50), shortened(t.feedback)]
            for t in failures[:FAILURES_SHOWN]
        )
        terminal.table(["Task", "Reply", "Feedback"], rows)
    terminal.say(f"\nSpent: {spend_line(result)}.")


def show_estimate(terminal: Terminal, estimate: Estimate) -> None:
    terminal.data(estimate)
    terminal.say(
        f"Dry run: {counted(estimate.steps, 'step')}, "
        f"about {counted(estimate.model_calls, 'model call')}."
    )
    terminal.table(
        ["", "From", "Up to"],
        [
            ["Executions", f"{estimate.rollouts:,}", f"{estimate.rollouts_high:,}"],
            ["Tokens", f"{estimate.tokens:,}", f"{estimate.tokens_high:,}"],
            ["Cost", dollars(estimate.cost), dollars(estimate.cost_high)],
        ],
    )
    for note in estimate.notes:
        terminal.say(note)
