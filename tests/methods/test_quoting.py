"""Worked examples put tasks' text into a skill, which is served to everyone."""

import pytest
from runs import entries, evolve, roles
from world import AMBER, Says, World, answer_to, edit, imitator, make_tasks

import sspe

START = "Be good.\n"
REPORTS = make_tasks(["amber"], stream=12, bank=0, held_out=0)


def from_a_log(world, **options):
    def logged(task):
        turns = ("user", task["input"]), ("assistant", "no idea")
        messages = [{"role": role, "content": text} for role, text in turns]
        return {"messages": messages, "score": False, "expected": task["expected"]}

    rows = list(map(logged, REPORTS))
    return evolve(world, rows, agent=imitator, skill=START, **options).skill


def from_reports(world, **options):
    with sspe.Live("run", model=world, agent=imitator, skill=START, **options) as live:
        for task in REPORTS:
            live.report(output="no idea", **task)
        live.step(flush=True)
        return live.skill


def quotes(skill, tasks=REPORTS):
    return [task["input"] for task in tasks if task["input"] in skill]


@pytest.mark.parametrize("writer", ["rewrite", "guided"])
@pytest.mark.parametrize("learn", [from_a_log, from_reports])
@pytest.mark.parametrize("allowed", [False, True])
def test_traffic_becomes_an_example_only_if_the_user_allows_it(learn, writer, allowed):
    options = {"quote_traffic": True} if allowed else {}
    assert bool(quotes(learn(Says(), writer=writer, **options))) == allowed


@pytest.mark.parametrize("allowed", [False, True])
def test_nor_may_the_writer_copy_it_into_a_rule(allowed):
    world = Says(edit("", f"Know amber. As in: {REPORTS[0]['input']}"), edit("", "Know amber."))
    skill = from_reports(world, quote_traffic=allowed)
    assert ("Know amber." in skill, bool(quotes(skill))) == (True, allowed)
    assert ("quotes a user's request" in world.asked("propose")[-1]) != allowed


def test_a_task_that_holds_a_key_never_becomes_an_example(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-made-up-123")
    tasks = [task | {"input": task["input"].replace("item", "sk-made-up-123")} for task in AMBER]
    skill = evolve(Says(), [*tasks[:6], *AMBER[6:]], agent=imitator).skill
    assert quotes(skill, AMBER)
    assert "sk-made-up" not in skill


def test_a_skill_that_passes_only_what_it_quotes_is_not_admitted():
    async def by_rote(skill, task):
        return answer_to(task.input) if task.input in skill else "no idea"

    listed = "\n".join(f"{task['input']}: {task['expected']}" for task in REPORTS[:8])
    result = evolve(Says(edit("", listed)), REPORTS, agent=by_rote, skill=START)
    assert result.skill == START
    assert entries()[1].findings.attempts


def test_no_held_out_or_bank_task_becomes_an_example():
    result = evolve(Says(), AMBER, agent=imitator)
    assert {roles()[text] for text in quotes(result.skill, AMBER)} == {"stream"}


def test_a_held_out_task_that_the_skill_quotes_is_not_counted_as_held_out():
    held = [task for task in AMBER if task["split"] == "held_out"]
    result = evolve(World(), AMBER, skill=f"{held[0]['input']} -> {held[0]['expected']}\n")
    assert result.held_out.tasks == len(held) - 1


@pytest.mark.parametrize(
    "private",
    [
        "jo@example.com",
        "4111-1111-1111-1111",
        "your balance at the river branch is low again today",
        "I live in the yellow house behind the old mill",
    ],
)
def test_no_part_of_a_report_is_served_to_everyone(private):
    world = Says(edit("", f"Know amber. Such as {private}."), edit("", "Know amber."))
    with sspe.Live("run", model=world, agent=imitator, skill=START) as live:
        for number, task in enumerate(REPORTS):
            sender = " jo@example.com, card 4111 1111 1111 1111" * (number == 0)
            live.report(
                task["input"].replace(" item", f"{sender} item"),
                "Dear Jo, your balance at the river branch is low again today.",
                expected=task["expected"],
                comment="Wrong! I live in the yellow house behind the old mill.",
            )
        live.step(flush=True)
        assert live.skill == f"{START}Know amber.\n"


def test_a_rule_on_a_code_that_only_one_task_has_is_offered_as_the_runner_up():
    async def agent(skill, task):
        return "reset" if "E4012" not in task.input or "E4012" in skill else "no idea"

    inputs = [*(f"It fails, try {number}" for number in range(7)), "It shows E4012"]
    tasks = [{"input": text, "expected": "reset", "split": "stream"} for text in inputs]
    result = evolve(Says(edit("", "On E4012, say reset.")), tasks, agent=agent, skill=START)
    assert result.skill == START
    assert "fixes only tasks that it quotes" in result.runner_up.reason


def test_of_two_like_failures_one_becomes_an_example_and_the_other_shows_its_gain():
    known, new = (
        make_tasks([topic], stream=count, bank=0, held_out=0)
        for topic, count in [("amber", 16), ("birch", 2)]
    )
    tasks = [task | {"id": task["input"]} for task in known + new]
    skill = evolve(Says(), tasks, agent=imitator, skill="Know amber.\n", writer="guided").skill
    assert len(quotes(skill, new)) == 1


def test_the_list_of_answers_has_those_that_no_example_shows():
    labels = ["red", "blue"] * 7 + ["green", "pink", "grey", "teal", "rust"]
    tasks = [
        {"input": f"Handle {label} lamp {word}", "expected": label, "split": "stream"}
        for label, word in zip(labels, "abcdefghijklmnopqrs", strict=True)
    ]

    async def agent(skill, task):
        label = task.input.split()[1]
        return label if "->" in skill or label not in ("red", "blue") else "no idea"

    skill = evolve(Says(), tasks, agent=agent).skill
    assert len(quotes(skill, tasks[14:])) < 5
    assert "Every answer is one of these: blue, green, grey, pink, red, rust, teal." in skill
