"""`sspe fix`, with scripted agents and writers. They prove plumbing, never quality."""

import itertools
import json
import random
import re
from collections import defaultdict
from pathlib import Path

import desk
import pytest
from places import TESTS
from world import TOPICS, Says, World, agent, make_tasks, skill_reply, solve, write_tasks

import sspe

SKILL = "".join(f"Know {topic}.\n" for topic in TOPICS[:5])
GUARDS = make_tasks(TOPICS[:5], stream=20, bank=0, held_out=0, grouped=False)
CASE = make_tasks(["heron"], 1, 0, 0)[0] | {"id": "complaint"}
SCRIPTED = (
    "--agent",
    f"py:{TESTS}/world.py:agent",
    "--model",
    f"py:{TESTS}/session/test_fix.py:say",
)
TYPED = ("--input", CASE["input"], "--expected", CASE["expected"])


def say(prompt):
    return World().reply([{"content": prompt}])


def adds(*lines, to=SKILL):
    return skill_reply(to + "\n".join(lines))


def fix(model=None, cases=CASE, **more):
    given = {"guard": GUARDS, "skill": SKILL, "agent": agent, "model": model or World()}
    return sspe.fix(cases, **given | more)


def calls(model):
    return [name for name, _ in model.prompts if name != "check"]


@pytest.fixture
def files():
    Path("skill.md").write_text(SKILL, encoding="utf-8")
    write_tasks(Path("guards.jsonl"), GUARDS)
    return "--guard", "guards.jsonl", "--skill", "skill.md", *SCRIPTED


def test_the_command_shows_the_diff_and_writes_only_when_asked(cli, files):
    ran = cli("fix", *TYPED, *files)
    assert ran.status == 0
    assert ran.out.startswith("--- a/skill.md\n+++ b/skill.md\n")
    assert "+Know heron." in ran.out
    assert ran.out.endswith("Fixed 1 case; 100 guards ran and none broke: 100 held.\n")
    assert sorted(path.name for path in Path().iterdir()) == ["guards.jsonl", "skill.md"]
    assert Path("skill.md").read_text(encoding="utf-8") == SKILL

    result = cli("fix", write_tasks(Path("case.jsonl"), [CASE]), *files, "--write", "--json").json
    assert Path("skill.md").read_text(encoding="utf-8") == result["skill"]
    assert result["written"] == [str(Path("skill.md").resolve())]
    again = cli("fix", *TYPED, *files, "--json")
    assert (again.status, again.json["diff"]) == (0, "")
    assert "already passes" in again.json["verdict"]


def test_the_tasks_and_skill_of_the_projects_settings_are_the_defaults(cli, files):
    Path("sspe.toml").write_text('tasks = "guards.jsonl"\nskill = "skill.md"\n', encoding="utf-8")
    assert cli("fix", *TYPED, *SCRIPTED, "--json").json["held"] == 100


def test_a_contradicted_guard_is_named_before_anything_is_spent(cli, files):
    ran = cli("fix", "--input", GUARDS[3]["input"], "--expected", "other", *files, "--write")
    assert ran.status == 1
    assert re.search(r"id0x3 +Handle amber", ran.out)
    assert "0 executions, 0 model calls" in ran.out
    assert ran.out.splitlines()[-1].startswith("Not fixed")


def test_a_case_that_passes_costs_no_writer_and_no_guard():
    result = fix(model := World(), GUARDS[0])
    assert (result.fixed, result.diff, model.prompts) == (True, "", [])
    assert result.rollouts < 10


def test_without_a_guard_that_passes_it_says_that_nothing_was_checked():
    assert "nothing was checked" in fix(guard=()).verdict
    assert "nothing was checked" in fix(guard=make_tasks(["grove"], 3, 0, 0)).verdict


def test_guards_that_already_failed_are_not_counted_as_held():
    failing = make_tasks(["grove", "heron"], 3, 0, 0)  # the first heron task is the case
    result = fix(guard=[*GUARDS, *failing])
    assert result.verdict.endswith("105 guards ran and none broke: 100 held, 5 already failed.")
    assert result.already_failing == ["id0x0", "id0x1", "id0x2", "id1x1", "id1x2"]


def test_every_guard_in_the_way_is_named_and_the_skill_stays():
    Path("skill.md").write_text(SKILL, encoding="utf-8")
    result = fix(Says(adds("Know heron.", "Forget cedar.")), skill="skill.md", write=True)
    assert (result.fixed, result.diff, result.skill) == (False, "", SKILL)
    assert {guard.id for guard in result.in_the_way} == {f"id2x{n}" for n in range(20)}
    assert result.in_the_way[0].output == "no idea"
    assert "+Forget cedar." in result.runner_up.diff
    assert Path("skill.md").read_text(encoding="utf-8") == SKILL


def test_a_fix_of_only_some_cases_is_shown_with_the_case_that_is_left():
    other = make_tasks(["grove"], 1, 0, 0)[0] | {"id": "stubborn"}
    result = fix(Says(*[adds("Know heron.")] * 4), [CASE, other])
    assert (result.fixed, result.diff) == (False, "")
    assert "leaves 1 case failing (stubborn)" in result.verdict
    assert result.runner_up.diff.endswith("+Know heron.")


def test_a_second_file_after_guard_is_not_taken_for_cases(cli, files):
    ran = cli("fix", *TYPED, *files, "--guard", "guards.jsonl", "more.jsonl")
    assert ran.status == 2
    assert "If more.jsonl holds guards" in ran.err


def test_it_says_what_was_wrong_with_an_unusable_draft():
    assert "{who}" in fix(Says(*[skill_reply("Know heron.")] * 3), skill="Help {who}.\n").verdict


def test_a_harmful_draft_is_repaired():
    result = fix(model := World(harms=lambda known: known[-1]))
    assert result.fixed
    assert "Forget" not in result.skill
    assert calls(model) == ["propose", "project"]


@pytest.mark.parametrize("victims", [range(4), range(96, 100), (50, 99, 1, 77), (13,)])
def test_100_guards_take_at_most_350_executions_and_4_calls(victims):
    """Each draft breaks one other guard, which nothing in its wording gives away."""

    async def touchy(skill, task):
        return "no" if f"Spoil {task.input[::-1]}." in skill else solve(skill, task.input)

    drafts = [adds("Know heron.", f"Spoil {GUARDS[n]['input'][::-1]}.") for n in victims]
    result = fix(model := Says(*drafts, adds("Know heron.")), agent=touchy)
    assert result.fixed == (len(victims) == 1)
    assert result.rollouts <= 350
    assert len(calls(model)) <= 4


@pytest.mark.parametrize("miss", [adds("Try harder."), skill_reply("Try harder.")])
def test_a_first_draft_that_does_not_fix_the_case_is_tried_again(miss):
    result = fix(model := Says(miss, adds("Know heron.")))
    assert result.diff.endswith("+Know heron.")
    assert "Try harder." in model.prompts[-1][1]


def test_a_writer_that_never_fixes_it_is_asked_four_times():
    result = fix(model := Says(*(adds(f"Try {n} times.") for n in range(9))))
    assert (result.fixed, len(calls(model)), result.in_the_way) == (False, 4, [])
    assert "leaves 1 case failing" in result.verdict


def test_a_rule_is_preferred_to_a_quotation_of_the_case():
    quotation = adds(f"For '{CASE['input']}': Know heron.")
    assert fix(Says(quotation, adds("Know heron."))).skill.strip() == SKILL + "Know heron."
    assert fix(Says(quotation)).verdict.startswith("Fixed 1 case by quoting")


def test_an_owners_line_is_replaced_only_if_the_fix_needs_it():
    draft = adds("Know heron.")
    result = fix(Says(draft), skill=f"{SKILL}Forget heron.\nBe brief with everyone.\n")
    assert result.fixed
    assert "Forget heron." not in result.skill
    assert "Be brief with everyone." in result.skill
    locked = fix(Says(draft), skill=f"{SKILL}Forget heron.\n", owner_lines="locked")
    assert not locked.fixed


@pytest.mark.parametrize("luck", [(True, False, False), (False, True, False)])
def test_a_lucky_pass_does_not_put_back_the_line_that_is_in_the_way(luck):
    turns = defaultdict(lambda: itertools.cycle(luck))

    async def lucky(skill, task):
        passes = task.input == CASE["input"] and next(turns[skill])
        return solve("Know heron." if passes else skill, task.input)

    skill = f"{SKILL}Forget heron.\n"
    result = fix(Says(adds("Know heron.")), guard=GUARDS[:4], skill=skill, agent=lucky)
    assert result.fixed
    assert "Forget heron." not in result.skill


@pytest.mark.parametrize("seed", range(4))
def test_slips_are_no_harm_and_hide_none(seed):
    chance = random.Random(seed)

    async def slipping(skill, task):
        return "no" if chance.random() < 0.1 else solve(skill, task.input)

    guards = GUARDS[:41]  # one of them is about cedar
    model = Says(adds("Know heron.", "Forget cedar."), adds("Know heron."))
    result = fix(model, guard=guards, agent=slipping, concurrency=1)
    assert result.diff.endswith("+Know heron.")
    assert len(calls(model)) == 2


def test_a_case_that_passes_every_other_run_is_not_taken_for_fixed():
    turns = itertools.cycle([True, False])

    async def lucky(skill, task):
        return solve(skill + "Know heron." * next(turns), task.input)

    model = Says(adds("Try harder."), adds("Know heron."))
    assert fix(model, guard=(), agent=lucky).diff.endswith("+Know heron.")


@pytest.mark.parametrize(
    "logged",
    [
        None,
        {"feedback": "This belongs with billing"},
        {"feedback": "thumbs_down", "correction": "This belongs with billing"},
    ],
)
def test_feedback_is_judged_and_the_guards_keep_their_scorer(logged):
    def judge(prompt):
        passed = "<reply" in prompt and desk.names_the_same_team(prompt)
        return json.dumps({"verdicts": [{"number": 1, "evidence": "Its end.", "passed": passed}]})

    guards = [{"input": text, "expected": "support"} for text in desk.questions(12)[1::2]]
    given = {"agent": desk.agent, "model": desk.write, "judge": judge, "scorer": "contains"}
    case = {"input": desk.questions()[0], "feedback": "This belongs with billing"}
    given |= {"cases": case | {"output": "Over to support"} | logged} if logged else case
    result = sspe.fix(guard=guards, skill=desk.SKILL, **given)
    assert result.diff.endswith(f"+{desk.NARROW}")
    assert result.held == 6


def test_feedback_beside_an_answer_reaches_the_writer():
    assert fix(model := World(), CASE | {"feedback": "Herons are birds."}).fixed
    assert "Herons are birds." in model.asked("propose")[0]


def test_the_guided_writer_finds_the_part_to_teach():
    async def copying(skill, task):
        taught = re.search(rf"{task.input} -> (\S+)", skill["first"])
        return taught[1] if taught else solve(SKILL, task.input)

    parts = {"first": "Answer.", "second": "Be brief."}
    result = fix(model := World(), skill=parts, agent=copying, writer="guided")
    assert (result.fixed, result.held, calls(model)) == (True, 100, [])
    assert result.parts["second"].strip() == "Be brief."


def test_the_guided_writer_asks_for_an_answer_before_any_guard_is_run():
    ran = []
    case = {"input": "Who helps?", "feedback": "Name the team."}
    given = {"agent": lambda skill, task: ran.append(task.input) or "no", "writer": "guided"}
    with pytest.raises(sspe.InputError, match=r"guided writer.*no case has one"):
        fix(cases=case, judge=desk.Judge(lambda prompt: False), **given)
    assert set(ran) == {case["input"]}


def test_a_text_in_code_is_fixed_under_pytest_in_copies_of_the_project(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    Path("app.py").write_text('PROMPT = "Know amber."  # stays\nOTHER = 1\n', encoding="utf-8")
    test = "import app\n" + "".join(
        f"def test_{topic}():\n    assert 'Know {topic}.' in app.PROMPT\n" for topic in TOPICS[:2]
    )
    Path("test_app.py").write_text(test, encoding="utf-8")
    given = {"skill": {"answer": "app.py:PROMPT"}, "project": ".", "write": True}
    model = Says('<skill part="answer">\nKnow amber.\nKnow birch.\n</skill>')
    result = sspe.fix("pytest:test_app.py::test_birch", guard="pytest:.", model=model, **given)
    assert (result.fixed, result.guards, result.held) == (True, 1, 1)
    assert re.fullmatch(
        r"PROMPT = .*Know birch.*  # stays\nOTHER = 1\n",
        Path("app.py").read_text(encoding="utf-8"),
        re.DOTALL,
    )


def test_a_folder_is_written_and_an_edit_made_meanwhile_is_kept():
    main = Path("birds/SKILL.md")
    main.parent.mkdir()
    main.write_text(f"---\nname: birds\ndescription: Birds.\n---\n{SKILL}", encoding="utf-8")

    def edit(event):
        if isinstance(event, sspe.Phase):
            main.write_text(
                main.read_text(encoding="utf-8").replace("Birds.", "All birds."), encoding="utf-8"
            )

    model = Says("<edit part='SKILL.md'><old></old><new>Know heron.</new></edit>")
    assert fix(model, skill="birds", write=True, on_event=edit).written == [str(main.resolve())]
    assert "All birds." in main.read_text(encoding="utf-8")
    assert "Know heron." in main.read_text(encoding="utf-8")


def test_a_cap_stops_it_and_nothing_is_written(cli, files):
    ran = cli("fix", *TYPED, *files, "--write", "--max-rollouts", 150)
    assert ran.status == 4
    assert "the skill is as it was" in ran.err
    assert Path("skill.md").read_text(encoding="utf-8") == SKILL


def test_a_command_in_a_guard_needs_trust(cli, files):
    write_tasks(Path("guards.jsonl"), [GUARDS[0] | {"scorer": "cmd:echo true"}])
    assert "--trust" in cli("fix", *TYPED, *files).err
    assert cli("fix", *TYPED, *files, "--trust").status == 0


@pytest.mark.parametrize(
    ("given", "cure"),
    [
        ({}, "Name a file of cases"),
        ({"input": "Hello"}, "`expected`"),
        ({"cases": CASE, "write": True}, "needs a file"),
    ],
)
def test_bad_input_is_refused_with_its_cure(given, cure):
    with pytest.raises(sspe.InputError, match=cure):
        fix(**{"cases": ()} | given)


def test_an_agent_that_reads_the_skills_own_file_is_told_of_project(files):
    def application(skill, task):
        return solve(Path("skill.md").read_text(encoding="utf-8"), task.input)

    assert fix(skill="skill.md", agent=application, guard=()).verdict.endswith("give --project.")
    assert "--project" not in fix(agent=application, guard=()).verdict


def test_zero_is_an_answer_and_none_is_no_guard():
    result = fix(cases=(), input="One less one?", expected=0, guard=None, agent=lambda *_: "0")
    assert (result.fixed, result.guards) == (True, 0)
