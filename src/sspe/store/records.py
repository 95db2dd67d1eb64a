"""The journal's own kinds of record. Tasks, entries and executions are in `core`."""

from typing import Any, Literal

from pydantic import Field

from sspe.core.data import Record, Score, Usage

Kind = Literal[
    "setup", "task", "batch", "inbox", "skill", "entry", "pending", "decision", "held_out",
    "execution", "reads", "score", "call", "check", "leftover", "ablation",
    "recheck", "rechecked", "epoch", "erasure", "agreement", "span", "rating", "link", "code",
]  # fmt: skip
# Of a text: one byte for its first word, its length in words, and a hash of them all.
Fingerprint = tuple[int, int, str]


class Setup(Record):
    """How the run is configured. A change appends another."""

    settings: dict[str, Any]
    skill_source: str | None = None  # the user's own file or folder, from the run's folder
    part_sources: dict[str, str] = Field(default_factory=dict)  # likewise, by part
    source_digest: str | None = None  # its content when it last joined the run, or was exported
    task_files: tuple[str, ...] = ()  # those that were last given, from the run's folder
    discover: bool | None = None  # both are decided by the run's first tasks
    grouped_by_file: bool = False


class Batch(Record):
    tasks: tuple[str, ...]  # identities


class Scored(Record):
    """Kept apart from its execution, so that a failed scorer loses no paid run."""

    execution: str
    score: Score
    task: str = ""  # its identity, so that both can be erased with it. Not in format 1.


class Reads(Record):
    """By this, other skills with the same `view` find an execution that read only some parts."""

    execution: str
    parts: tuple[str, ...]
    view: str  # digest of those parts, and of all in the skill that is no part


class Recheck(Record):
    """The start of a check that the agents still give their stored results."""

    entry: int
    placed: int  # task records so far
    sample: tuple[tuple[str, str], ...] = ()  # skill and task


class Rechecked(Record):
    """Its end, with what all checks so far have shown of each agent."""

    noise: dict[str, dict[str, int]] = {}  # by agent, as `evidence.noise.Noise`  # noqa: RUF012


class Epoch(Record):
    """An agent was found to have changed."""

    entry: int
    time: float


class Code(Record):
    """The files of the agent and the scorers, when the run last worked with them."""

    files: dict[str, str]  # digests, by path from the run's folder


class Erasure(Record):
    """Hashes by which erased tasks and texts are known if they come again."""

    tasks: tuple[str, ...]  # identities
    time: float
    likenesses: tuple[str, ...] = ()
    fingerprints: tuple[Fingerprint, ...] = ()


class Leftover(Record):
    """What a step of an earlier format had paid for when it stopped."""

    replies: dict[str, list[str]]  # by purpose, in order


class Spend(Record):
    rollouts: int = 0
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    known_cost: float = 0.0
    unpriced: int = 0  # executions and calls with no known cost

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else self.known_cost

    def plus(self, kind: str, usage: Usage) -> "Spend":
        return Spend(
            rollouts=self.rollouts + (kind == "execution"),
            model_calls=self.model_calls + (kind == "call"),
            input_tokens=self.input_tokens + usage.input_tokens,
            output_tokens=self.output_tokens + usage.output_tokens,
            known_cost=self.known_cost + (usage.cost or 0),
            unpriced=self.unpriced + (usage.cost is None),
        )
