"""Every option, once. The command line, sspe.toml and the Python calls all read this class."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, cast

from sspe.errors import InputError

CONFIG_FILE = Path("sspe.toml")

# How a run treats an option on resume. fixed: a change is refused. kept: remembered, and a change
# is named. once: applies to this command only.
Memory = Literal["fixed", "kept", "once"]


def option(
    default: Any, section: str, memory: Memory, text: str, least: float | None = None
) -> Any:
    about = {"section": section, "memory": memory, "help": text, "least": least}
    return field(default=default, metadata=about)


@dataclass(frozen=True)
class Settings:
    """From Python, `model`, `executor`, `judge`, `agent`, `scorer` and `method` take objects."""

    input_field: list[str] | None = option(
        None, "tasks", "kept", "The column that holds the input. Repeat it to join columns."
    )
    expected_field: str | None = option(None, "tasks", "kept", "The column that holds the answer.")
    group_field: str | None = option(None, "tasks", "kept", "The column that holds the group.")
    metadata: list[str] | None = option(
        None, "tasks", "fixed", "A column that the agent may see. Repeatable."
    )
    encoding: str = option("utf-8", "tasks", "kept", "The task files' encoding, such as cp1252.")

    model: str | None = option(
        None,
        "execution",
        "kept",
        "provider:name, local:<hub id or .gguf>, cmd:<command>, claude, codex, or a bare name "
        "with --base-url. Default: the embedded model.",
    )
    base_url: str | None = option(None, "execution", "kept", "A Chat Completions server's address.")
    executor: str | None = option(None, "execution", "kept", "The model that does the tasks.")
    agent: str | None = option(
        None, "execution", "kept", "py:<module or file>:<function>, cmd:<command>, claude or codex."
    )
    agent_version: str = option(
        "", "execution", "kept", "Change this when the agent changed in a way sspe cannot see."
    )
    allow_tools: list[str] | None = option(
        None, "execution", "kept", "A tool that a coding agent may use unasked. Repeatable."
    )
    scorer: list[str] | None = option(
        None,
        "execution",
        "kept",
        "exact (default), contains, numeric, choice, regex, json, f1, anls, judge, "
        "py:<module or file>:<function> or cmd:<command>. Repeat it to require several.",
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
    concurrency: int = option(8, "execution", "once", "The most calls in flight.", 1)
    cluster: str | None = option(
        None, "execution", "once", "A Dask scheduler's address, or local:N, to run agents on."
    )

    max_rollouts: int | None = option(None, "budget", "once", "Stop at this many executions.", 0)
    max_tokens: int | None = option(None, "budget", "once", "Stop at this many tokens.", 0)
    max_cost: float | None = option(None, "budget", "once", "Stop at this many US dollars.", 0)
    rollout_cost: float | None = option(
        None, "budget", "kept", "US dollars for an execution or call whose cost is unknown.", 0
    )

    writer: Literal["rewrite", "guided"] | None = option(
        None, "writing", "kept", "Default: guided for the embedded model, otherwise rewrite."
    )
    projections: int = option(1, "writing", "kept", "Repairs to try on a failed candidate.", 0)
    max_skill_tokens: int = option(5000, "writing", "kept", "The size cap on a skill's body.", 1)
    context_tokens: int = option(
        24000, "writing", "kept", "Evidence in one prompt is cut to about this many tokens.", 200
    )
    guidance: str = option("", "writing", "kept", "Your own wishes, for the writer.")
    edit_scripts: bool = option(False, "writing", "kept", "Let the writer change scripts/.")

    method: str = option(
        "sspe",
        "evolution",
        "fixed",
        "sspe, sspe-nohistory, static, append-failures, skillgrad, skillopt or py:FILE:NAME.",
    )
    gate: Literal["careful", "paper"] = option(
        "careful", "evolution", "kept", "careful audits every bank and re-runs disagreements."
    )
    batch_size: int = option(8, "evolution", "kept", "Tasks in one step.", 1)
    bank_size: int = option(16, "evolution", "fixed", "The most tasks in a bank.", 1)
    epochs: int = option(1, "evolution", "kept", "Passes over the stream.", 1)
    order: Literal["given", "grouped", "recurrent", "interleaved"] | None = option(
        None, "evolution", "kept", "Default: grouped, or given under discovery."
    )
    discover: bool = option(
        False, "evolution", "fixed", "Ignore groups, and let memory find the capabilities."
    )
    no_split: bool = option(
        False, "evolution", "fixed", "Learn and audit on all tasks. Figures are then in-sample."
    )
    seed: int = option(0, "evolution", "fixed", "Other than 0, also shuffles each group's stream.")

    # The paper has none of rule 7's checks, so its protocol keeps only the size cap.
    size_check_only: bool = option(False, "internal", "fixed", "")

    def stored(self) -> dict[str, Any]:
        """The options that a run remembers, as JSON."""
        names = [f.name for f in fields(self) if f.metadata["memory"] != "once"]
        return {name: _describe(getattr(self, name)) for name in names}


OPTIONS = {f.name: f for f in fields(Settings)}
OBJECT_OPTIONS = ("model", "executor", "judge", "agent", "scorer", "method")
OBJECT_MARK = "object:"


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def make_settings(given: Mapping[str, Any], stored: Mapping[str, Any] | None = None) -> Settings:
    """What was given now, over what the run remembers, over the defaults."""
    given = {name: value for name, value in given.items() if value is not None}
    remembered = {name: value for name, value in (stored or {}).items() if name in OPTIONS}
    if "model" in given and _describe(given["model"]) != remembered.get("model"):
        remembered.pop("base_url", None)  # the old address must not get the new model's requests
    if "agent" in given or "executor" in given:
        remembered = remembered | {"agent": None, "executor": None}
    return Settings(**{name: _checked(name, v) for name, v in {**remembered, **given}.items()})


def refuse_lost_object(spec: object, name: str) -> None:
    """A run remembers only the name of a Python object that it was given."""
    if isinstance(spec, str) and spec.startswith(OBJECT_MARK):
        raise InputError(
            f"This run's {name} was a Python object ({spec.removeprefix(OBJECT_MARK)}). "
            f"Give it again, from Python or as {flag(name)}."
        )


def read_config(path: Path = CONFIG_FILE) -> dict[str, Any]:
    """Options from sspe.toml, if there is one."""
    if not path.exists():
        return {}
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{path} is not valid UTF-8 TOML: {error}.") from error
    return {name.replace("-", "_"): value for name, value in table.items()}


def _checked(name: str, value: Any) -> Any:
    from pydantic import TypeAdapter, ValidationError

    if name not in OPTIONS:
        close = get_close_matches(name, OPTIONS, 1)
        raise InputError(
            f"Unknown option {name!r}." + (f" Did you mean {close[0]}?" if close else "")
        )
    about = OPTIONS[name]
    if value is None or (value == about.default and type(value) is type(about.default)):
        return value
    if about.type == list[str] | None:
        value = list(value) if isinstance(value, list | tuple) else [value]
    if name in OBJECT_OPTIONS:
        return value
    try:
        value = TypeAdapter(cast(Any, about.type)).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{flag(name)}: {error.errors()[0]['msg']}, not {value!r}.") from error
    least = about.metadata["least"]
    if least is not None and not value >= least:
        raise InputError(f"{flag(name)} must be at least {least}, not {value}.")
    return value


def _describe(value: Any) -> Any:
    if isinstance(value, list):
        return [_describe(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    name = getattr(value, "name", None) or getattr(value, "__qualname__", type(value).__qualname__)
    return f"{OBJECT_MARK}{name}"
