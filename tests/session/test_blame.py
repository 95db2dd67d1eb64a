"""`sspe blame`: what brought each line, and which tasks need it."""

import random
from pathlib import Path

import pytest
from runs import RUN, entries, read, write
from world import (
    TOPICS,
    Says,
    World,
    agent,
    answer_to,
    imitator,
    make_tasks,
    oldest,
    skill_reply,
    solve,
)

import sspe
from sspe.store.folder import Run

TEN = [f"topic{letter}" for letter in "abcdefghij"]
ran = []


class Diagnosing(World):
    def propose(self, prompt):
        return f"<diagnosis>A topic is unknown.</diagnosis>\n{super().propose(prompt)}"


async def counting(skill, task):
    ran.append((skill, task.input))
    return solve(skill, task.input)


async def needs_all(skill, task):
    return answer_to(task.input) if all(f"Know {t}." in skill for t in TEN) else "no idea"


async def flaky(skill, task):
    """Slips once in ten, whatever the skill."""
    run = skill, task.input
    slips = random.Random(f"{run}{ran.count(run)}").random() < 0.1
    return "oops" * slips + await counting(skill, task)


async def either(skill, task):
    return solve(skill.replace("Recall", "Know"), task.input)


async def with_exception(skill, task):
    """The rule for birch spoils amber, unless its exception stands too."""
    spoilt = "Know birch." in skill and "But not for amber." not in skill
    return solve(skill + "Know amber." * (not spoilt), task.input)


@pytest.fixture(autouse=True)
def forget_runs():
    ran.clear()


def begin(skill, topics=TOPICS[:2], solver="counting", **options):
    tasks = options.pop("tasks", None) or make_tasks(topics, stream=2, bank=0, held_out=1)
    options = {"method": "static", "agent": f"py:{__name__}:{solver}"} | options
    tasks += [
        task | {"id": task["input"]} for task in make_tasks(["heron"], 0, 0, 12)
    ]  # enough for a run
    sspe.evolve(tasks, run="run", skill=skill, **options)


def blamed(cli, *flags):
    done = cli("blame", *RUN, "--json", *flags)
    assert done.status == 0, done.err
    return {line["text"]: line for line in done.json["lines"]}


def needs(cli):
    return {
        text: set(x["needed_by"]) for text, x in blamed(cli, "--test").items() if x["needed_by"]
    }


def executions():
    with Run(Path("run"), reader=True) as run:
        return run.journal.spend().rollouts


def hundred_lines(headings):
    lines = [f"Filler {number}." for number in range(100)]
    free = [number for number in range(100) if number % 10]
    for place, topic in zip(random.Random(1).sample(free, 10), TEN, strict=True):
        lines[place] = f"Know {topic}."
    for place in range(0, 100, 10) if headings else ():
        lines[place] = f"## Section {place}"
    return "\n".join(lines) + "\n"


def test_a_line_has_its_step_its_diagnosis_and_its_tasks(cli):
    sspe.evolve(make_tasks(), run="run", model=Diagnosing(), agent=agent, skill="Be brief.\n")
    lines = blamed(cli)
    birch = lines["Know birch."]
    assert (birch["entry"], birch["diagnosis"]) == (2, "A topic is unknown.")
    assert set(birch["tasks"]) == {f"id1x{n}" for n in range(8)} <= set(birch["fixed"]["team1"])
    assert (lines["Be brief."]["entry"], lines["Be brief."]["tasks"]) == (0, [])
    assert (
        f"Step 2, line 3: A topic is unknown.\n  Written for: {birch['tasks'][0]}"
        in cli("blame", *RUN).out
    )


def test_a_task_without_an_id_is_named_by_its_input(cli):
    tasks = [{k: v for k, v in task.items() if k != "id"} for task in make_tasks()]
    sspe.evolve(tasks, run="run", model=World(), agent=agent, skill="Be brief.\n")
    assert 'Written for: "Handle birch' in cli("blame", *RUN).out


def test_a_line_from_a_repair_has_the_tasks_that_the_draft_broke(cli):
    class Mending(Diagnosing):
        def project(self, prompt):
            return super().project(prompt).replace("</skill>", "Mind amber.\n</skill>")

    sspe.evolve(make_tasks(TOPICS[:2]), run="run", model=Mending(oldest), agent=agent)
    repair, draft = map(blamed(cli).get, ("Mind amber.", "Know birch."))
    assert (repair["entry"], draft["entry"]) == (2, 2)
    assert [{task[:3] for task in line["tasks"]} for line in (repair, draft)] == [{"id0"}, {"id1"}]
    assert "mend what broke" in repair["diagnosis"]


def test_an_approved_line_has_the_reasons_of_its_step(cli):
    sspe.evolve(make_tasks(TOPICS[:1]), run="run", model=Diagnosing(), agent=agent, approve=True)
    cli("approve", *RUN)
    line = blamed(cli)["Know amber."]
    assert (line["added_by"], line["diagnosis"]) == ("approval 2", "A topic is unknown.")
    assert len(line["tasks"]) == 8


def test_a_moved_line_keeps_its_entry_and_a_copy_is_new(cli):
    write("mine/SKILL.md", "One.\nTwo.\nThree.\nSee references/notes.md.\n")
    write("mine/references/notes.md", "A note.\n")
    begin("mine")
    write("run/SKILL.md", "Three.\nSee references/notes.md.\n  One.\nOne.\n")
    write("run/references/notes.md", "A note.\nTwo.\n")
    begin(None)
    lines = cli("blame", *RUN, "--json").json["lines"]
    edit = next(entry.number for entry in entries() if entry.kind == "edit")
    assert [line["entry"] for line in lines] == [0, 0, 0, edit, 0, 0]


def test_a_line_that_is_learnt_again_after_a_rollback_has_the_later_step(cli):
    options = {"run": "run", "model": World(), "agent": agent, "gate": "paper"}
    sspe.evolve(make_tasks(["amber"]), **options)
    cli("rollback", *RUN)
    sspe.evolve(make_tasks(["amber"], stream=24), **options)
    assert blamed(cli)["Know amber."]["entry"] == 3


@pytest.mark.parametrize(
    ("headings", "solver"), [(True, "counting"), (False, "counting"), (False, "needs_all")]
)
def test_ten_lines_of_a_hundred_take_under_a_third_of_trying_each(cli, headings, solver):
    begin(hundred_lines(headings), TEN, solver)
    before, low = executions(), cli("blame", *RUN, "--test", "--dry-run", "--json").json["rollouts"]
    assert executions() == before
    own = [{f"id{place}x0", f"id{place}x1"} for place in range(10)]
    own = own if solver == "counting" else [set().union(*own)] * 10
    assert needs(cli) == {f"Know {topic}.": tasks for topic, tasks in zip(TEN, own, strict=True)}
    spent = executions() - before
    assert spent < 100 * 20 / 3
    assert spent == pytest.approx(low, rel=0.25)


def test_a_section_goes_whole_before_any_is_cut(cli):
    begin("# A\nKnow amber.\n# B\nOne.\nTwo.\nThree.\nFour.\nFive.\n", TOPICS[:1])
    needs(cli)
    assert {skill.count("\n") for skill, _ in ran if "# B" in skill} == {7, 8}


def test_an_agent_that_slips_gives_no_line_a_false_need(cli):
    begin(hundred_lines(True), TEN, "flaky", tasks=make_tasks(TEN, stream=3, bank=0, held_out=1))
    found = needs(cli)
    assert set(found) == {f"Know {topic}." for topic in TEN}
    assert all(t.startswith(f"id{n}x") for n in range(10) for t in found[f"Know {TEN[n]}."])


@pytest.mark.parametrize("cover", ["Recall amber.", "Know amber. "])
def test_two_lines_that_cover_for_each_other_are_not_both_unneeded(cli, cover):
    begin(f"Know amber.\nBe brief.\nKnow birch.\n{cover}\n", solver="either")
    lines = blamed(cli, "--test")
    assert [x["verdict"] for x in lines.values()] == ["covered", "unneeded", "needed", "unneeded"]
    assert set(lines["Know amber."]["needed_by"]) == {"id0x0", "id0x1"}
    shown = cli("blame", *RUN).out
    assert all(said in shown for said in ("Other lines cover for it", "may still serve other"))
    assert not any(word in shown.lower() for word in ("safe", "delete", "dead"))


def test_an_exception_is_needed_though_it_can_go_together_with_its_rule(cli):
    begin("Know birch.\nBut not for amber.\nBe brief.\n", solver="with_exception")
    assert needs(cli) == {
        "Know birch.": {"id1x0", "id1x1"},
        "But not for amber.": {"id0x0", "id0x1"},
    }


def test_held_out_and_quoted_tasks_are_no_evidence(cli):
    tasks = make_tasks(TOPICS[:1], 2, 0, 1) + make_tasks(TOPICS[:2], 0, 0, 2)[2:]
    begin(f"Know amber.\nKnow birch.\nAs in: {tasks[0]['input']}\n", tasks=tasks)
    ran.clear()
    assert needs(cli) == {"Know amber.": {"id0x1"}}
    assert {text for skill, text in ran if skill.count("\n") < 3} == {tasks[1]["input"]}
    assert not any("heldout" in text for _, text in ran)


@pytest.mark.parametrize(
    "skill", ["Know {topic}.\nBe brief.\n", "{% if topic %}\nKnow {{ topic }}.\n{% endif %}\nHi.\n"]
)
def test_a_line_with_a_placeholder_is_tested_alone(cli, skill):
    write("model.py", "from world import World\nmodel = World()\n")
    tasks = [task | {"topic": "amber"} for task in make_tasks(TOPICS[:1], 2, 0, 1)]
    begin(skill, tasks=tasks, agent=None, model="py:model:model")
    *_, last = lines = blamed(cli, "--test").values()
    [holder] = (line for line in lines if "Know" in line["text"])
    assert (holder["verdict"], len(holder["needed_by"])) == ("placeholder", 2)
    assert [line for line in lines if line["verdict"] == "unneeded"] == [last]


def test_it_stops_at_a_cap_and_pays_for_nothing_twice(cli):
    begin("Know amber.\nBe brief.\nKnow birch.\n")
    cap = executions() + 20
    stopped = cli("blame", *RUN, "--test", "--max-rollouts", cap)
    assert (stopped.status, executions()) == (sspe.BudgetReached.exit_status, cap)
    assert stopped.err.index("This takes about") < stopped.err.index("Reached --max-rollouts")
    assert {line["verdict"] for line in blamed(cli).values()} == {"untested"}
    found, spent = needs(cli), executions()
    assert (needs(cli), executions(), len(found)) == (found, spent, 2)
    assert spent == len(ran)


def test_a_skill_that_passes_nothing_has_no_line_called_unneeded(cli):
    begin("Be brief.\n")
    refused = cli("blame", *RUN, "--test")
    assert (refused.status, "passes no task" in refused.err) == (2, True)


def test_the_test_of_another_skill_is_not_shown(cli):
    begin("Know amber.\nBe brief.\n")
    needs(cli)
    write("run/SKILL.md", "Be brief.\nKnow amber.\n")
    begin(None)
    assert {line["verdict"] for line in blamed(cli).values()} == {"untested"}


@pytest.mark.parametrize(
    ("reply", "left"),
    [
        ("<no-update>", "Be kind.\nKnow amber.\nKnow birch.\n"),
        (skill_reply("Be kind.\nKnow amber."), "Be kind.\nKnow amber.\nKnow birch.\n"),
        (skill_reply("Be kind.\nKnow amber.Know birch."), "Be kind.\nKnow amber.Know birch.\n"),
    ],
    ids=["none", "harmful", "shorter"],
)
def test_compact_starts_from_the_test(cli, reply, left):
    class Padding(World):
        def propose(self, prompt):
            return super().propose(prompt).replace("</skill>", "Try hard.\n</skill>")

    solver = f"py:{__name__}:counting"
    sspe.evolve(
        make_tasks(TOPICS[:2]), run="run", model=Padding(), agent=solver, skill="Be kind.\n"
    )
    needs(cli)
    sspe.compact(run="run", model=(writer := Says(reply)))
    assert 'must stay: "Know amber.", "Know birch."\n' in writer.asked("shorten")[0]
    assert read("run/SKILL.md") == left


def test_a_worked_example_leads_to_its_own_task(cli):
    sspe.evolve(make_tasks(TOPICS[:1]), run="run", model=World(), agent=imitator, writer="guided")
    ids = {task["input"]: task["id"] for task in make_tasks(TOPICS[:1])}
    examples = {text.split(" -> ")[0]: x for text, x in blamed(cli).items() if " -> " in text}
    assert examples
    assert all(line["tasks"] == [ids[asked]] for asked, line in examples.items())


def test_a_line_of_the_first_draft_is_not_put_down_to_the_repair(cli):
    sspe.evolve(make_tasks(TOPICS[:2]), run="run", model=World(oldest), agent=agent)
    assert entries()[2].projections == 1
    assert blamed(cli)["Know birch."]["diagnosis"] == "teach the topic"


def test_the_table_has_a_short_row_for_each_line_and_the_tasks_below_it(cli):
    begin("Know amber.\n\nBe brief.\n")
    shown = cli("blame", *RUN, "--test").out.splitlines()
    assert shown[1:3] == [
        "1     start     2 tasks         Know amber.",
        "3     start     no tested task  Be brief.",
    ]
    assert "Without line 1: These tasks do worse: id0x0, id0x1" in shown
