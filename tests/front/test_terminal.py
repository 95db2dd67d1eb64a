"""What a run shows in the terminal, and the help."""

import io
import re
import shlex
from pathlib import Path

import pytest
import typer
from places import TESTS
from world import (
    TOPICS,
    Says,
    World,
    agent,
    answer_to,
    edit,
    make_tasks,
    oldest,
    skill_reply,
    write_tasks,
)

import sspe
from sspe.core.costs import CostChange, TaskCost
from sspe.core.entries import Cause, Findings
from sspe.front.cli import app
from sspe.front.cli.terminal import Terminal
from sspe.session.narration import describe, one_line, task_costs
from sspe.store.folder import Run

PAPER = re.compile(r"(?<!-)\b(bank|capsule|projection|audit|capabilit|C\d\b)", re.IGNORECASE)


def unmarked(topics=TOPICS[:3], **more):
    return [task | {"split": None} for task in make_tasks(topics, 20, 0, 0, **more)]


@pytest.fixture
def evolve(cli, serve):
    def run(tasks, *flags, world=None):
        file = write_tasks(Path("tasks.jsonl"), tasks)
        own = "--agent", f"py:{TESTS}/world.py:agent"
        ran = cli("evolve", file, "--run", "my run", *own, *serve(world).flags, *flags)
        assert ran.status == 0, ran.err
        return ran

    return run


def test_a_step_gets_one_line_and_the_run_one_screen(cli, evolve):
    ran = evolve(unmarked(), world=World(harms=oldest))
    steps = [line for line in ran.err.splitlines() if line.startswith("Step")]
    assert len(steps) == 3
    assert max(map(len, steps)) <= 100
    assert re.search(r"Kept: fixed \d+ and broke 0, of \d+ tested, after 1 repair", steps[1])
    assert ran.err.index("The budget for learning is") < ran.err.index("Step 1")
    screen = (
        "Held out",
        "+Know birch.",
        "3 changes (rules)",
        "A task takes",
        "Spent:",
        "Next:",
    )
    places = list(map(ran.out.index, screen))
    assert places == sorted(places)
    assert len(ran.out.splitlines()) <= 24
    assert not PAPER.search(ran.out + ran.err)
    assert cli(*shlex.split(ran.out.split("Next: sspe ")[1])).status == 0
    assert "Know cedar." in Path("my-skill/SKILL.md").read_text(encoding="utf-8")


def test_many_groups_and_a_long_diff_still_fit_the_screen(evolve):
    topics = [*TOPICS, "inlet", "jetty"]
    assert len(evolve(unmarked(topics)).out.splitlines()) <= 24
    full = evolve(unmarked(topics), "--verbose").out
    assert all(f"team{n}" in full and f"+Know {topic}." in full for n, topic in enumerate(topics))


@pytest.mark.parametrize("flags", [(), ("--discover",)])
def test_verbose_tells_the_rest_in_plain_words_too(evolve, flags):
    ran = evolve(unmarked(TOPICS[:2], grouped=False), "--verbose", *flags)
    assert 'Tried "teach the topic": fixed' in ran.err
    assert not PAPER.search(ran.out + ran.err)


def test_a_first_skill_is_not_warned_of():
    events, longer = [], Says(skill_reply("Be good.\nKnow amber.\n" + "Take your time. " * 30))
    given = {"skill": "Be good.\n", "agent": agent, "on_event": events.append}
    cost = sspe.evolve(unmarked(["amber"]), run="run", model=longer, **given).per_task
    assert cost.after.tokens > 2 * cost.before.tokens
    assert not any("doubled" in getattr(event, "text", "") for event in events)


def test_the_runner_up_is_shown_with_a_command_that_takes_it(cli, evolve):
    Path("mine.md").write_text("Know amber.\n", encoding="utf-8")
    world = Says(skill_reply("Know amber.\nKnow birch.\nForget amber."))
    given = unmarked(TOPICS[:2]), "--skill", "mine.md", "--projections", 0
    shown = evolve(*given, world=world).out
    assert "+Forget amber." in shown
    best = evolve(*given, "--json", world=world).json["runner_up"]
    assert ({task[:3] for task in best["fixed"]}, best["broke"][0][:3]) == ({"id1"}, "id0")
    assert f"To take it: {best['command']}\n" in shown

    command = shlex.split(best["command"])[1:]
    assert cli(*command).status == 0
    assert Path("my run/SKILL.md").read_text(encoding="utf-8") == best["skill"]
    assert "No such change is left" in cli(*command).err
    assert cli("export", "--run", "my run").status == 0
    assert "Know birch." in Path("mine.md").read_text(encoding="utf-8")


def test_a_runner_up_is_moved_onto_later_changes_and_goes_once_one_does_its_job():
    harmful = skill_reply("Know amber.\nKnow birch.\nForget amber.")
    given = {"run": "run", "skill": "Know amber.\n", "agent": agent, "projections": 0}
    sspe.evolve(unmarked(TOPICS[:2]), model=Says(harmful), **given)
    later = Says(skill_reply("Know cedar.\nKnow amber."))
    best = sspe.evolve(unmarked(), model=later, **given).runner_up
    assert best.skill == "Know cedar.\nKnow amber.\nKnow birch.\nForget amber.\n"
    assert sspe.evolve(unmarked(), model=World(), guidance="Again.", **given).runner_up is None


def test_an_unproven_change_is_called_that():
    sspe.evolve(unmarked(["amber"]), run="run", model=World(), agent=agent)
    with Run(Path("run"), reader=True) as run:
        entry, catalog = run.entry(1), run.catalog
    verdict = entry.admitted.verdict.model_copy(update={"admitted": False})
    attempts = (entry.admitted.model_copy(update={"verdict": verdict, "removed": ("Mine.",)}),)
    findings = Findings(cause=Cause.UNPROVEN, attempts=attempts)
    unproven = entry.model_copy(update={"skill": entry.parent, "findings": findings})
    assert "Unproven: fixed" in one_line(unproven, catalog)
    assert "REMOVED" not in one_line(unproven, catalog)
    assert "Unproven:" in describe(unproven, catalog)


def test_a_terminal_gets_a_progress_bar(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with Terminal(as_json=False) as terminal:
        terminal(sspe.Phase("Batch 2 of [bold]2", 0.5))
        terminal(sspe.Notice("A line above it."))
    assert re.search(r"(━{10}|-{10}).* Batch 2 of \[bold\]2", screen.getvalue())
    assert "A line above it." in screen.getvalue()


@pytest.mark.parametrize(
    ("words", "count"), [((), 5), (("evolve",), 8), (("fix",), 8), (("check",), 8)]
)
def test_help_puts_what_matters_on_top(cli, words, count):
    text = cli(*words, "--help").out
    main, more = text.split("\nMain ")[1].split("\nMore ")
    assert len(re.findall(r"(?m)^  [-a-z]", main)) == count
    assert ("--max-rollouts" if words else "rollback") in more
    assert not PAPER.search(text)


def test_the_log_gives_each_try_a_line_of_its_own(cli, evolve):
    evolve(unmarked(TOPICS[:2]), world=World(harms=oldest))
    step = cli("log", "--run", "my run").out.partition("* Step 2")[2].splitlines()
    assert [line.split()[0] for line in step[1:3]] == ["Tried", "Repaired"]
    assert re.search(r"\(id\w+, id\w+, id\w+ and \d+ more\)", step[1])


def test_an_unchanged_skill_is_not_compared_with_itself(evolve):
    shown = evolve(unmarked(), world=Says()).out
    assert "The skill is unchanged. It passes 0% of 12 held-out tasks." in shown
    assert "interval" not in shown


def test_a_run_with_no_held_out_score_says_so(evolve):
    assert "There is no held-out score" in evolve(unmarked(["amber"])).out


def test_an_interval_above_zero_is_not_called_chance(evolve):
    rows = evolve(make_tasks(["amber"], held_out=5)).out.splitlines()
    assert re.search(r"\(\+\d+ to \+100\) +on too few tasks$", rows[2])


def test_the_papers_gate_and_marked_tasks_are_told_in_plain_words_too(cli, evolve):
    ran = evolve(make_tasks(), "--gate", "paper", "--verbose", world=World(harms=oldest))
    assert not PAPER.search(ran.out + ran.err + cli("log", "--run", "my run").out)


@pytest.mark.parametrize(("cost", "shown"), [(0.0000312, "$0.000031"), (1234.5, "$1,234.50")])
def test_a_cost_is_never_rounded_to_nothing_or_given_an_exponent(cost, shown):
    change = CostChange(before=TaskCost(cost=0), after=TaskCost(cost=cost))
    assert task_costs(change) == f"{shown} (was $0.00)"


def test_changed_lines_stand_under_their_parts_names(evolve):
    for name in "ab":
        Path(f"{name}.md").write_text("Help.\n", encoding="utf-8")
    both = edit("Help.", "Help.\nKnow amber.", "a") + edit("Help.", "Help.\nBe calm.", "b")
    parts = "--skill", "a=a.md", "--skill", "b=b.md", "--agent", f"py:{__name__}:of_parts"
    shown = evolve(unmarked(["amber"]), *parts, world=Says(both)).out
    assert "@ parts/a.md\n+Know amber.\n@ parts/b.md\n+Be calm.\n" in shown


async def of_parts(skill, task):
    return await agent(str(skill), task)


def test_an_agent_that_ignores_the_skill_is_told_of_project():
    options = {"model": World(), "agent": lambda skill, task: "no idea", "projections": 0}
    assert "give --project" in sspe.evolve(unmarked(["amber"]), run="run", **options).advice


@pytest.mark.parametrize("command", typer.main.get_command(app).commands)
def test_help_shows_no_python_type_and_the_commands_own_options_first(cli, command):
    text = cli(command, "--help").out
    assert not re.search(r"<(str|int|float|path|list)|x>=|[{}]|\.\.\.\]\.\.\.", text)
    assert text.index("Main options") < text.index("More options") < text.index("--json ")


def test_check_lists_few_fixed_tasks_and_no_input_that_only_repeats_the_id(cli):
    names = [f"test_a.py::test_it[ amber {number}]" for number in range(12)]
    tasks = [{"id": name, "input": name, "expected": answer_to(name)} for name in names]
    Path("old.md").write_text("Help.\n", encoding="utf-8")
    Path("new.md").write_text("Know amber.\n", encoding="utf-8")
    file = write_tasks(Path("tasks.jsonl"), tasks)
    shown = cli("check", "old.md", "new.md", file, "--agent", f"py:{TESTS}/world.py:agent").out
    assert re.search(r"\nFixed +Group +Old reply", shown)
    assert (shown.count("::"), "And 7 more" in shown) == (5, True)
