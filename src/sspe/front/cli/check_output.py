"""A check's result, in the terminal and as Markdown for a pull request."""

import re

from sspe.core.costs import CostChange
from sspe.core.secrets import redact, secrets
from sspe.core.text import percent
from sspe.front.cli.show import shortened
from sspe.front.cli.terminal import Terminal
from sspe.front.wording import printable, spend_line
from sspe.session.check.results import CheckResult, GroupCheck, Repair, TaskChange
from sspe.session.narration import task_costs

HEADER = ["Group", "Tasks", "Old", "New", "Fixed", "Broke", "Result"]
COLOURS = {"regressed": "red", "safe": "green", "inconclusive": "yellow"}
TASKS_SHOWN, FIXED_SHOWN = 25, 5
GROUPS_SHOWN = 50  # with the other limits, this fits a comment on GitHub
DIFF_SHOWN = 12_000  # characters
IN_SAMPLE = (
    "The repair was measured on the tasks that it was shown failing, so read it before you use it."
)
NO_REPAIR = "Try more --projections or a stronger --model, or mend it by hand."


def show_check(terminal: Terminal, result: CheckResult) -> None:
    _show_groups(terminal, result.groups, "New")
    lists = ("Broke", result.broke, TASKS_SHOWN), ("Fixed", result.fixed, FIXED_SHOWN)
    for title, changes, most in lists:
        if changes:
            terminal.say()
            rows = [
                [c.id, c.group, *(shortened(t, 40) for t in (c.input, c.old_output, c.new_output))]
                for c in changes[:most]
            ]
            rows.insert(0, [title, "Group", "Input", "Old reply", "New reply"])
            if all("::" in c.id and c.input.startswith(c.id) for c in changes):  # pytest's tests
                rows = [row[:2] + row[3:] for row in rows]
            terminal.table(rows[0], rows[1:])
            if more := len(changes[most:]):
                terminal.say(f"And {more} more; --json lists them all.")
    harmed = ", ".join(name for name, group in result.groups.items() if group.regressed)
    terminal.say(f"\n{_per_task(result.per_task)}")
    for warning in result.warnings:
        terminal.say(warning, "yellow")
    otherwise = "Over a limit." if result.over_limit else "No regression."
    headline = f"Regression in {harmed}." if harmed else otherwise
    terminal.say(f"{headline} {result.verdict}", COLOURS[result.finding])
    if result.repair:
        _show_repair(terminal, result.repair)
    terminal.say(f"Spent: {spend_line(result)}.")


def _show_groups(terminal: Terminal, groups: dict[str, GroupCheck], side: str) -> None:
    header = [name.replace("New", side) for name in HEADER]
    terminal.table(header, ([name, *_cells(group)] for name, group in groups.items()))


def _show_repair(terminal: Terminal, repair: Repair) -> None:
    if repair.skill is None:
        terminal.say(f"No repair passed: {repair.reason}. {NO_REPAIR}")
        return
    terminal.say()
    terminal.diff(repair.diff)
    terminal.say()
    _show_groups(terminal, repair.groups, "Repaired")
    terminal.say(f"\n{_per_task(repair.per_task)}")
    where = ", ".join(repair.paths)
    terminal.say(f"A repair that passes and keeps the edit's gains is at {where}", "green")
    terminal.say(IN_SAMPLE)


def as_markdown(result: CheckResult) -> str:
    worst_first = sorted(result.groups.items(), key=lambda item: not item[1].regressed)
    harmed = [_code(name) for name, group in worst_first if group.regressed]
    named = ", ".join(harmed[:5]) + (f" and {len(harmed[5:])} more" if harmed[5:] else "")
    rows = [HEADER, ["---", *["--:"] * 5, "---"]]
    # A bar ends a table's cell even inside code.
    rows += [[_code(n).replace("|", "\\|"), *_cells(g)] for n, g in worst_first[:GROUPS_SHOWN]]
    otherwise = "over a limit" if result.over_limit else f"no regression ({result.finding})"
    parts = [
        f"## Skill check: {f'regression in {named}' if harmed else otherwise}",
        f"From {_code(result.old)} to {_code(result.new)}. {result.verdict}",
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
    ]
    if more := len(worst_first[GROUPS_SHOWN:]):
        parts.append(f"And {more} more groups.")
    parts += [_per_task(result.per_task), *(f"**Warning.** {text}" for text in result.warnings)]
    if result.broke:
        parts += ["### Broke", _listed(result.broke)]
    if result.fixed:
        summary = f"<details><summary>Fixed ({len(result.fixed)})</summary>"
        parts += [summary, _listed(result.fixed), "</details>"]
    if repair := result.repair:
        parts.append("### Repair")
        if repair.skill is None:
            parts.append(f"No repair passed: {_code(repair.reason)}. {NO_REPAIR}")
        else:
            diff = _plain(repair.diff)
            diff = diff[:DIFF_SHOWN] + "\n[cut]" * (len(diff) > DIFF_SHOWN)
            fence = _ticks(diff, 3)
            parts.append(f"This change passes, and keeps the edit's gains. {IN_SAMPLE}")
            parts.append(f"{fence}diff\n{diff}\n{fence}")
    parts.append(f"Spent: {spend_line(result)}.")
    return "\n\n".join(parts) + "\n"


def _cells(group: GroupCheck) -> list[str]:
    def side(passes: float, score: float | None) -> str:
        return percent(passes) + (f", score {score:.2f}" if group.is_graded else "")

    if group.finding == "inconclusive":
        outcome = "better" if group.repairs > group.regressions else "no loss shown"
    else:
        outcome = "REGRESSION" if group.regressed else "safe"
    return [
        str(group.tasks),
        side(group.before, group.score_before),
        side(group.after, group.score_after),
        str(group.repairs),
        str(group.regressions),
        outcome,
    ]


def _per_task(change: CostChange | None) -> str:
    costs = change and task_costs(change)
    return f"A task takes {costs}." if costs else "What a task takes is not known."


def _listed(changes: list[TaskChange]) -> str:
    items = [
        f"- {_code(c.id)} in {_code(c.group)}: {_code(c.input)}\n"
        f"  - old: {_code(c.old_output)}\n  - new: {_code(c.new_output)}"
        + (f"\n  - why: {_code(c.feedback)}" if c.feedback else "")
        for c in changes[:TASKS_SHOWN]
    ]
    more = len(changes[TASKS_SHOWN:])
    return "\n".join(items + [f"- and {more} more"] * bool(more))


def _plain(text: str) -> str:
    return printable(redact(text, secrets()))


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    """Inside code, nothing is markup, a link or a mention."""
    line = shortened(_plain(text), 120)
    ticks, pad = _ticks(line, 1), " " * ("`" in line)
    return f"{ticks}{pad}{line}{pad}{ticks}" if line else "(empty)"
