"""`gepa.optimize`, with sspe's learner behind it."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any

from sspe.core.errors import BudgetReached, InputError, require
from sspe.integrations import Attempt, Result, Texts, learn, usable
from sspe.readers.tasks.values import as_lines


def optimize(
    seed_candidate: Texts,
    trainset: Any,
    valset: Any = None,
    adapter: Any = None,
    task_lm: Any = None,
    evaluator: Any = None,
    reflection_lm: Any = None,
    **options: Any,
) -> Result:
    """Improve the candidate's texts. It also takes the options of `sspe.evolve`."""
    if adapter is None and task_lm is not None:
        module = require("gepa.adapters.default_adapter.default_adapter", "gepa")
        adapter, evaluator = module.DefaultAdapter(task_lm, evaluator), None
    if (adapter is None) == (evaluator is None):
        raise InputError("Give an adapter, or else a task_lm, an evaluator or both.")
    if isinstance(reflection_lm, str):
        settings = options.pop("reflection_lm_kwargs", None) or {}
        reflection_lm = require("gepa.lm", "gepa").LM(reflection_lm, **settings)
    if hasattr(reflection_lm, "total_cost") and options.get("max_reflection_cost") is not None:
        reflection_lm = partial(_capped, reflection_lm, options.pop("max_reflection_cost"))

    def attempt(candidate: Texts, example: Any) -> Attempt:
        if adapter is None:  # as optimize_anything calls it
            found = evaluator(candidate, example)
            return Attempt(*found[:2]) if isinstance(found, tuple) else Attempt(found)
        batch = adapter.evaluate([example], candidate, capture_traces=True)
        traces, feedback = dict[str, list[str]](), dict[str, None]()
        for name in candidate:  # one at a time, as GEPA asks
            with suppress(Exception):  # how adapters say that they have no record
                for record in adapter.make_reflective_dataset(candidate, batch, [name])[name]:
                    feedback[str(record.get("Feedback", ""))] = None
                    traces.setdefault(name, []).append(as_lines({**record, "Feedback": None}))
        if isinstance(output := batch.outputs[0], dict) and len(output) == 1:
            [output] = output.values()
        return Attempt(batch.scores[0], "\n".join(feedback), output, traces)

    data: Any = trainset, () if valset is None else valset
    train, val = (list(x.fetch(x.all_ids()) if hasattr(x, "fetch") else x) for x in data)
    options = {"concurrency": 1} | usable({"model": reflection_lm} | options)
    work = partial(learn, seed_candidate, train, val, options=options, scored=val or train)
    return work(attempt) if options["concurrency"] != 1 else _on_this_thread(attempt, work)


def _capped(model: Any, cap: float, prompt: str) -> Any:
    if model.total_cost >= cap:
        raise BudgetReached("Reached max_reflection_cost.")
    return model(prompt)


def _on_this_thread(function: Callable[..., Any], work: Callable[[Any], Result]) -> Result:
    """Run `work(function)` elsewhere, and its calls here, where signals and SQLite work."""
    calls, ended = SimpleQueue[Any](), Future[Any]()

    def call(*arguments: Any) -> Any:
        calls.put((outcome := Future[Any](), partial(function, *arguments)))
        if ended in wait([outcome, ended], return_when=FIRST_COMPLETED).done:
            raise InputError("Interrupted.")
        return outcome.result()

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(copy_context().run, work, call)
        result.add_done_callback(lambda _: calls.put(None))
        try:
            for outcome, asked in iter(calls.get, None):
                try:
                    outcome.set_result(asked())
                except Exception as error:
                    outcome.set_exception(error)
        finally:
            ended.set_result(None)
    return result.result()
