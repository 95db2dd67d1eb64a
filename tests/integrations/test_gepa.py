"""`optimize` in the place of the real gepa's. The models are scripted, so this proves plumbing."""

import asyncio
import math
import re
import sqlite3
import tempfile
import warnings
from types import SimpleNamespace

import gepa
import pytest
from gepa.adapters.default_adapter.default_adapter import DefaultAdapter, EvaluationResult
from gepa.core.data_loader import ListDataLoader
from world import World, answer_to, skill_reply, solve, topics_with

import sspe
from sspe.integrations.gepa import optimize

SEED = {"system_prompt": "Handle each item."}


def data(topic, kind="train", count=8):
    inputs = [f"Handle {topic} {kind} item {kind}{number:04}" for number in range(count)]
    return [{"input": text, "answer": answer_to(text), "additional_context": {}} for text in inputs]


def task_lm(messages):
    return solve(messages[0]["content"], messages[1]["content"])


def text_model(world):
    return lambda prompt: world.reply([{"role": "user", "content": prompt}])


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_the_default_adapter_learns_and_its_feedback_reaches_the_writer(temporary):
    world, calls = World(), []

    def evaluator(example, reply):
        calls.append(reply)
        return EvaluationResult(float(reply == example["answer"]), "Look up the topic.")

    result = optimize(
        SEED,
        ListDataLoader(data("amber")),
        data("amber", "val"),
        task_lm=task_lm,
        evaluator=evaluator,
        reflection_lm=text_model(world),
        max_metric_calls=200,
    )
    assert result.best_candidate == {"system_prompt": "Handle each item.\nKnow amber."}
    assert result.total_metric_calls == len(calls)
    assert result.evolution.held_out is None
    assert "<feedback>Look up the topic.</feedback>" in world.asked("propose")[0]
    assert not list(temporary.iterdir())


def test_the_valset_refuses_a_change_and_the_writer_never_sees_it():
    world = World(harms=lambda known: "birch")
    world.project = lambda prompt: "<no-update>no idea</no-update>"
    seed, val = {"system_prompt": "Know birch.\n"}, data("birch", "val")

    def model(messages):
        if "val0000" in messages[1]["content"] and "Forget" in messages[0]["content"]:
            raise ValueError(messages[1]["content"])
        return task_lm(messages)

    given = {"task_lm": model, "reflection_lm": text_model(world)}
    assert (
        "Forget birch."
        in optimize(seed, data("amber", count=4), **given).best_candidate["system_prompt"]
    )
    assert optimize(seed, data("amber", count=4), val, **given).best_candidate == seed
    prompts = "".join(prompt for _, prompt in world.prompts)
    assert not [each for each in val if each["input"] in prompts or each["answer"] in prompts]


def test_a_trainset_that_is_also_the_valset_is_taught():
    train = data("amber")
    result = optimize({"p": ""}, train, train, task_lm=task_lm, model=Blank())
    assert result.best_candidate == {"p": "Know amber."}


class Blank(World):
    def propose(self, prompt):
        return skill_reply("Know amber.")


@pytest.mark.parametrize("budget", [0, 3, 10])
def test_a_spent_budget_is_a_normal_end(budget):
    calls = []

    def model(messages):
        calls.append(messages)
        return task_lm(messages)

    result = optimize(SEED, data("amber"), task_lm=model, model=World(), max_metric_calls=budget)
    assert result.total_metric_calls == len(calls) == budget
    assert result.best_candidate == SEED
    assert (result.candidates, result.best_idx) == ([SEED], 0)
    [score] = result.val_aggregate_scores
    assert score == 0 if budget >= 8 else math.isnan(score)


def test_the_candidates_scores_are_those_of_gepas_own_adapter_on_the_whole_valset():
    val = [*data("amber", "val", 40), *data("birch", "val", 9), *data("birch", "val", 1)]
    adapter = DefaultAdapter(task_lm)
    result = optimize(SEED, data("amber"), val, adapter, model=World())
    assert result.candidates == [SEED, result.best_candidate]
    assert result.val_aggregate_scores[result.best_idx] == 0.8
    measured = [sum(adapter.evaluate(val, each).scores) / len(val) for each in result.candidates]
    assert result.val_aggregate_scores == measured


def test_the_writers_cost_is_capped():
    class Priced:
        total_cost = 0

        def __call__(self, prompt):
            self.total_cost += 1
            return "<no-update>no idea</no-update>"

    writer = Priced()
    optimize(SEED, data("amber"), task_lm=task_lm, reflection_lm=writer, max_reflection_cost=1)
    assert writer.total_cost == 1


def test_arguments_without_a_meaning_are_named_once():
    unused = {"use_merge": True, "candidate_selection_strategy": "pareto", "callbacks": None}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        optimize(SEED, data("amber"), task_lm=task_lm, model=World(), seed=1, **unused)
    [warning] = caught
    assert str(warning.message) == "sspe has no use for: candidate_selection_strategy, use_merge."
    assert warning.filename == __file__


class TwoSteps:
    """Scores out of 10. It holds a connection that only its own thread may use."""

    def __init__(self):
        self.database = sqlite3.connect(":memory:")

    def evaluate(self, batch, candidate, capture_traces=False):
        self.database.execute("select 1")
        asyncio.run(asyncio.sleep(0))
        outputs = [solve(candidate["steps[1]"], each.question) for each in batch]
        scores = [10 * (output != "no idea") for output in outputs]
        return gepa.EvaluationBatch(outputs, scores, trajectories=outputs)

    def make_reflective_dataset(self, candidate, eval_batch, components):
        return {name: [{"Seen by": name, "Feedback": "Try harder."}] for name in components}


def test_an_adapter_of_two_components_runs_on_the_callers_thread():
    world, seed = World(), {"steps[0]": "Plan.\n", "steps[1]": "---\nname: act\n---\nAct."}
    world.propose = lambda prompt: '<skill part="steps_1">\nAct.\nKnow amber.\n</skill>'
    train = [SimpleNamespace(question=each["input"]) for each in data("amber")]
    result = optimize(seed, train, adapter=TwoSteps(), model=world, perfect_score=10)
    assert result.best_candidate == seed | {"steps[1]": f"{seed['steps[1]']}\nKnow amber."}
    assert result.val_aggregate_scores == [0, 10]
    assert re.search(r'<trace part="steps_0">\n.*Seen by: steps\[0]\n<', world.asked("propose")[0])
    with pytest.raises(sspe.InputError, match=r"from 0 to perfect_score=1, not 10"):
        optimize(result.best_candidate, train, adapter=TwoSteps(), model=world)


def test_an_evaluator_alone_scores_examples_that_share_an_input():
    world, seen = Blank(), set()

    def evaluator(candidate, example):
        seen.add(example["shelf"])
        return float("amber" in candidate["system_prompt"]), {"Missing": "amber"}

    train = [{"input": "Handle amber", "shelf": number} for number in range(8)]
    result = optimize(SEED, train, evaluator=evaluator, model=world, concurrency=4)
    assert "Know amber." in result.best_candidate["system_prompt"]
    assert seen == set(range(8))
    assert topics_with("failed", world.asked("propose")[0]) == ["amber"]
    assert "Missing: amber" in world.asked("propose")[0]


def test_an_interrupted_run_resumes_without_paying_again():
    calls = []

    def model(messages):
        calls.append(messages[1]["content"])
        if len(calls) == 4:
            raise KeyboardInterrupt
        return task_lm(messages)

    given = {"adapter": DefaultAdapter(model), "model": World(), "run_dir": "run"}
    with pytest.raises(KeyboardInterrupt):
        optimize(SEED, data("amber"), **given)
    result = optimize(SEED, data("amber"), **given)
    assert "Know amber." in result.best_candidate["system_prompt"]
    assert result.total_metric_calls == len(calls) - 1


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"trainset": []}, "a trainset"),
        ({"reflection_lm": None}, "a reflection_lm"),
        ({"task_lm": None}, "Give an adapter"),
        ({"seed_candidate": {}}, "named texts"),
    ],
)
def test_what_is_missing_is_named(changed, message):
    given = {"seed_candidate": SEED, "trainset": data("amber"), "task_lm": task_lm}
    with pytest.raises(sspe.InputError, match=message):
        optimize(**given | {"reflection_lm": text_model(World())} | changed)
