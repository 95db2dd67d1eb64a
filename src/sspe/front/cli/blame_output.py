"""Each line's origin and use, in the terminal."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby

from sspe.core.catalog import Catalog
from sspe.core.text import counted, dollars
from sspe.front.cli.show import shortened
from sspe.front.cli.terminal import Terminal
from sspe.front.wording import LINE_USES, NOT_NEEDED
from sspe.session.history.blame import Blame, Blamed
from sspe.session.narration import few
from sspe.session.results import Estimate

NAMED_TASKS, NAMED_LINES = 2, 4
NEEDED_BY = {"unsure": "unclear", "unneeded": "no tested task", "placeholder": "the template"}


def show_cost(terminal: Terminal, cost: Estimate) -> None:
    low, high = (f" ({dollars(each)})" if each else "" for each in (cost.cost, cost.cost_high))
    terminal.note(
        f"This takes about {cost.rollouts:,} executions{low} if few lines matter, and "
        f"{cost.rollouts_high:,}{high} if all do."
    )


def show_blame(terminal: Terminal, found: Blame, catalog: Catalog) -> None:
    def named(identities: Iterable[str]) -> str:
        tasks = map(catalog.task, dict.fromkeys(identities))
        return few([task.id or f'"{shortened(task.text, 40)}"' for task in tasks], NAMED_TASKS)

    def row(line: Blamed) -> list[object]:
        count = counted(len(line.needed_by), "task") if line.needed_by else ""
        need = [NEEDED_BY.get(line.verdict, count)] if found.tested else []
        return [line.line, line.added_by, *need, line.text]

    terminal.data(found)
    for path, of_file in groupby(found.lines, lambda line: line.path):
        lines = [line for line in of_file if line.text.strip()]
        header = ["Line", "Added by", *(["Needed by"] if found.tested else []), path]
        terminal.table(header, map(row, lines))
        terminal.say()
        origins = defaultdict(list)
        for line in sorted((line for line in lines if line.entry), key=lambda line: line.entry):
            origins[line.added_by, line.diagnosis].append(line)
        for (added_by, diagnosis), own in origins.items():
            numbers = few([str(line.line) for line in own], NAMED_LINES)
            title = f"{added_by.capitalize()}, line{'s' * (len(own) > 1)} {numbers}"
            terminal.say(f"{title}: {diagnosis.rstrip('.')}.")
            if tasks := named(task for line in own for task in line.origin.tasks):
                terminal.say(f"  Written for: {tasks}")
        for line in (line for line in lines if line.needed_by):
            said = f"{LINE_USES[line.verdict]} {named(line.need.tasks)}"
            terminal.say(f"Without line {line.line}: {said}")
    if found.tested:
        terminal.say(f"\nTested on {counted(found.tested, 'task')}. {NOT_NEEDED}")
    else:
        terminal.say("\nTo find the tasks that need each line, add --test.")
