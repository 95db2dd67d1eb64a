"""The operators of Algorithm 1 that ask a model, and what the host does in their place."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from sspe.core import refusals, rote
from sspe.core.data import Episode, Task
from sspe.core.entries import Attempt, Capsule, Edit, Risk
from sspe.core.expected import pattern_leaks
from sspe.core.skill import Skill
from sspe.core.text import clip, headline
from sspe.methods.candidate import Draft, Goal
from sspe.methods.cases import Case
from sspe.methods.step import Step

SAMPLES, SAMPLE_LENGTH = 3, 160
TOO_LONG = "the change could not fit under --max-skill-tokens"
Diagnoses = dict[str, str]  # by task identity
Filed = dict[str, str]  # task identity -> capability


@dataclass
class Filing:
    """A sorter's answer. Memory checks it: nothing here is trusted."""

    choices: dict[int, str] = field(default_factory=dict)  # task's position -> handle or new name
    new: dict[str, str] = field(default_factory=dict)  # new name -> what its tasks are like
    same: list[tuple[str, str]] = field(default_factory=list)  # (keep, duplicate)
    widened: list[str] = field(default_factory=list)  # handles that more of the reserve may now fit


@dataclass(frozen=True)
class Brief:
    """What a proposal is written from."""

    episodes: Sequence[Episode]
    diagnoses: Diagnoses = field(default_factory=dict)
    momentum: str = ""
    turned_down: Sequence[tuple[str, str]] = ()  # earlier changes, and why
    examples: Sequence[Task] = ()  # that may become worked examples
    example_count: int = 0  # how many of them should, in a race
    earlier: Sequence[Task] | None = None  # of other capabilities, where tasks are new
    kept_back: Collection[str] = ()  # tasks that no candidate sees, by identity
    pinned: bool = False  # the failures' answers are trusted


@dataclass(frozen=True)
class Setback:
    """A candidate that was not admitted, with what the writer may know of why."""

    skill: Skill
    attempt: Attempt
    cases: Sequence[Case]
    guilty: Sequence[Edit] = ()


@dataclass(frozen=True)
class Repair:
    """The paper's omega: all that a projection is given."""

    goal: Goal
    parent: Skill
    setbacks: Sequence[Setback] = ()
    forecast: str = ""
    risks: Sequence[Risk] = ()
    capsules: Sequence[Capsule] = ()


class Archivist(Protocol):
    async def sort(
        self, tasks: Sequence[Task], known: Sequence[Capsule], *, may_open: bool
    ) -> Filing: ...

    async def remember(
        self, capsule: Capsule, episodes: Sequence[Episode], diagnoses: Diagnoses
    ) -> tuple[Capsule, Capsule]:
        """A micro-capsule of these episodes, and the capsule's next version."""


class Reviewer(Protocol):
    async def review(self, draft: Draft, capsules: Sequence[Capsule]) -> list[Risk]: ...


class Writer(Protocol):
    async def propose(self, brief: Brief) -> list[Draft]:
        """One candidate or several, of different kinds."""

    async def project(self, repair: Repair) -> Draft: ...

    async def shorten(self) -> Draft: ...


class Operators(NamedTuple):
    archivist: Archivist
    reviewer: Reviewer
    writer: Writer


def host_refusals(step: Step, candidate: Skill, shown: Sequence[Task] = ()) -> list[str]:
    """Rule 7: why the host will not audit this candidate. `shown`: what its writer saw."""
    faults = form_faults(step, candidate)
    if step.settings.size_check_only:
        return faults
    base, catalog = step.edit or step.skill, step.catalog
    tasks = [*shown, *(episode.task for episode in step.episodes)]
    traffic = [task for task in tasks if step.may_show(task) and not step.may_quote(task)]
    banked = catalog.reserve() if step.settings.needs_banks or not catalog.in_sample else []
    known = [] if catalog.in_sample else [t.text for t in tasks if step.may_show(t)]
    return [
        *faults,
        *rote.quotations(base, candidate, banked, known),
        *rote.traffic(base, candidate, traffic),
        *pattern_leaks(base, candidate, tasks, step.rollouts.scorer_for),
    ]


def form_faults(step: Step, candidate: Skill) -> list[str]:
    base = step.edit or step.skill
    faults = refusals.oversize(base, candidate, step.settings.max_skill_tokens)
    if step.settings.size_check_only:
        return [*faults, *refusals.cuts(base, candidate)]
    return [*faults, *refusals.losses(base, candidate, _owned(step))]


def _owned(step: Step) -> Skill | None:
    """The starting skill, and the lines that the owner has added since. None: all is theirs."""
    if step.edit or not step.start:
        return None
    first = step.start.instructions
    later = set(step.policy).difference(step.start.lines())
    return step.skill.with_parts(
        {
            name: "\n".join(
                [first.get(name, ""), *(x for x in text.split("\n") if x.strip() in later)]
            )
            for name, text in step.skill.instructions.items()
        }
    )


def own_diagnosis(episode: Episode) -> str:
    run, score = episode.outcome.execution, episode.outcome.score
    reply, feedback = clip(run.output, 200), clip(score.feedback, 300)
    return f"The agent replied {reply!r}, and failed. {feedback}".strip()


def samples(tasks: Sequence[Task], earlier: Sequence[str] = ()) -> tuple[str, ...]:
    openings = (headline(" ".join(task.text.split()), SAMPLE_LENGTH) for task in tasks)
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
