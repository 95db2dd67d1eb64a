"""A pinned task is made to pass, by a change that breaks no other."""

import desk
import pytest
from clerk import Overruling, tickets
from clerk import agent as clerk
from runs import entries, evolve
from serving import DESK, DESK_FLAGS, begin, serving
from world import AMBER, Says, World, agent, answer_to, edit, imitator, make_tasks, oldest

import sspe
from sspe.core.entries import Cause

CASE = {"input": "Handle birch item urgent", "expected": answer_to("urgent"), "pinned": True}


@pytest.mark.parametrize("group", ["team0", "other", None])
def test_one_pinned_task_is_fixed_in_evolve_and_what_the_fix_broke_is_repaired(group):
    tasks = [*AMBER, CASE | {"group": group}]
    result = evolve(World(harms=oldest), tasks, skill="Know amber.\n")
    assert result.skill == "Know amber.\nKnow birch.\n"
    assert result.projections == 1


def test_a_pinned_report_is_fixed_without_waiting_for_a_batch():
    evolve(World(), AMBER)
    world = World(harms=oldest)
    with sspe.Live("run", model=world, agent=agent) as live:
        live.report(output="no idea", **CASE)
        assert [step.committed for step in live.step()] == [True]
        assert live.skill.endswith("Know amber.\nKnow birch.\n")
        live.step(flush=True)
    assert len(world.asked("propose")) == 1


def test_so_is_one_that_is_sent_to_the_server():
    """The writer's first idea would break the logins, which were reported as right."""
    flags = [*DESK_FLAGS, "--scorer", f"py:{DESK}:grade", "--batch-size", "1000"]
    with serving(begin("run"), *flags, SSPE_TOKEN="") as server:
        refund, *others = desk.questions(8)
        for question in [*others[::2], refund]:
            report = {"input": question, "output": "Over to support", "pinned": question == refund}
            sent = server.post("/reports", json=report | {"expected": desk.team_for(question)})
            assert sent.is_success, sent.text
        server.until(lambda: server.skill != desk.SKILL)
        assert server.skill == f"{desk.SKILL}{desk.NARROW}\n"


def test_the_writer_that_needs_no_key_fixes_one_too():
    options = {"agent": imitator, "writer": "guided", "skill": "Know amber.\n"}
    result = evolve(Says(), [*AMBER, CASE | {"group": "team0"}], **options)
    assert f"{CASE['input']} -> {CASE['expected']}" in result.skill
    assert result.held_out.after == 1


def test_no_later_gain_may_break_one():
    evolve(World(), [*AMBER, CASE | {"group": "team0"}])
    world = Says(edit("", "Know cedar.\nForget birch."))
    more = [task | {"group": "team0"} for task in make_tasks(["cedar"], 24, 0, 0)]
    assert "Forget birch." not in evolve(world, more).skill
    assert Cause.HARM in [entry.findings.cause for entry in entries()]


def test_one_that_the_old_policy_stands_against_waits_until_that_is_retired(cli):
    old = tickets(range(12), {"amber": "refund"})
    case = tickets([99], {"amber": "deny"})[0] | {"pinned": True}
    evolve(Overruling(), old, agent=clerk)
    assert "deny" not in evolve(Overruling(), [case], agent=clerk).skill
    evolve(world := Overruling(), [case], agent=clerk)
    assert not world.prompts
    cli("retire", "--run", "run", *(task["id"] for task in old))
    assert evolve(Overruling(), [case], agent=clerk).skill.endswith("For amber say deny.\n")


def test_a_pin_that_cannot_be_fixed_holds_no_other_back_and_is_named():
    async def never_cedar(skill, task):
        return "no idea" if "cedar" in task.input else await agent(skill, task)

    hopeless = CASE | {"id": "hopeless", "input": "Handle cedar item urgent"}
    with sspe.Live("run", model=World(), agent=never_cedar, skill="Know amber.\n") as live:
        for case in (CASE, hopeless):
            live.report(output="no idea", **case)
        live.step()
        assert "Know birch." in live.skill
    result = evolve(World(), AMBER, agent=never_cedar)
    assert "gave up on 1 pinned task (hopeless)" in result.advice


def test_the_writer_reads_the_complaint_that_came_with_a_pinned_report():
    world = World()
    with sspe.Live("run", model=world, agent=agent) as live:
        live.report(output="no idea", comment="Birch goes by its code.", **CASE)
        live.step()
    assert "Birch goes by its code." in world.asked("propose")[0]
