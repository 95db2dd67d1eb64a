"""What `check` finds: with agents that vary, scores, costs, a new agent, and several parts."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
from world import World, agent, answer_to, make_tasks, skill_reply, solve

import sspe
from session.test_check import AGENT, OLD, TRADE, read, write
from sspe.core.errors import InputError

HARMLESS = OLD + "Be kind.\n"


def amber(count):
    return make_tasks(["amber"], stream=count, bank=0, held_out=0)


def with_odds(seed, *, chaotic):
    """Each task has odds of its own. A chaotic agent draws once for each wording."""
    runs = Counter()

    async def varying(skill, task):
        runs[key := f"{seed}{skill}{task.input}"] += not chaotic
        odds = random.Random(task.input).uniform(0.2, 0.9)
        odds *= f"Forget {task.input.split()[1]}." not in skill
        return answer_to(task.input) * (random.Random(f"{key}{runs[key]}").random() < odds)

    return varying


@pytest.mark.parametrize("chaotic", [False, True])
def test_chance_is_no_regression_and_ruin_is(chaotic):
    tasks = make_tasks(bank=0)
    for seed in range(3):
        varying = with_odds(seed, chaotic=chaotic)
        assert not sspe.check(OLD, HARMLESS, tasks, agent=varying).regressed
        groups = sspe.check(OLD, TRADE, tasks, agent=varying).groups
        assert [name for name, group in groups.items() if group.regressed] == ["team0"]


@pytest.mark.parametrize("slips", [0, 0.03])
def test_one_real_break_counts(slips):
    chance = random.Random(0)

    async def breaking(skill, task):
        broken = "kind" in skill and task.input.endswith("0003")
        return "no" if broken or chance.random() < slips else solve(skill, task.input)

    result = sspe.check(OLD, HARMLESS, amber(40), agent=breaking, concurrency=1)
    assert (result.finding, [task.id for task in result.broke]) == ("regressed", ["id0x3"])


def test_an_agent_that_takes_no_rewording_still_shows_a_break():
    async def parsing(skill, task):
        return "no" if task.input[-1] in json.loads(skill) else answer_to(task.input)

    assert sspe.check("[]\n", '["3"]\n', amber(10), agent=parsing).regressions == 1


CUED = "Be kind.\nAnswer:\n", "Be terse.\nAnswer:\n"
FORMS = {
    "ends in a cue": lambda skill: skill.endswith("Answer:\n"),
    "has two lines": lambda skill: len(skill.splitlines()) == 2,
    "is as it was written": lambda skill: skill in CUED,
}


@pytest.mark.parametrize("otherwise", [["?"], ["yes", "no"]], ids=["fails", "guesses"])
@pytest.mark.parametrize("form", FORMS)
def test_a_rerun_that_breaks_the_prompt_hides_no_loss(form, otherwise):
    chance = random.Random(0)

    async def fussy(skill, task):
        if not FORMS[form](skill):
            return chance.choice(otherwise)
        return "no" if "terse" in skill and int(task.input) < 3 else "yes"

    result = sspe.check(*CUED, yes_tasks(60), agent=fussy, strict=True)
    assert (result.finding, result.regressions) == ("regressed", 3)


def test_a_loss_that_only_other_spacing_removes_is_not_called_safe():
    async def touchy(skill, task):
        return "no" if skill == CUED[1] and task.input == "1" else "yes"

    result = sspe.check(*CUED, yes_tasks(60), agent=touchy, strict=True)
    assert result.finding == "inconclusive"


def yes_tasks(count):
    return [{"input": str(number), "expected": "yes"} for number in range(count)]


@pytest.mark.parametrize("replies", ["the same", "worded anew", "slipping"])
def test_an_agent_that_ignores_its_skill_is_never_safe(replies):
    chance = random.Random(0)

    async def deaf(skill, task):
        if replies == "slipping" and chance.random() < 0.03:
            return "no"
        return f"yes {chance.random() if replies == 'worded anew' else ''}"

    result = sspe.check(OLD, "Refuse.\n", yes_tasks(100), agent=deaf, scorer="contains")
    assert {result.finding, result.groups["all"].finding} == {"inconclusive"}
    assert "no sign of reading" in result.verdict


@pytest.mark.parametrize(("limit", "finding"), [(len(OLD), "inconclusive"), (1000, "safe")])
def test_an_edit_past_the_end_of_what_the_agent_reads_is_not_safe(limit, finding):
    async def cutting(skill, task):
        return solve(skill[:limit], task.input)

    assert sspe.check(OLD, HARMLESS, amber(30), agent=cutting).finding == finding


def test_each_edited_part_must_be_read():
    async def one_part(skill, task):
        return solve(skill["answer"], task.input)

    old, options = {"answer": OLD, "tone": "Be kind."}, {"agent": one_part}
    assert sspe.check(old, old | {"answer": HARMLESS}, amber(30), **options).finding == "safe"
    both = sspe.check(old, {"answer": HARMLESS, "tone": "Be rude."}, amber(30), **options)
    assert both.finding == "inconclusive"
    assert both.warnings == ["No task showed that the agent reads tone."]


def test_one_task_that_needs_the_skill_shows_that_it_is_read():
    async def seldom(skill, task):
        return "no" if task.input == "37" and "amber" not in skill else "yes"

    assert sspe.check(OLD, HARMLESS, yes_tasks(40), agent=seldom).finding == "safe"


def test_safe_needs_enough_tasks_and_inconclusive_says_how_many(cli):
    few, enough = (sspe.check(OLD, HARMLESS, amber(n), agent=agent) for n in (10, 29))
    assert (few.finding, few.more_tasks, few.regressed) == ("inconclusive", 19, False)
    assert "19 more tasks" in few.verdict
    assert (enough.finding, enough.more_tasks) == ("safe", None)
    assert "29 tasks exclude a loss of 10 points" in enough.verdict
    assert enough.rollouts <= 58 + 24  # a few show that the skill is read


def test_tasks_that_nothing_passes_are_never_safe():
    assert sspe.check("a\n", "b\n", amber(60), agent=agent).finding == "inconclusive"


@pytest.mark.parametrize("strict", [False, True])
def test_a_score_that_falls_is_a_regression(strict):
    async def graded(skill, task):
        return "0.1" if "kind" in skill else "0.9"

    options = {"agent": graded, "scorer": lambda task, output: float(output), "strict": strict}
    result = sspe.check(OLD, HARMLESS, amber(3), **options)
    assert (result.finding, len(result.broke)) == ("regressed", 3)
    assert (result.score_before, result.score_after) == pytest.approx((0.9, 0.1))
    assert not sspe.check(HARMLESS, OLD, amber(3), **options).regressed


LONG = OLD + "Think it over once more. " * 40 + "\n"


def test_it_shows_what_a_task_takes_and_warns_past_double(cli, task_file):
    command = ["check", write("a.md", OLD), write("b.md", LONG), task_file, *AGENT]
    ran = cli(*command, "--markdown", "pr.md")
    assert ran.status == 0
    for text in (ran.out, read("pr.md")):
        assert "A task takes" in text
        assert "more than double" in text
    limited = cli(*command, "--max-task-tokens", "1.5x", "--json")
    assert (limited.status, limited.json["finding"]) == (1, "regressed")
    assert "--max-task-tokens" in limited.json["over_limit"][0]
    assert cli(*command, "--max-task-tokens", "1000").status == 0
    assert cli(*command, "--max-task-tokens", "lots").status == 2


def test_a_breach_goes_to_the_repair():
    class Brief(World):
        def project(self, prompt):
            assert "--max-task-tokens" in prompt
            return skill_reply("Know amber.\nKnow birch.")

    options = {"agent": agent, "model": Brief(), "max_task_tokens": "2x", "repair": True}
    result = sspe.check(OLD, LONG + "Know birch.\n", make_tasks(), **options)
    assert result.over_limit
    assert result.repair.skill == "Know amber.\nKnow birch.\n"


def test_a_cache_does_not_blame_an_edit_for_a_changed_model(cli, serve, task_file):
    server, old = serve(), write("a.md", OLD)
    options = [task_file, "--cache", "cache", "--json", *server.flags]
    assert cli("check", old, write("b.md", HARMLESS), *options).json["before"] > 0
    assert cli("check", old, "b.md", *options).json["rollouts"] == 0
    server.world.execute = lambda skill, text: "no idea"
    ran = cli("check", old, write("c.md", LONG), *options)
    assert (ran.status, ran.json["before"], "has changed" in ran.err) == (0, 0, True)


class Guessing(World):
    """Solves birch without being told."""

    def execute(self, skill, text):
        return solve(f"{skill}Know birch.", text)


def test_a_new_executor_shows_what_it_breaks_and_the_skill_is_mended_for_it():
    sides = {"executor": Guessing(), "new_executor": World()}  # of one name
    result = sspe.check(OLD, OLD, make_tasks(), model=World(), repair=True, **sides)
    assert {task.group for task in result.broke} == {"team1"}
    assert result.repair.skill == "Know amber.\nKnow birch.\n"


def test_a_new_agent_shares_the_budget(cli, task_file):
    write("later.py", "def agent(skill, task):\n    return 'no idea'\n")
    skill = write("a.md", OLD)
    command = ["check", skill, skill, task_file, *AGENT, "--new-agent", "py:later.py:agent"]
    ran = cli(*command, "--json")
    assert (ran.status, ran.json["regressions"]) == (1, 12)
    assert ran.json["rollouts"] > 72
    assert cli(*command, "--max-rollouts", 50).status == 4
    assert cli(*command, "--new-executor", "openai:x").status == 2
    assert "--new-agent" in cli(*command[:-2], "--new-executor", "openai:x").err


async def in_parts(skill, task):
    return solve("\n".join(skill.values()), task.input)


class PartMender(World):
    part = "answer"

    def project(self, prompt):
        return f'<skill part="{self.part}">\nKnow amber.\nKnow birch.\nKnow cedar.\n</skill>'


def test_named_parts_are_mended_beside_their_own_files():
    for name, text in {"router.md": "Route.\n", "old.md": OLD, "new.md": TRADE}.items():
        write(name, text)
    options = {"agent": in_parts, "model": PartMender(), "repair": True}
    result = sspe.check("router=router.md,answer=old.md", "answer=new.md", make_tasks(), **options)
    assert (result.regressions, result.repair.paths) == (12, ["new.repaired.md"])
    assert "Forget" not in read("new.repaired.md")
    old = {"router": "Route.", "answer": OLD}
    repair = sspe.check(old, old | {"answer": TRADE}, make_tasks(), **options).repair
    assert (repair.path, repair.parts["router"].strip()) == (None, "Route.")


@pytest.mark.parametrize(
    ("new", "cause"),
    [
        ("anser=a.md", "no part called anser"),
        ("answer=a.md,answer=a.md", "twice"),
        ("answer=gone.md", "gone.md"),
        ({"answer": " \n"}, "empty"),
    ],
)
def test_bad_parts_are_named(new, cause):
    write("a.md", OLD)
    with pytest.raises(InputError, match=cause):
        sspe.check("router=a.md,answer=a.md", new, make_tasks(), agent=in_parts)


def test_a_library_is_mended_beside_its_folder():
    for folder, text in (("old", OLD), ("new", TRADE)):
        write(f"{folder}/answer/SKILL.md", text)
        write(f"{folder}/other/SKILL.md", "Route.\n")
    options = {"agent": in_parts, "model": PartMender(), "repair": True}
    assert (
        Path(sspe.check("old", "new", make_tasks(), **options).repair.path).name == "new.repaired"
    )
    assert read("new.repaired/other/SKILL.md") == "Route.\n"
    assert sspe.check("old", "new.repaired", make_tasks(), agent=in_parts).after == 1


def test_either_skill_may_have_placeholders():
    async def model(prompt):
        return "yes" if "Oslo is in Norway" in prompt else "no"

    tasks = [{"city": "Oslo", "land": "Norway", "expected": "yes"}]
    result = sspe.check("Where is {{city}}?\n", "{{city}} is in {{land}}?\n", tasks, model=model)
    assert (result.before, result.after) == (0, 1)
