"""With `approve`, a person decides on each admitted change: by the commands, or through `Live`."""

import pytest
from world import World, agent, make_tasks, solve

import sspe

START = "Be brief.\n"
TASKS = make_tasks(["amber", "birch"], held_out=0)


def opened(world, run_agent=agent):
    options = {"model": world, "agent": run_agent, "approve": True, "gate": "paper"}
    return sspe.Live("run", skill=START, **options)


def teach(live, tasks=TASKS):
    for task in tasks:
        live.report(output="no idea", **task)
    live.step()


def test_a_change_waits_with_its_evidence_until_it_is_approved():
    with opened(World()) as live:
        teach(live)
        first, second = live.waiting
        assert (live.skill, first.stale, len(first.fixed["team0"])) == (START, False, 4)
        assert "+Know amber." in first.diff
        with pytest.raises(sspe.InputError, match=r"Several changes wait.*1, 2"):
            live.approve()
        assert live.approve(first.number).committed
        assert live.skill == f"{START}Know amber.\n"
        assert [(change.number, change.stale) for change in live.waiting] == [(second.number, True)]
        with pytest.raises(sspe.InputError, match="does not wait"):
            live.approve(first.number)


@pytest.mark.parametrize("clash", [False, True])
def test_a_change_whose_parent_has_moved_on_is_audited_again(clash):
    def touchy(skill, task):
        both = "Know amber." in skill and "Know birch." in skill
        return "no idea" if both and clash else solve(skill, task.input)

    with opened(World(), touchy) as live:
        teach(live)
        live.approve(1)
        assert live.approve(2).committed is not clash
        assert ("Know amber." in live.skill, "Know birch." in live.skill) == (True, not clash)
        assert live.waiting == []


@pytest.mark.parametrize("by", ["command", "Live"])
def test_the_reason_for_a_rejection_reaches_the_writer(cli, by):
    world, why = World(), "Amber belongs to another team"
    with opened(world) as live:
        teach(live, TASKS[:12])
        if by == "Live":
            live.reject(why=why)
        else:
            assert cli("reject", "--run", "run", "--why", why).status == 0
        assert (live.skill, live.waiting) == (START, [])
        teach(live, TASKS[12:])
    assert [why in prompt for prompt in world.asked("propose")] == [False, True]
