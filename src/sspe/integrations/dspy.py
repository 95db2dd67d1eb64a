"""A DSPy optimiser. Each predictor's instructions are a part of the skill."""

import inspect
from typing import Any

import dspy

from sspe.adapters.models import is_bare
from sspe.adapters.values import read_usage, total
from sspe.integrations import Attempt, Texts, learn, usable
from sspe.readers.tasks.values import as_lines

OUR_NAMES = {"reflection_lm": "model", "prompt_model": "model"}
OUR_NAMES |= {"num_threads": "concurrency", "log_dir": "run_dir"}


class SSPE(dspy.teleprompt.Teleprompter):  # type: ignore[misc]
    """It also takes the options of `sspe.evolve`. `evolution` sums up the last `compile`."""

    def __init__(self, metric: Any, **options: Any) -> None:
        self.metric = metric
        self.options = {OUR_NAMES.get(k, k): v for k, v in options.items() if v is not None}

    def compile(self, student: Any, *, trainset: Any, valset: Any = None, **options: Any) -> Any:
        """Return a copy of the program with better instructions."""
        metric, lm, adapter = self.metric, dspy.settings.lm, dspy.settings.adapter
        options = self.options | options
        lm = options.pop("task_model", None) or lm
        parameters = inspect.signature(metric).parameters.values()  # dspy.GEPA's metrics have five
        required = sum(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters)

        def program_with(texts: Texts) -> Any:
            program = student.deepcopy()
            for name, predictor in program.named_predictors():
                predictor.signature = predictor.signature.with_instructions(texts[name])
            return program

        def attempt(texts: Texts, example: Any) -> Attempt:
            program, calls = program_with(texts), list[Any]()
            with dspy.context(trace=calls, lm=lm, adapter=adapter), dspy.track_usage() as spent:
                prediction = program(**example.inputs())
            # By signature, which the copies that BestOfN makes have too.
            steps = [(used.signature, as_lines({**given, **got})) for used, given, got in calls]
            own = program.named_predictors()
            traces = {name: [step for s, step in steps if s is p.signature] for name, p in own}
            said = metric(example, prediction, *[None] * (required - 2))
            usage = total(map(read_usage, spent.get_total_tokens().values()))
            score, feedback = getattr(said, "score", said), getattr(said, "feedback", "")
            return Attempt(score, feedback, prediction, traces, usage)

        writer = lm or next((p.lm for p in student.predictors() if p.lm), None)
        if is_bare(options.setdefault("model", writer)) and "base_url" not in options:
            options["model"] = dspy.LM(options["model"])  # such as openai/gpt-5
        if passes := options.pop("max_full_evals", None):
            options["max_metric_calls"] = passes * (len(trainset) + len(valset or ()))
        seed = {name: p.signature.instructions for name, p in student.named_predictors()}
        result = learn(seed, trainset, valset or (), attempt, usable(options))
        self.evolution = result.evolution
        return program_with(result.best_candidate)
