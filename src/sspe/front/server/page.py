"""The served page: what waits for a person, recent replies, the skill and its history."""

import html
import time
from collections import Counter, defaultdict
from functools import lru_cache
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

from sspe.core.entries import Attempt
from sspe.core.secrets import secrets
from sspe.core.skill import unified_diff
from sspe.core.stats import compare_pairs
from sspe.core.text import headline
from sspe.front.report import render
from sspe.front.templates import environment
from sspe.session.live.feed import Feed
from sspe.session.live.following import Progress
from sspe.session.narration import doubled
from sspe.store.folder import Run

MAX_SHOWN = 20  # changes, replies, or tasks that a change fixed or broke
CAUSES = {  # where a step's own reason is in the words of its gate
    "harm": "the change broke tasks that worked before",
    "no_gain": "the change fixed nothing",
    "no_bank": "there are no tasks yet to test a change on",
    "nothing_fails": "no reply was wrong",
}
HELPERS = {"unified_diff": unified_diff, "doubled": doubled, "compare_pairs": compare_pairs}
WRONG_TOKEN = (
    "This page needs the server's token. Reload it, type any user name, and give the token as the "
    "password. Whoever started the server has it, as SSPE_TOKEN."
)


class Asked(NamedTuple):
    url: str
    search: str
    done: str  # the entry that an action has just made, or else its verb
    error: str
    authorized: bool  # the request carried a token


def report(folder: Path) -> str:
    with Run(folder, reader=True) as run:
        return render(run)


def refusal(status: int, message: str) -> str:
    text = html.escape(WRONG_TOKEN if status == 401 else message)
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>sspe</title>'
        '<body style="font: 1.1rem/1.5 system-ui; max-width: 36rem; margin: 3rem auto">'
        f'<p id="notice" class="notice bad" role="alert">{text}</p></html>'
    )


def overview(folder: Path, erasures: int, asked: Asked, progress: Progress) -> str:
    feed = _feed(folder, erasures)
    feed.refresh()
    run, waiting, head = feed.run, feed.approvals.numbers(), feed.run.journal.head()
    page = environment("server", *secrets()).get_template("page.jinja", globals=HELPERS)
    return page.render(
        MAX_SHOWN=MAX_SHOWN,
        CAUSES=CAUSES,
        name=folder.name,
        nonce=token_hex(),
        asked=asked,
        progress=progress,
        retry_in=round(progress.retry_at - time.time()),
        feed=feed,
        run=run,
        skill=run.skill,
        behind=run.journal.count("batch") - head.steps,
        waiting=len(waiting),
        changes=[feed.approvals.find(number) for number in waiting[:MAX_SHOWN]],
        replies=feed.replies(asked.search, MAX_SHOWN),
        by_group=lambda attempt: _by_group(run, attempt),
    )


@lru_cache(1)
def _feed(folder: Path, erasures: int) -> Feed:
    """Kept from request to request, by the process that draws pages."""
    return Feed(Run(folder, reader=True))


def _by_group(run: Run, attempt: Attempt) -> dict[str, Counter[str]]:
    """Count a change's tried, fixed and broken tasks by the user's own groups."""
    catalog, names = run.catalog, dict[str, str]()
    for audit in attempt.audits:
        tasks = [*(pair.task for pair in (*audit.fixed, *audit.pairs)), *audit.held]
        for task in tasks:
            like = f"Tasks like \u201c{headline(catalog.task(tasks[0]).text, 50)}\u201d"
            names[task] = catalog.task(task).group or (like if catalog.discover else "No group")
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for name in names.values():
        groups[name]["tried"] += 1
    for side, pairs in (("fixed", attempt.fixed), ("broke", attempt.broke)):
        for pair in pairs:
            groups[names[pair.task]][side] += 1
    return groups
