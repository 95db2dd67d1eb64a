"""`sspe status`, in the scripted world."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from places import TESTS
from world import World, agent, make_tasks, skill_reply, solve

import sspe
from sspe.core.data import Execution

FIXTURE = TESTS / "fixtures" / "run-format-1"


def status(cli, run="run"):
    return cli("status", "--run", run, "--json").json


@pytest.mark.parametrize("options", [{}, {"gate": "paper"}, {"discover": True}])
def test_each_capability_is_shown_against_its_best(cli, options):
    sspe.evolve(make_tasks(), run="run", model=World(), agent=agent, **options)
    found = status(cli)
    assert len(found["capabilities"]) == 3
    assert {(c["now"], c["best"], c["failing"]) for c in found["capabilities"].values()} == {
        (1, 1, 0)
    }
    assert (found["conflicts"], found["suspects"], found["waiting"]) == ([], [], [])
    assert "at its best" in cli("status", "--run", "run").out


def test_failures_from_before_the_fix_and_the_unfiled_reserve_need_no_attention(cli):
    tasks = make_tasks(["amber"], stream=64, bank=40, grouped=False)
    sspe.evolve(tasks, run="run", model=World(), agent=agent)
    found = status(cli)
    assert [(c["now"], c["failing"]) for c in found["capabilities"].values()] == [(1, 0)]
    assert found["next"] == []


def test_an_earlier_agents_scores_are_not_shown_as_the_present(cli):
    class Changing:
        fingerprint, extra = "the same", ""

        async def run(self, assignment):
            return Execution(output=solve(assignment.skill.body + self.extra, assignment.input))

    options = {"run": "run", "model": World(), "agent": (solver := Changing())}
    sspe.evolve(make_tasks(["amber"]), skill="Know amber.\n", **options)
    solver.extra = "Forget amber. Know birch."
    sspe.evolve(make_tasks(["amber", "birch"]), **options)
    found = status(cli)
    assert [(c["level"], c["now"]) for c in found["capabilities"].values()] == [
        ("unsolved", 0),  # by the runs that showed the change
        ("at_best", 1),
    ]
    solver.fingerprint = "another"
    sspe.evaluate(limit=1, **options)
    last = status(cli)["capabilities"]["team1"]["last_known"]
    assert (last["score"], last["source"]) == (1, "other")
    assert "not measured (last known 100% at entry 0, other" in cli("status", "--run", "run").out


def test_a_capability_that_the_papers_ablation_forgot_is_behind(cli):
    options = {"model": World(harms=min), "agent": agent, "gate": "paper", "order": "recurrent"}
    tasks = make_tasks(["amber", "birch"], stream=16)
    sspe.evolve(tasks, run="run", method="sspe-nohistory", **options)
    found = status(cli)
    amber = found["capabilities"]["team0"]
    assert (amber["level"], amber["now"], amber["best"]) == ("behind", 0, 1)
    check = shlex.split(found["next"][0].split("sspe ")[-1])
    assert cli(*check, "--agent", "py:world:agent", "--model", "unused:name").status == 1


def test_a_skill_that_has_not_run_is_not_called_best(cli):
    sspe.evolve(make_tasks(), run="run", model=World(), agent=agent)
    Path("run/SKILL.md").write_text("Know nothing.\n", encoding="utf-8")
    found = status(cli)
    assert {(c["now"], c["last_known"]["score"]) for c in found["capabilities"].values()} == {
        (None, 1)
    }
    assert found["next"] == [
        "Your edit of SKILL.md has not joined the run yet. To take it in: sspe evolve --run run"
    ]
    cli("rollback", 0, "--run", "run")
    assert "at_best" not in {each["level"] for each in status(cli)["capabilities"].values()}


def test_a_change_that_waits_is_shown_with_its_diff(cli):
    sspe.evolve(make_tasks(["amber"]), run="run", model=World(), agent=agent, approve=True)
    shown = cli("status", "--run", "run").out
    assert "+Know amber." in shown
    assert f"sspe approve {status(cli)['waiting'][0]['number']} --run run" in shown


def refunds(start, count, answer):
    return [
        {"id": f"r {n}", "input": f"May I return parcel {n} after a month?", "expected": answer}
        | {"group": "refunds"}
        for n in range(start, start + count)
    ]


async def obedient(skill, task):
    return "no" if "Refuse" in skill else "yes"


class Refusing(World):
    def propose(self, prompt):
        return skill_reply(f"Refuse ({len(self.prompts)}).")

    def project(self, prompt):
        return "<no-update>no idea</no-update>"


def test_a_conflict_shows_both_sides_and_how_to_retire_one(cli):
    options = {"run": "run", "model": Refusing(), "agent": obedient, "skill": "Help.\n"}
    sspe.evolve(refunds(0, 60, "yes"), **options)
    sspe.evolve(refunds(60, 40, "no"), **options)
    found = status(cli)
    [conflict] = found["conflicts"]
    assert [{t["expected"][0] for t in conflict[side]} for side in ("new", "old")] == [
        {"no"},
        {"yes"},
    ]
    named = shlex.split(found["next"][0].split("sspe retire --run run ")[1])
    assert named == [task["id"] for task in conflict["old"]]
    shown = cli("status", "--run", "run").out
    assert all(text in shown for text in ("New side", "Old side", "sspe retire"))


def test_a_wrong_answer_is_a_suspect(cli):
    tasks = refunds(0, 40, "yes")
    tasks[20] |= {"expected": "no", "split": "stream"}
    sspe.evolve(tasks, run="run", model=Refusing(), agent=obedient)
    assert status(cli)["suspects"] == ["r 20"]
    assert "sspe retire --run run 'r 20'" in cli("status", "--run", "run").out


def test_it_leaves_even_an_old_run_as_it_is(cli):
    shutil.copytree(FIXTURE, "run")
    stored = Path("run/journal.sqlite").read_bytes()
    assert any(each["now"] for each in status(cli)["capabilities"].values())
    assert Path("run/journal.sqlite").read_bytes() == stored


def test_a_folder_without_a_run_is_refused(cli):
    assert cli("status", "--run", "nowhere").status == 2
    assert not Path("nowhere").exists()


def test_status_loads_nothing_that_runs_or_learns():
    sspe.evolve(make_tasks(["amber"]), run="run", model=World())
    command = [sys.executable, "-X", "importtime", "-m", "sspe", "status", "--run", "run"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split()[-1] for line in ran.stderr.splitlines()}
    assert "sspe.evidence.scoreboard" in loaded
    assert not loaded & {"asyncio", "jinja2", "rapidfuzz", "sspe.runtime", "sspe.methods.gates"}


@pytest.mark.parametrize("spec", ["py:own.py:run", "cmd:sh own.sh"])
def test_scores_from_before_an_edit_of_the_agents_code_are_not_shown_as_now(cli, spec, monkeypatch):
    def write(reply):
        Path("own_replies.py").write_text(f"REPLY = {reply!r}", encoding="utf-8")
        Path("own.sh").write_text(f"echo {reply}", encoding="utf-8")
        monkeypatch.delitem(sys.modules, "own_replies", raising=False)

    def shown():
        (group,) = status(cli, run)["capabilities"].values()
        return group["now"], group["last_known"] and group["last_known"]["score"]

    run = Path("run").resolve()
    source = "def run(skill, task):\n    import own_replies\n    return own_replies.REPLY"
    Path("own.py").write_text(source, encoding="utf-8")
    write("yes")
    tasks = [{"input": name, "expected": "yes"} for name in "ab"]
    sspe.evolve(tasks, run=run, agent=spec, method="static", no_split=True)
    write("no")
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir(run)
        assert shown() == (None, 1)
    sspe.evaluate(run=run)
    assert shown() == (0, None)
