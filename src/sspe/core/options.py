"""Every option, once, grouped by the code that reads it. Each layer is given only its group."""

from dataclasses import dataclass, field
from typing import Any, Literal

from sspe.core.errors import InputError

OBJECT_MARK = "object:"
SSPE_METHODS = ("sspe", "sspe-nohistory")
# How a run treats an option on resume. fixed: a change is refused. kept: remembered, and a change
# is named. once: applies to this command only.
Memory = Literal["fixed", "kept", "once"]


def option(
    default: Any, section: str, memory: Memory, text: str, least: float | None = None
) -> Any:
    about = {"section": section, "memory": memory, "help": text, "least": least}
    return field(default=default, metadata=about)


@dataclass(frozen=True)
class ScorerOptions:
    """A scorer and a project decide which tasks can be read, as well as how they are run."""

    project: str | None = option(
        None, "execution", "kept", "Run in copies of this folder, with the skill in its files."
    )
    suite: Any = option(None, "internal", "once", "")  # one for the reader and the agent of tests
    scorer: list[str] | None = option(
        None,
        "execution",
        "kept",
        "exact (default), contains, numeric, choice, regex, json, f1, anls, judge, "
        "py:<module or file>:<function> or cmd:<command>. Repeat it to require several.",
    )


@dataclass(frozen=True)
class TaskOptions(ScorerOptions):
    """How task files are read."""

    input_field: list[str] | None = option(
        None, "tasks", "kept", "The column that holds the input. Repeat it to join columns."
    )
    expected_field: str | None = option(None, "tasks", "kept", "The column that holds the answer.")
    group_field: str | None = option(None, "tasks", "kept", "The column that holds the group.")
    metadata: list[str] | None = option(
        None, "tasks", "fixed", "A column that the agent may see. Repeatable."
    )
    encoding: str = option("utf-8", "tasks", "kept", "The task files' encoding, such as cp1252.")


@dataclass(frozen=True)
class AdapterOptions(ScorerOptions):
    """What runs and scores a task."""

    model: str | None = option(
        None,
        "execution",
        "kept",
        "provider:name, local:<hub id or .gguf>, py:<module or file>:<function>, cmd:<command>, "
        "claude, codex, or a bare name with --base-url. Default: the embedded model.",
    )
    base_url: str | None = option(None, "execution", "kept", "A Chat Completions server's address.")
    base_url_for: str | None = option(None, "internal", "once", "")  # a provider, or "served"
    executor: str | None = option(None, "execution", "kept", "The model that does the tasks.")
    agent: str | None = option(
        None, "execution", "kept", "py:<module or file>:<function>, cmd:<command>, claude or codex."
    )
    agent_version: str = option(
        "", "execution", "kept", "Change this when the agent changed in a way sspe cannot see."
    )
    allow_tools: list[str] | None = option(
        None,
        "execution",
        "kept",
        "A tool that a coding agent may use unasked. Skill grants the skill's own. Repeatable.",
    )
    judge: str | None = option(None, "execution", "kept", "The judge's model. Default: --model.")
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None = option(
        None, "execution", "kept", "Sent to every model. Default: the provider's own."
    )
    max_reply_tokens: int | None = option(
        None, "execution", "kept", "The longest reply to a task from the executor model.", 1
    )
    timeout: float = option(
        600.0, "execution", "kept", "Seconds for one agent run, scorer or model request.", 0.001
    )
    trust: bool = option(
        False,
        "execution",
        "once",
        "Allow the commands and code that a task file, or a run made elsewhere, names.",
    )


@dataclass(frozen=True)
class RuntimeOptions:
    """How much may run, and where."""

    concurrency: int = option(8, "execution", "once", "The most calls in flight.", 1)
    cluster: str | None = option(
        None, "execution", "once", "A Dask scheduler's address, or local:N, to run agents on."
    )
    max_rollouts: int | None = option(None, "budget", "kept", "Stop at this many executions.", 0)
    max_tokens: int | None = option(None, "budget", "kept", "Stop at this many tokens.", 0)
    max_cost: float | None = option(None, "budget", "kept", "Stop at this many US dollars.", 0)
    rollout_cost: float | None = option(
        None, "budget", "kept", "US dollars for an execution or call whose cost is unknown.", 0
    )
    context_tokens: int = option(
        24000, "writing", "kept", "Evidence in one prompt is cut to about this many tokens.", 200
    )


@dataclass(frozen=True)
class GateRules:
    """All that differs between gates, outside the gates themselves."""

    races: bool  # candidates of several kinds, written as edits, with no bank set aside
    repairs: int
    owner_lines: Literal["needed", "free"]


GATES = {
    "careful": GateRules(races=True, repairs=3, owner_lines="needed"),
    "paper": GateRules(races=False, repairs=1, owner_lines="free"),
}


@dataclass(frozen=True)
class MethodOptions:
    """What a method reads in a step."""

    writer: Literal["rewrite", "guided"] | None = option(
        None, "writing", "kept", "Default: guided for the embedded model, otherwise rewrite."
    )
    projections: int | None = option(
        None, "writing", "kept", "Repairs to try on a change that fails. Default: 3.", 0
    )
    owner_lines: Literal["needed", "locked", "free"] | None = option(
        None, "writing", "kept", "When your own lines may change. Default: if needed for a gain."
    )
    max_task_tokens: str | None = option(
        None, "writing", "kept", "Mean tokens a task may take: a number, or a multiple like 1.5x."
    )
    max_task_cost: str | None = option(None, "writing", "kept", "Likewise, in US dollars.")
    max_task_seconds: str | None = option(None, "writing", "kept", "Likewise, in seconds.")
    max_skill_tokens: int = option(
        5000,
        "writing",
        "kept",
        "The size cap on each part. Unless given, it fits a longer skill.",
        1,
    )
    guidance: str = option("", "writing", "kept", "Your own wishes, for the writer.")
    edit_scripts: bool = option(False, "writing", "kept", "Let the writer change scripts/.")
    quote_traffic: bool = option(
        False, "writing", "kept", "Let the skill quote logs and reports, as in worked examples."
    )
    gate: Literal["careful", "paper"] = option(
        "careful", "evolution", "kept", "How a change is judged: paper repairs once, by default."
    )
    bank_size: int = option(
        16, "evolution", "fixed", "Under --gate paper, a group's tasks set aside for tests.", 1
    )
    epochs: int = option(1, "evolution", "kept", "Passes over the tasks.", 1)
    seed: int = option(0, "evolution", "fixed", "Other than 0, also shuffles each group's tasks.")
    # The paper has none of rule 7's checks, so its protocol keeps only the size cap.
    size_check_only: bool = option(False, "internal", "fixed", "")

    method: str = option(
        "sspe",
        "evolution",
        "fixed",
        "sspe, sspe-nohistory, static, append-failures, skillgrad, skillopt or py:FILE:NAME.",
    )

    @property
    def rules(self) -> GateRules:
        return GATES[self.gate]

    @property
    def repairs(self) -> int:
        return self.rules.repairs if self.projections is None else self.projections

    @property
    def owner_rule(self) -> str:
        return self.owner_lines or self.rules.owner_lines

    @property
    def writes_rules(self) -> bool:
        """Whether a model writes the skill. Otherwise the host adds worked examples."""
        return self.writer != "guided"

    @property
    def needs_banks(self) -> bool:
        """Whether some unmarked tasks are set aside for audits, and never taught."""
        return not (self.rules.races and self.method in SSPE_METHODS)

    @property
    def reruns_corrected(self) -> bool:
        """Whether a stream task may run again. The paper runs each once a pass."""
        return self.rules.races


@dataclass(frozen=True)
class SessionOptions(MethodOptions):
    """How a run turns tasks into steps."""

    approve: bool = option(False, "evolution", "kept", "A change that passes waits for a person.")
    batch_size: int | None = option(
        None, "evolution", "kept", "Tasks in one step. Default: 8 to 48, or 8 as in the paper.", 1
    )
    order: Literal["given", "grouped", "recurrent", "interleaved"] | None = option(
        None, "evolution", "kept", "Default: grouped, or given under --discover."
    )
    discover: bool = option(
        False, "evolution", "fixed", "Ignore groups, and let the model sort the tasks."
    )
    no_split: bool = option(
        False, "evolution", "fixed", "Learn and test on all tasks. Figures are then in-sample."
    )

    @property
    def min_batch(self) -> int:
        return self.batch_size or 8

    @property
    def max_batch(self) -> int:
        return self.batch_size or (self.min_batch if self.needs_banks else 48)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def refuse_lost_object(spec: object, name: str) -> None:
    """A run remembers only the name of a Python object that it was given."""
    if isinstance(spec, str) and spec.startswith(OBJECT_MARK):
        raise InputError(
            f"This run's {name} was a Python object ({spec.removeprefix(OBJECT_MARK)}). "
            f"Give it again, from Python or as {flag(name)}."
        )
