"""The operators of Algorithm 1, as the two writers provide them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from sspe.core import refusals
from sspe.core.data import Episode, Task
from sspe.core.entries import Capsule, Risk
from sspe.core.skill import Skill
from sspe.core.text import clip
from sspe.methods.projection import Draft, Tried
from sspe.methods.step import Step

SAMPLES, SAMPLE_LENGTH = 3, 160
Diagnoses = dict[str, str]  # by task identity
Filed = dict[str, str]  # task identity -> capability


@dataclass
class Filing:
    """A sorter's answer. Memory checks it: nothing here is trusted."""

    choices: dict[int, str] = field(default_factory=dict)  # task's position -> handle or new name
    new: dict[str, str] = field(default_factory=dict)  # new name -> what its tasks are like
    same: list[tuple[str, str]] = field(default_factory=list)  # (keep, duplicate)
    widened: list[str] = field(default_factory=list)  # handles that more of the reserve may now fit


class Writer(Protocol):
    async def diagnose(self) -> Diagnoses: ...

    async def advance_momentum(self, diagnoses: Diagnoses, filed: Filed) -> None: ...

    async def sort(
        self, tasks: Sequence[Task], known: Sequence[Capsule], *, may_open: bool
    ) -> Filing: ...

    async def remember(
        self, capsule: Capsule, episodes: Sequence[Episode], diagnoses: Diagnoses
    ) -> tuple[Capsule, Capsule]:
        """A micro-capsule of these episodes, and the capsule's next version."""

    async def propose(self, diagnoses: Diagnoses, current: Sequence[str]) -> Draft: ...

    async def review(self, draft: Draft, capsules: Sequence[Capsule]) -> list[Risk]: ...

    async def project(
        self,
        tried: Tried,
        *,
        goal: str,
        forecast: str,
        risks: Sequence[Risk],
        capsules: Sequence[Capsule],
    ) -> Draft: ...

    async def shorten(self) -> Draft: ...


def host_refusals(step: Step, candidate: Skill, banked: Sequence[Task]) -> list[str]:
    """Rule 7: why the host will not audit this candidate."""
    base = step.edit or step.skill
    faults = refusals.oversize(base, candidate, step.settings.max_skill_tokens)
    if step.settings.size_check_only:
        return faults
    shown = [] if step.catalog.in_sample else [episode.task.text for episode in step.episodes]
    return [
        *faults,
        *refusals.losses(base, candidate),
        *refusals.quotations(base, candidate, banked, shown),
    ]


def own_diagnosis(episode: Episode) -> str:
    run, score = episode.outcome.execution, episode.outcome.score
    reply, feedback = clip(run.output, 200), clip(score.feedback, 300)
    return f"The agent replied {reply!r}, and failed. {feedback}".strip()


def samples(tasks: Sequence[Task], earlier: Sequence[str] = ()) -> tuple[str, ...]:
    openings = (" ".join(task.text.split())[:SAMPLE_LENGTH] for task in tasks)
    return tuple(dict.fromkeys([*earlier, *openings]))[:SAMPLES]


def own_capsules(capsule: Capsule, episodes: Sequence[Episode]) -> tuple[Capsule, Capsule]:
    """The host's summary, from the outcomes alone."""
    failed = [episode for episode in episodes if not episode.passed]
    tasks = [episode.task for episode in episodes]
    micro = Capsule(
        capability=capsule.capability,
        tasks=capsule.tasks,
        successes=f"{len(episodes) - len(failed)} of {len(episodes)} passed in its latest batch.",
        failures=" ".join(map(own_diagnosis, failed[:2])),
        samples=samples(tasks),
    )
    news = {
        "successes": micro.successes,
        "failures": micro.failures,
        "samples": samples(tasks, capsule.samples),
    }
    return micro, capsule.model_copy(update=news)
