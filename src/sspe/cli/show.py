"""How results look in the terminal."""

from sspe.cli.terminal import Terminal, dollars, spend_line
from sspe.core.stats import Comparison
from sspe.run.results import BeforeAndAfter, Estimate, Evaluation, Evolution

FAILURES_SHOWN = 5


def shortened(text: str, length: int = 70) -> str:
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length else line[: length - 3] + "..."


def show_evolution(terminal: Terminal, result: Evolution) -> None:
    terminal.data(result)
    if scores := result.held_out or result.in_sample:
        terminal.say()
        show_scores(terminal, "Held out" if result.held_out else "In-sample", scores)
    terminal.say(
        f"\n{result.steps} steps, {result.commits} commits, {result.projections} projections."
    )
    terminal.say(f"Spent: {spend_line(result)}.")
    if result.advice:
        terminal.note(result.advice, "yellow")
    terminal.say(f"The skill is at {result.skill_path}")


def show_scores(terminal: Terminal, title: str, scores: BeforeAndAfter) -> None:
    def row(name: str, c: Comparison) -> list[object]:
        change = f"{100 * (c.after - c.before):+.0f} ({100 * c.low:+.0f} to {100 * c.high:+.0f})"
        chance = "could be chance" if c.could_be_chance and c.after != c.before else ""
        return [name, c.tasks, f"{c.before:.0%}", f"{c.after:.0%}", change, chance]

    groups = scores.groups.items() if len(scores.groups) > 1 else []
    header = [title, "Tasks", "Before", "After", "Points (95% interval)", ""]
    terminal.table(header, [*(row(*group) for group in groups), row("all", scores)])


def show_evaluation(terminal: Terminal, result: Evaluation) -> None:
    terminal.data(result)
    groups = [*(result.groups.items() if len(result.groups) > 1 else []), ("all", result)]
    rows = ([name, g.tasks, f"{g.accuracy:.1%}", f"{g.soft:.3f}"] for name, g in groups)
    terminal.table(["Group", "Tasks", "Accuracy", "Secondary"], rows)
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
    terminal.say(f"Dry run: {estimate.steps} steps, about {estimate.model_calls:,} model calls.")
    terminal.table(
        ["", "Likely", "With every repair and re-run"],
        [
            ["Executions", f"{estimate.rollouts:,}", f"{estimate.rollouts_high:,}"],
            ["Tokens", f"{estimate.tokens:,}", f"{estimate.tokens_high:,}"],
            ["Cost", dollars(estimate.cost), dollars(estimate.cost_high)],
        ],
    )
    for note in estimate.notes:
        terminal.say(note)
