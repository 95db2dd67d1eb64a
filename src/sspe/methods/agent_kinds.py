"""Find out whether an agent's results can be taken at face value."""

from collections.abc import Sequence
from enum import StrEnum
from itertools import product

from pydantic import BaseModel

from sspe.core.data import Outcome, Task
from sspe.core.entries import NOTICEABLE
from sspe.core.skill import DESCRIPTION, Skill
from sspe.runtime.rollouts import Job, Rollouts

PROOF_RERUNS = 16  # that agree, before one task an audit is enough to watch an agent
PROOF_REWORDINGS = 32  # that flip nothing; likewise
PROOF_STRAYS = 96  # failing tasks that an edit aimed elsewhere left alone, before none is tried
SELDOM = 12  # re-runs that agree for each that does not: then they are hardly new evidence
MOST_RERUN, MOST_REWORDED = 8, 4  # tasks, and runs, in one audit
OPENINGS = ("That is", "This is", "So that is", "And that is", "Well, that is", "Now that is")
ENDINGS = ("all", "everything", "the end", "the whole text", "all there is", "the last of it")


class Kind(StrEnum):
    REPEATABLE = "repeatable"
    CHAOTIC = "chaotic"  # it repeats, or nearly, yet any rewording flips some tasks
    NOISY = "noisy"  # it differs from run to run


class Conduct(BaseModel):
    """What an agent has shown of itself."""

    agreements: int = 0  # re-runs that gave the same score
    disagreements: int = 0
    flips: int = 0  # scores that were changed by words which had nothing to do with the task
    holds: int = 0  # scores that a meaningless rewording left alone
    strays: int = 0  # failing tasks that were tried for a stray fix

    @property
    def kind(self) -> Kind:
        if self.disagreements * SELDOM > self.agreements:
            return Kind.NOISY
        return Kind.CHAOTIC if self.flips or self.disagreements else Kind.REPEATABLE

    @property
    def proved(self) -> bool:
        return self.agreements >= PROOF_RERUNS + self.disagreements * SELDOM

    @property
    def settled(self) -> bool:
        """No re-run could matter: the tests for a chaotic agent hold for a noisy one too."""
        return self.kind == Kind.NOISY or (self.kind == Kind.CHAOTIC and self.proved)


def reworded(skill: Skill, number: int = 1) -> Skill:
    """The same instructions in another wording for each number from 1."""
    more, ending = divmod(number - 1, len(ENDINGS))
    rounds, opening = divmod(more, len(OPENINGS))
    filler = f"{OPENINGS[opening]} {ENDINGS[ending]}.{'.' * rounds}"
    return skill.with_parts(
        {
            name: skill.parts[name].rstrip() + (" " if place.kind == DESCRIPTION else "\n") + filler
            for name, place in skill.places.items()
        }
    )


class AgentKinds:
    """An agent counts as repeatable until it shows otherwise, so look before trusting a result."""

    def __init__(self, rollouts: Rollouts, known: dict[str, Conduct] | None = None) -> None:
        self.rollouts = rollouts
        self.known = {key: conduct.model_copy() for key, conduct in (known or {}).items()}

    def of(self, tasks: Sequence[Task]) -> Kind:
        """The least dependable kind among the agents of these tasks."""
        kinds = {self._conduct(task).kind for task in {t.agent: t for t in tasks}.values()}
        return max(kinds, key=list(Kind).index, default=Kind.REPEATABLE)

    async def examine(
        self, parent: Skill, candidate: Skill, moved: Sequence[Task], doubtful: Sequence[Task]
    ) -> None:
        """Run again some tasks on which the skills differed, and some doubtful ones reworded."""
        tasks = [t for t in moved if not self._conduct(t).settled]
        unproved = [t for t in tasks if not self._conduct(t).proved]
        repeated = [
            Job(skill, task, 1)
            for skill in (parent, candidate)
            for task in unproved[:MOST_RERUN] or tasks[:1]
        ]
        calm = [task for task in doubtful if self._conduct(task).kind == Kind.REPEATABLE]
        unproved = [t for t in calm if self._conduct(t).holds < PROOF_REWORDINGS]
        # Few tasks get several rewordings, of both skills: one lost task can refuse a candidate.
        first = 1 + max((self._conduct(task).holds for task in unproved), default=0)
        probed = list(product((first, first + 1), (parent, candidate), unproved or calm))
        probed = probed[: MOST_REWORDED if unproved else 1]
        firsts = [Job(job.skill, job.task) for job in repeated]
        firsts += [Job(skill, task) for _, skill, task in probed]
        seconds = [*repeated, *(Job(reworded(skill, n), task) for n, skill, task in probed)]
        outcomes = await self.rollouts.run([*firsts, *seconds], control=parent)
        for job, *both in zip(seconds, outcomes, outcomes[len(firsts) :], strict=False):
            conduct, differs = self._conduct(job.task), _differ(*both)
            if job.replicate:
                conduct.disagreements += differs
                conduct.agreements += not differs
            else:
                conduct.flips += differs
                conduct.holds += not differs

    def may_stray(self, task: Task) -> bool:
        conduct = self._conduct(task)
        return conduct.kind == Kind.REPEATABLE and conduct.strays < PROOF_STRAYS

    def note_stray(self, task: Task, *, fixed: bool) -> None:
        """A task that failed, under an edit that was aimed elsewhere and broke some of its like."""
        conduct = self._conduct(task)
        conduct.strays, conduct.flips = conduct.strays + 1, conduct.flips + fixed

    def _conduct(self, task: Task) -> Conduct:
        key = self.rollouts.agent_key(task)
        return self.known.get(key) or self.known.setdefault(key, Conduct())


def _differ(first: Outcome, again: Outcome) -> bool:
    return abs(first.value - again.value) >= NOTICEABLE or first.score.hard != again.score.hard
