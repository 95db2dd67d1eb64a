"""How much work the careful gate has ahead of it, from its own constants.

It spends on proposals, and their number follows the capabilities rather than the batches: each
gets proposals until several in a row have missed. The factors beside the constants are fitted to
scripted runs, and measure/estimates.py checks the range on others.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sspe.core.data import Task
from sspe.core.entries import Measurement
from sspe.methods.agent_kinds import Kind
from sspe.methods.gates.careful import LONGEST_REST, MOST_CAPABILITIES
from sspe.methods.gates.gain import GAIN, MOST_FAILURES, MOST_RUNS, WAVE
from sspe.methods.gates.harm import WAVE_EACH, breadth
from sspe.methods.gates.ledger import FIRST_PATIENCE, PATIENCE_FOR_ALL_FAILING
from sspe.methods.standing import known_agents, standings
from sspe.session.settings import Settings
from sspe.store.folder import Run

GAINS = 3  # that one capability is assumed to yield, at the most
GUESSED_CAPABILITIES, TASKS_A_GUESS = 5, 30  # under discovery, until more are known


@dataclass(frozen=True)
class Work:
    """Beyond running the batches and the held-out tasks."""

    executions: float
    proposals: float
    repairs: float = 0


@dataclass(frozen=True)
class _Capability:
    tasks: float  # its evidence
    batches: int  # still to come
    begun: bool
    open: bool  # it has failures to go back to


class Workload:
    def __init__(self, run: Run, settings: Settings, batches: Sequence[Sequence[Task]]) -> None:
        """`batches`: those still to come."""
        self.settings, catalog, snapshot = settings, run.catalog, run.journal.snapshot()
        measured = run.journal.last("held_out", Measurement)
        finished = not batches and measured is not None and measured.entry == snapshot.entry
        kinds = {conduct.kind for conduct in known_agents(snapshot.state).values()}
        self.repeatable = kinds == {Kind.REPEATABLE}  # as far as it has shown
        self.discover = catalog.discover
        coming = Counter(h for tasks in batches for h in set(map(catalog.handle_of, tasks)))
        self.capabilities = [
            _Capability(
                tasks=each.tasks,
                batches=coming[each.handle],
                begun=bool(each.scores),
                open=not finished and any(score < 1 for score in each.scores.values()),
            )
            for each in standings(snapshot.state, catalog, snapshot.skill)
        ]
        if catalog.discover and batches:
            total = len(catalog.streamed) + len(catalog.bank_order)
            guess = min(GUESSED_CAPABILITIES, math.ceil(total / TASKS_A_GUESS))
            count = max(guess, len(self.capabilities))
            each = _Capability(total / count, len(batches), begun=bool(snapshot.steps), open=True)
            self.capabilities = [each] * count

    def least(self) -> Work:
        """No proposal helps, and each ends after a wave or two."""
        new = [each for each in self.capabilities if each.batches and not each.begun]
        executions = proposals = 0.0
        for each in new[:1] if self.discover else new:
            # Rests double in length, and a proposal follows each.
            later = max(0, each.batches - FIRST_PATIENCE)
            tries = FIRST_PATIENCE + math.floor(math.log2(1 + min(later, LONGEST_REST) / 2))
            proposals += tries
            executions += tries * min(1.5 * WAVE, each.tasks / 2)
        return Work(executions, proposals)

    def most(self, *, repeatable: bool) -> Work:
        """Each capability gains several times, and most gains need a repair."""
        repairs = GAINS * self.settings.repairs * 2 / 3
        harm = self._harm_audit(repeatable=repeatable)
        executions = proposals = 0.0
        active = [each for each in self.capabilities if each.batches or each.open]
        for each in active:
            tries = GAINS + PATIENCE_FOR_ALL_FAILING + each.batches / LONGEST_REST
            if repeatable:
                gain = min(MOST_FAILURES, each.tasks)
            else:
                gain = min(0.55 * GAIN.most, MOST_RUNS / 2 * each.tasks)
            proposals += tries
            # A gain is audited for harm once, and later once more against the capability's best.
            executions += tries * gain + (2 * GAINS + repairs) * harm
        return Work(executions, proposals, repairs * len(active))

    def _harm_audit(self, *, repeatable: bool) -> float:
        sizes = sorted((each.tasks for each in self.capabilities), reverse=True)
        sizes = sizes[: MOST_CAPABILITIES if self.settings.method == "sspe" else 1]
        sampled = sum(min(3 * WAVE_EACH, size / 2) for size in sizes)
        exact = sum(min(1.2 * breadth(len(sizes)), size / 4) for size in sizes)
        return exact if repeatable else max(exact, sampled)
