"""The real dspy, with its own client in front of a scripted model on loopback."""

import re

import dspy
import pytest
from places import ROOT
from world import World, answer_to, solve

import sspe
from integrations.test_gepa import data, task_lm, text_model
from sspe.integrations.dspy import SSPE


class Desk(dspy.Module):
    def __init__(self):
        self.tidy = dspy.Predict(dspy.Signature("question -> request", "Tidy the question."))
        self.steps = [dspy.ChainOfThought(dspy.Signature("request -> answer", "Answer it."))]

    def forward(self, question):
        return self.steps[0](request=self.tidy(question=question).request)


class Models(World):
    def execute(self, system, text):
        given = text.splitlines()[1]
        if "Tidy the question." in system:
            return f"<request>\n{given.removeprefix('Please: ')}\n</request>"
        return f"<plan>\nI looked.\n</plan>\n<answer>\n{solve(system, given)}\n</answer>"

    def propose(self, prompt):
        return '<skill part="steps_0_.predict">\nAnswer it.\nKnow amber.\n</skill>'


def examples(kind="train", count=8):
    rows = data("amber", kind, count)
    made = (dspy.Example(question=f"Please: {r['input']}", answer=r["answer"]) for r in rows)
    return [example.with_inputs("question") for example in made]


def metric(gold, prediction, trace=None):
    return gold.answer == prediction.answer


@pytest.fixture
def world(serve, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "true")  # else dspy downloads its prices
    server = serve(Models())
    options = {"api_base": server.url, "api_key": "made-up-key", "cache": False}
    with dspy.context(lm=dspy.LM("openai/scripted", "chat", num_retries=0, **options)):
        yield server.world


def passes(program):
    return all(metric(each, program(**each.inputs())) for each in examples("test", 2))


def test_each_predictor_is_a_part_with_its_own_trace(world):
    def with_feedback(gold, prediction, trace, pred_name, pred_trace):
        return dspy.Prediction(score=metric(gold, prediction), feedback="Look up the topic.")

    program = Desk()
    with pytest.warns(UserWarning, match="no use for: auto, teacher"):
        better = SSPE(with_feedback, auto="light").compile(program, trainset=examples(), teacher=1)
    assert passes(better)
    assert not passes(program)
    assert better.tidy.signature.instructions == "Tidy the question."
    prompt = world.asked("propose")[0]
    traces = dict(re.findall(r'<trace part="(.*?)">(.*?)</trace>', prompt, re.DOTALL))
    assert "question: Please: Handle" in traces["tidy"]
    assert "I looked." not in traces["tidy"]
    assert "I looked." in traces["steps_0_.predict"]
    assert "Please:" not in traces["steps_0_.predict"]
    assert "<feedback>Look up the topic.</feedback>" in prompt

    better.save("whole", save_program=True)
    assert passes(dspy.load("whole", allow_pickle=True))


def test_a_spent_budget_gives_the_program_back_and_a_larger_one_resumes(world):
    optimizer = SSPE(metric, max_full_evals=1, log_dir="log")
    assert not passes(optimizer.compile(Desk(), trainset=examples()))
    assert optimizer.evolution.rollouts == 8
    optimizer, before = SSPE(metric, max_full_evals=20, log_dir="log"), len(world.asked("execute"))
    better = optimizer.compile(Desk(), trainset=examples())
    assert len(world.asked("execute")) - before == 2 * (optimizer.evolution.rollouts - 8)
    assert passes(better)


def test_the_manuals_code_runs(world, capsys):
    page = (ROOT / "docs/recipes.md").read_text(encoding="utf-8").split("## Come from GEPA")[1]
    for_gepa, for_dspy = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    given = {"trainset": data("amber"), "valset": data("amber", "val"), "task_lm": task_lm}
    exec(for_gepa, given | {"reflection_lm": text_model(World())})
    assert "Know amber." in capsys.readouterr().out
    given = {"trainset": examples(), "valset": examples("val", 4), "program": Desk()}
    exec(for_dspy, given | {"reflection_lm": dspy.settings.lm, "metric": metric})
    assert passes(given["program"])


def test_dspys_objects_serve_as_tasks_results_and_models(world):
    def agent(skill, task):
        program = Desk()
        program.steps[0] = dspy.ChainOfThought(dspy.Signature("request -> answer", skill))
        return program(question=task.input)

    world.propose = lambda prompt: "<skill>\nAnswer it.\nKnow amber.\n</skill>"
    given = {"skill": "Answer it.", "agent": agent, "model": dspy.settings.lm}
    result = sspe.evolve(examples(count=12), run="run", **given)
    [scored] = sspe.evaluate(examples("test", 1), skill=result.skill, agent=agent).results
    assert (scored.passed, scored.output) == (True, answer_to("test0000"))


def test_a_bare_predictor_is_a_program(world):
    world.propose = lambda prompt: "<skill>\nAnswer it.\nKnow amber.\n</skill>"
    program = dspy.Predict(dspy.Signature("request -> plan, answer", "Answer it."))
    train = [dspy.Example(request=row["input"], answer=row["answer"]) for row in data("amber")]
    better = SSPE(metric).compile(program, trainset=[e.with_inputs("request") for e in train])
    assert "Know amber." in better.signature.instructions
    assert program.signature.instructions == "Answer it."


def test_models_are_taken_as_dspys_own_optimisers_take_them(world, monkeypatch):
    lm, names = dspy.settings.lm, []

    def named(name):
        names.append(name)
        return lm

    optimizer = SSPE(metric, reflection_lm="openai/scripted", task_model=lm)
    with dspy.context(lm=None), monkeypatch.context() as patch:
        patch.setattr(dspy, "LM", named)  # the name alone would lead to the real provider
        better = optimizer.compile(Desk(), trainset=examples())
    assert names == ["openai/scripted"]
    assert passes(better)


def test_a_program_may_return_text_and_take_an_image_and_every_examples_tokens_count(world, caplog):
    class Plain(Desk):
        def forward(self, question, photo):
            return super().forward(question).answer

    photo = dspy.Image("data:image/png;base64," + "iVBORw0K" * 500)
    train, val = (
        [each.copy(photo=photo).with_inputs("question", "photo") for each in examples(kind)]
        for kind in ("train", "val")
    )
    optimizer = SSPE(lambda gold, answer: gold.answer == answer)
    optimizer.compile(Plain(), trainset=train, valset=val)
    assert "iVBORw0K" not in world.asked("propose")[0]
    assert not caplog.records
    calls = [call for call in dspy.settings.lm.history if "<request>" in str(call["messages"])]
    assert optimizer.evolution.tokens == sum(call["usage"]["total_tokens"] for call in calls) > 0
