"""The data model: a task, what comes of running one, and the keys that identify both."""

import hashlib
import json
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from sspe.core.text import normalize

Role = Literal["stream", "bank", "held_out"]
KEY_LENGTH = 8  # characters of a task's identity
_canonical = json.JSONEncoder(sort_keys=True, check_circular=False).encode


def digest(*parts: object) -> str:
    """A stable key for JSON-like content."""
    return hashlib.sha256(_canonical(parts).encode()).hexdigest()[:32]


def seeded(*parts: object) -> random.Random:
    """Randomness that depends on its purpose alone, never on what ran before."""
    return random.Random(digest(*parts))


def as_text(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Usage(Record):
    input_tokens: int = Field(default=0, ge=0)
    output_tokens: int = Field(default=0, ge=0)
    cost: float | None = Field(default=0.0, ge=0)  # US dollars; None when unknown

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


FREE = Usage.model_construct()
UNPRICED = Usage.model_construct(cost=None)


class ToolCall(Record):
    id: str = ""
    name: str
    arguments: str = "{}"  # JSON as the model wrote it, valid or not


class Image(Record):
    media_type: str
    base64: str

    @classmethod
    def from_url(cls, url: str) -> "Image":
        head, mark, data = url.partition(";base64,")
        if not mark:
            raise ValueError("an image must be a base64 data URL, or be listed under `files`")
        return cls(media_type=head.removeprefix("data:"), base64=data)


class Message(Record):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    images: tuple[Image, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""

    def as_chat(self) -> dict[str, Any]:
        wire: dict[str, Any] = {"role": self.role, "content": self.content}
        if self.images:
            urls = (f"data:{image.media_type};base64,{image.base64}" for image in self.images)
            pictures = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
            wire["content"] = [{"type": "text", "text": self.content}, *pictures]
        if self.tool_calls:
            wire["tool_calls"] = [
                {
                    "id": c.id,
                    "type": "function",
                    "function": {"name": c.name, "arguments": c.arguments},
                }
                for c in self.tool_calls
            ]
        if self.tool_call_id:
            wire["tool_call_id"] = self.tool_call_id
        return wire

    def __str__(self) -> str:
        calls = (f"calls {call.name}({call.arguments})" for call in self.tool_calls)
        return f"{self.role}: " + "\n".join(filter(None, (self.content, *calls)))


class Execution(Record):
    """What an agent did on one task, before any scoring."""

    output: str = ""
    trace: tuple[Message, ...] = ()  # what followed the task's input
    files: dict[str, str] = Field(default_factory=dict)  # produced files: name -> base64
    usage: Usage = FREE
    failure: str = ""  # a crash, or a limit on time, turns or context: fails without a scorer
    crashed: bool = False
    skipped: bool = False  # as a test may be. It is no evidence either way
    seconds: float | None = None  # how long it took
    time: float | None = None  # when it ended, in seconds since 1970
    read: tuple[str, ...] | None = None  # the parts of the skill that it read. None: all
    part_traces: dict[str, tuple[Message, ...]] = Field(default_factory=dict)  # by part


class Score(Record):
    """A scorer's verdict. `hard` decides; `soft`, from 0 to 1, only breaks ties."""

    hard: bool
    soft: float = Field(default_factory=lambda given: float(given.get("hard", 0)), ge=0, le=1)
    feedback: str = ""


class Feedback(Record):
    """What a person made of a reply."""

    liked: bool | None = None  # a thumb, or a rating at either end of its scale
    correction: str = ""  # what it should have said or done
    comment: str = ""
    time: float | None = None


def stance(feedback: Sequence[Feedback]) -> bool | None:
    """Whether the latest stance on a reply is for it. None if nobody took one."""
    taken = [one for one in feedback if one.correction or one.liked is not None]
    return bool(taken[-1].liked and not taken[-1].correction) if taken else None


class Recorded(Record):
    """A run that happened elsewhere: a line of a log, or a task reported by an application."""

    execution: Execution
    score: Score | None = None  # None: still to be scored against the expected answer
    skill: str | None = None  # digest of the skill that produced it, if known
    feedback: tuple[Feedback, ...] = ()  # oldest first

    @property
    def liked(self) -> bool:
        return bool(stance(self.feedback))

    @property
    def correction(self) -> str:
        """The latest since the last like; failing that, the latest words with a thumbs-down."""
        since = list(takewhile(lambda one: one.correction or not one.liked, self.feedback[::-1]))
        against = any(one.liked is False for one in since)
        words = [one.correction for one in since] + [one.comment for one in since if against]
        return next(filter(None, words), "")


class TaskFile(Record):
    name: str  # relative path in the agent's folder
    path: str
    digest: str


class Task(Record):
    """One task. Scorers get all of it; an agent gets the input, the files and shared metadata."""

    input: str | tuple[Message, ...]
    expected: JsonValue = None
    expectations: tuple[str, ...] = ()  # prose for a judge
    id: str = ""
    group: str | None = None
    split: Role | None = None
    pinned: bool = False  # its answer is trusted: never held out, and no change may break it
    scorer: tuple[str, ...] = ()
    agent: str | None = None
    files: tuple[TaskFile, ...] = ()
    metadata: dict[str, Any] = Field(default_factory=dict)
    shared: tuple[str, ...] = ()  # names of the metadata that the agent may see
    recorded: Recorded | None = None
    should_trigger: bool | str | None = None  # whether the skill should load, or which one
    time: float | None = None  # when it came up, in seconds since 1970
    source: str = ""  # the file that it came from
    line: int = 0
    row: str = ""  # a digest of its source row, but for the answer and the other labels
    # The input's column as it stood, if the reader made the input from more. It is not stored.
    source_input: str | None = Field(default=None, exclude=True, repr=False)
    known_as: str = ""  # its identity, where its text no longer gives that
    shown_as: str = ""  # its `input_key`, if a later reader shows the row differently
    erased: bool = False  # by `sspe forget`

    @property
    def text(self) -> str:
        return self.input if isinstance(self.input, str) else "\n".join(map(str, self.input))

    @property
    def answers(self) -> list[str]:
        """Every accepted answer, as text."""
        if self.expected is None:
            return []
        listed = self.expected if isinstance(self.expected, list) else [self.expected]
        return [as_text(answer) for answer in listed]

    @property
    def shared_metadata(self) -> dict[str, Any]:
        return {name: self.metadata[name] for name in self.shared if name in self.metadata}

    @property
    def where(self) -> str:
        return f"{self.source}, line {self.line}" if self.source else f"task {self.line}"

    @property
    def label(self) -> str:
        """How people refer to the task. Never part of a prompt."""
        return self.id or self.key

    @property
    def key(self) -> str:
        """Short enough to type. Unlike an id, it is never another task's too."""
        return self.identity[:KEY_LENGTH]

    @cached_property
    def identity(self) -> str:
        """A digest of all that the agent received when the task joined its run."""
        if self.known_as:
            return self.known_as
        files = [(file.name, file.digest) for file in self.files]
        return digest(self.text, self.images, files, self.shared_metadata, self.agent)

    @property
    def input_key(self) -> str:
        """A digest of all that the agent receives now. Executions are stored under it."""
        return self.shown_as or self.identity

    def known_by(self, identity: str) -> "Task":
        """This task, in the place of an earlier reading of its row."""
        keys: dict[str, Any] = {"known_as": identity, "shown_as": self.input_key}
        return Task.model_construct(**{n: getattr(self, n) for n in Task.model_fields} | keys)

    @cached_property
    def version(self) -> str:
        """A digest of the input, and of everything that a scorer could use."""
        stated = digest(
            self.input_key, self.expected, self.expectations, self.scorer, self.metadata
        )
        return digest(stated, self.standard) if self.standard else stated

    @property
    def complaint(self) -> Any:
        """What a person said was wrong. Beside a logged reply, `feedback` may be only a thumb."""
        if run := self.recorded:
            comments = (one.comment for one in run.feedback if not one.liked)
            return run.correction or " ".join(comments).strip()
        return self.metadata.get("feedback")

    @property
    def standard(self) -> tuple[Literal["corrected", "liked"], str] | None:
        """What feedback asks of a new reply, where nothing else says how to score one."""
        run = self.recorded
        if not (run and run.feedback) or self.answers or self.expectations or self.scorer:
            return None
        if run.correction:
            return "corrected", run.correction
        return ("liked", run.execution.output) if run.liked and run.execution.output else None

    @property
    def likeness(self) -> str:
        """Equal for tasks that differ only in case, spacing or typography."""
        files = sorted(file.digest for file in self.files)
        return digest(normalize(self.text).split(), self.images, files, self.shared_metadata)

    @property
    def images(self) -> list[str]:
        messages = () if isinstance(self.input, str) else self.input
        return [image.base64 for message in messages for image in message.images]


def worth(hard: bool, soft: float) -> float:
    """A score as one number, where only a pass is worth 1."""
    return 1.0 if hard else min(soft, 0.999)


@dataclass(frozen=True, slots=True)
class Outcome:
    execution: Execution
    score: Score
    ref: str  # its key in the journal

    @property
    def value(self) -> float:
        return worth(self.score.hard, self.score.soft)


@dataclass(frozen=True, slots=True)
class Episode:
    """A stream task with its scored run."""

    task: Task
    outcome: Outcome
    skill: str | None  # digest of the skill that produced it: perhaps older, or unknown

    @property
    def passed(self) -> bool:
        return self.outcome.score.hard


@dataclass(frozen=True)
class Bank:
    """Tasks that stand for one capability in audits."""

    handle: str
    tasks: tuple[Task, ...]

    @property
    def version(self) -> str:
        return digest([task.version for task in self.tasks])[:12]
