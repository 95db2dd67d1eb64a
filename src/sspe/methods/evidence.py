"""What the operators may be shown of episodes and audits, and the prompts that show it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from sspe.core.data import Episode, Execution, Task
from sspe.core.entries import Attempt, Pair
from sspe.methods.step import Step

MOST_BROKEN, MOST_FIXED, MOST_FAILING = 24, 6, 4
WITHHELD = "[answer withheld]"


@dataclass(frozen=True)
class Case:
    """One task as a prompt shows it: by handle, never by id or group (rule 3)."""

    handle: str
    input: str
    result: str
    reply: str = ""
    trace: str = ""
    expected: str = ""
    feedback: str = ""
    diagnosis: str = ""


def batch_cases(episodes: Sequence[Episode], diagnoses: dict[str, str] | None = None) -> list[Case]:
    return [
        Case(
            handle=f"T{number}",
            input=episode.task.text,
            result="passed" if episode.passed else "failed",
            reply=episode.outcome.execution.output,
            trace=_trace(episode.outcome.execution),
            expected=" or ".join(episode.task.answers),
            feedback=episode.outcome.score.feedback,
            diagnosis=(diagnoses or {}).get(episode.task.identity, ""),
        )
        for number, episode in enumerate(episodes, 1)
    ]


def audit_cases(step: Step, attempt: Attempt) -> list[Case]:
    """What a candidate broke, fixed and still fails, without a bank's answers (rule 2).

    A passing reply is the answer, and feedback may hold it in any form, so neither is shown.
    """
    # The writer must go on not having seen the failures that count as unseen.
    audits = [audit for audit in attempt.audits if audit.role != "unseen"]
    failing = [
        [p for p in audit.pairs if not (p.parent.hard or p.candidate.hard)]
        if audit.role == "current"
        else []
        for audit in audits
    ]

    def spread(result: str, by_audit: list[list[Pair]], most: int) -> list[Case]:
        """Take from each bank in turn, so that a limit hides none of them."""
        named = [
            [(a.bank, pair) for pair in pairs] for a, pairs in zip(audits, by_audit, strict=True)
        ]
        chosen = [item for item in chain(*zip_longest(*named)) if item][:most]
        return [_audit_case(step, handle, pair, result) for handle, pair in chosen]

    return [
        *spread("broke", [audit.broke for audit in audits], MOST_BROKEN),
        *spread("fixed", [audit.fixed for audit in audits], MOST_FIXED),
        *spread("still fails", failing, MOST_FAILING),
    ]


def _audit_case(step: Step, handle: str, pair: Pair, result: str) -> Case:
    task = step.catalog.task(pair.task)
    run = step.rollouts.journal.outcome(
        pair.parent.ref if pair.candidate.hard else pair.candidate.ref
    )
    return Case(
        handle=handle,
        input=task.text,
        result=result,
        reply=_masked(run.execution.output, task),
        trace=_masked(_trace(run.execution), task),
        feedback=_masked(run.execution.failure, task),
    )


def _masked(text: str, task: Task) -> str:
    for answer in filter(None, map(str.strip, task.answers)):
        text = re.sub(rf"(?<!\w){re.escape(answer)}(?!\w)", WITHHELD, text, flags=re.IGNORECASE)
    return text


def _trace(execution: Execution) -> str:
    return "\n".join(map(str, execution.trace))
