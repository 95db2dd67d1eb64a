"""Find out whether an agent's results can be taken at face value."""

from collections.abc import Sequence
from enum import StrEnum

from pydantic import BaseModel

from sspe.core.data import Outcome, Task
from sspe.core.entries import NOTICEABLE
from sspe.core.skill import DESCRIPTION, Skill
from sspe.runtime.rollouts import Job, Rollouts

PROOF_RERUNS = 16  # that agree, before one task an audit is enough to watch an agent
MOST_RERUN, MOST_REWORDED = 8, 4  # tasks, in one audit
OPENINGS = ("That is", "This is", "So that is", "And that is", "Well, that is", "Now that is")
ENDINGS = ("all", "everything", "the end", "the whole text", "all there is", "the last of it")


class Kind(StrEnum):
    REPEATABLE = "repeatable"
    CHAOTIC = "chaotic"  # it repeats exactly, yet any rewording flips some tasks
    NOISY = "noisy"  # it differs from run to run


class Conduct(BaseModel):
    """What an agent has shown of itself."""

    agreements: int = 0  # re-runs that gave the same score
    disagreements: int = 0
    flips: int = 0  # scores that a meaningless rewording changed

    @property
    def kind(self) -> Kind:
        if self.disagreements:
            return Kind.NOISY
        return Kind.CHAOTIC if self.flips else Kind.REPEATABLE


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
        tasks = [t for t in moved if self._conduct(t).kind != Kind.NOISY]
        unproved = [t for t in tasks if self._conduct(t).agreements < PROOF_RERUNS]
        repeated = [
            Job(skill, task, 1)
            for skill in (parent, candidate)
            for task in unproved[:MOST_RERUN] or tasks[:1]
        ]
        calm = [task for task in doubtful if self._conduct(task).kind == Kind.REPEATABLE]
        probes = [Job(reworded(parent), task) for task in calm[:MOST_REWORDED]]
        firsts = [Job(job.skill, job.task) for job in repeated]
        firsts += [Job(parent, job.task) for job in probes]
        outcomes = await self.rollouts.run([*firsts, *repeated, *probes], control=parent)
        for index, job in enumerate([*repeated, *probes]):
            conduct = self._conduct(job.task)
            differs = _differ(outcomes[index], outcomes[len(firsts) + index])
            if job.replicate:
                conduct.disagreements += differs
                conduct.agreements += not differs
            else:
                conduct.flips += differs

    def _conduct(self, task: Task) -> Conduct:
        key = self.rollouts.agent_key(task)
        return self.known.get(key) or self.known.setdefault(key, Conduct())


def _differ(first: Outcome, again: Outcome) -> bool:
    return abs(first.value - again.value) >= NOTICEABLE or first.score.hard != again.score.hard
