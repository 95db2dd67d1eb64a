"""What the entry points for GEPA and DSPy share: opaque examples, scored as they run."""

import base64
import math
import re
import shutil
import tempfile
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sspe import BudgetReached, InputError, SspeError, Unavailable, evaluate, evolve
from sspe.adapters.scorers.custom import ROUNDING, read_score
from sspe.adapters.values import first, text_of
from sspe.core.data import UNPRICED, Execution, Score, Task, Usage
from sspe.core.skill import Skill, front_matter_of
from sspe.readers.tasks.names import EXPECTED, INPUT, OTHER_EXPECTED
from sspe.readers.tasks.values import as_lines
from sspe.runtime.fingerprints import source_fingerprint
from sspe.session.results import Evolution
from sspe.session.settings import OPTIONS

Texts = dict[str, str]
USED = {*OPTIONS, "on_event", "max_metric_calls", "perfect_score", "run_dir"}
TIMEOUT = 86400  # seconds. The other tools set no limit.
BASE64 = re.compile(r"[A-Za-z0-9+/]{1000,}")  # such as an image, which would fill the prompt


class Attempt(NamedTuple):
    """One run of the user's program on an example."""

    score: Any
    feedback: Any = ""
    output: Any = ""
    traces: Mapping[str, list[str]] = {}  # by the texts' names
    usage: Usage = UNPRICED


class Result(NamedTuple):
    """GEPA's fields of the same names. `candidates` are the seed and, if it differs, the best."""

    best_candidate: Texts
    total_metric_calls: int
    evolution: Evolution
    candidates: list[Texts]
    best_idx: int
    val_aggregate_scores: list[float]


def usable(options: dict[str, Any]) -> dict[str, Any]:
    """The options that `learn` takes. One warning names the others."""
    given = {name: value for name, value in options.items() if value is not None}
    if unused := given.keys() - USED:
        warnings.warn(f"sspe has no use for: {', '.join(sorted(unused))}.", stacklevel=3)
    return {name: value for name, value in given.items() if name in USED}


def learn(
    seed: Texts,
    train: Any,
    val: Any,
    attempt: Callable[..., Attempt],
    options: dict[str, Any],
    scored: Any = (),
) -> Result:
    """Learn, and then score the candidates on the `scored` examples. A spent budget is no error."""
    ours = {"timeout": TIMEOUT, "max_rollouts": options.pop("max_metric_calls", None)} | options
    perfect, folder = ours.pop("perfect_score", 1), ours.pop("run_dir", None)
    taught, hidden = ({source_fingerprint(each): each for each in data} for data in (train, val))
    if not (seed and isinstance(seed, Mapping) and taught and "model" in ours):
        raise InputError("Give named texts or predictors, a trainset and a reflection_lm.")
    tasks, examples, calls = dict[str, Task](), dict[str, Any](), list[str]()
    for key, example in (taught | hidden).items():  # any field of a hidden one may be its answer
        text, answer = _input_and_answer(example) if key in taught else ("", "")
        text = _readable(text)
        text = text if text and text not in examples else f"{text} (example {key[:12]})".strip()
        role: Any = "stream" if key in taught else "bank"
        tasks[key] = Task(input=text, expected=answer or None, split=role, group="all")
        examples[text] = example, key in taught
    # A part's name is a file's too, and DSPy has names such as steps[0].
    parts = {name: re.sub(r"[^\w.-]+", "_", name)[-60:].strip("_.-") for name in seed}
    if len({part.casefold() for part in parts.values()} - {"", "skill"}) < len(seed):
        parts = {name: f"{part}_{number}" for number, (name, part) in enumerate(parts.items())}

    def texts(skill: Any) -> Texts:
        own = {
            n: front_matter_of(t) + (skill[parts[n]] if several else skill) for n, t in seed.items()
        }
        return {name: t if t == seed[name] else t.removesuffix("\n") for name, t in own.items()}

    def agent(skill: Any, task: Any) -> dict[str, Any]:
        example, is_shown = examples[task.input]
        calls.append(task.input)
        try:
            score, feedback, output, traces, usage = attempt(texts(skill), example)
        except Exception as error:
            if is_shown or isinstance(error, SspeError):
                raise
            raise RuntimeError(type(error).__name__) from error  # its message may quote the example
        if perfect <= 0 or not -ROUNDING <= float(score) <= perfect + ROUNDING:
            raise InputError(f"Scores must be from 0 to perfect_score={perfect}, not {score}.")
        verdict = read_score((float(score) / perfect, feedback if is_shown else ""))
        # As a file, the score is stored with the execution and stays out of the trace.
        (task.folder / "score").write_text(verdict.model_dump_json(), "utf-8")
        by_part = {part: list(map(_readable, traces.get(name, []))) for name, part in parts.items()}
        trace = by_part if several else by_part.popitem()[1]
        shown = {"output": output, "trace": trace} if is_shown else {"output": ""}
        return shown | {"usage": usage}

    several, named = len(seed) > 1, {parts[name]: text for name, text in seed.items()}
    start = Skill.of_parts(named) if several else Skill.of(*seed.values())
    root = Path(folder or tempfile.mkdtemp(prefix="sspe-")).expanduser()
    ours |= {"run": root / "sspe", "agent": agent, "scorer": _stored}
    graded = [tasks[source_fingerprint(each)] for each in scored]
    try:
        run = evolve(list(tasks.values()), skill=start, **ours)
    except BudgetReached as error:
        run = Evolution.model_validate(error.so_far)
    except BaseException as error:
        error.add_note(f"To resume, give {str(root)!r} as run_dir.")
        raise
    best = texts(run.parts if several else run.skill.removeprefix(start.front_matter))
    calls.clear()
    candidates, means = [best], [perfect * _mean_score(graded, None, ours)]
    if best != seed:
        candidates.insert(0, dict(seed))
        means.insert(0, perfect * _mean_score(graded, start, ours))
    if not folder:
        shutil.rmtree(root)
    return Result(best, run.rollouts + len(calls), run, candidates, len(candidates) - 1, means)


def _mean_score(tasks: list[Task], skill: Skill | None, options: dict[str, Any]) -> float:
    """Score this skill, or else the run's. NaN if the cap or an outage leaves a task unscored."""
    try:
        return evaluate(tasks, skill=skill, **options).soft if tasks else math.nan
    except (BudgetReached, Unavailable):
        return math.nan


def _readable(text: str) -> str:
    return BASE64.sub("[binary data]", text)


def _input_and_answer(example: Any) -> tuple[str, str]:
    if hasattr(example, "with_inputs"):  # DSPy's
        return as_lines(example.inputs().toDict()), as_lines(example.labels().toDict())
    if not isinstance(fields := getattr(example, "__dict__", None) or example, Mapping):
        return text_of(example), ""
    answer = first(fields, *EXPECTED, *OTHER_EXPECTED)
    return text_of(first(fields, *INPUT) or as_lines(fields)), text_of(answer)


def _stored(task: Task, output: str, execution: Execution) -> Score:
    return Score.model_validate_json(base64.b64decode(execution.files["score"]))
