"""Edits, parts, the owner's lines and limits on a task: from the writer's reply to the verdict."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from runs import entries, evolve, folder
from world import (
    AMBER,
    TOPICS,
    Says,
    World,
    agent,
    between,
    edit,
    make_tasks,
    oldest,
    skill_reply,
    solve,
)

import sspe
from sspe.core.edits import edits_between, lost_lines, put_back, rebased, with_edits
from sspe.core.entries import Cause
from sspe.core.skill import Skill
from sspe.methods.rewrite.replies import read_draft
from sspe.runtime.calls import Unusable

PRIVACY = "## Privacy\nNever repeat a card number.\n\n```\nmask(card)\n```\n"
OWN = f"Be brief.\n\n{PRIVACY}\nSign off politely.\n"


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        (edit("two", "2"), "One.\nThen two and\nthree.\n".replace("two", "2")),
        (edit("", "Four."), "One.\nThen two and\nthree.\nFour.\n"),
        (edit("One.", ""), "Then two and\nthree.\n"),
        (edit("two  and three.", "stop."), "One.\nThen stop.\n"),
        (
            f"```xml\n{edit('One', '1')}\nAnd also:\n{edit('three', '3')}```",
            "1.\nThen two and\n3.\n",
        ),
    ],
)
def test_edits_are_applied(reply, text):
    assert read_draft(reply, Skill.of("One.\nThen two and\nthree.\n")).skill.text == text


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        (edit("", "New.", "router") + edit("absent", "x", "answer"), "is not in answer"),
        (edit("a", "b", "answer"), "stands 2 times"),
        (edit("", "x", "writer"), "no part 'writer'.*router, answer"),
        ("<skill>\nAll new.\n</skill>", "Say which part"),
        ('<skill part="router">\n</skill>', "router is empty"),
    ],
)
def test_a_reply_that_does_not_fit_is_unusable(reply, fault):
    with pytest.raises(Unusable, match=fault):
        read_draft(reply, Skill.of_parts({"router": "Route.\n", "answer": "Say a word.\n"}))


def test_an_edit_that_matches_nothing_is_asked_for_again_and_a_long_skill_is_not_written_out():
    long = "".join(f"Shelf {n} holds the parcels for district {n}.\n" for n in range(1800))
    world = Says(edit("Shelf seven", "x") + edit("", "Know amber."), edit("", "Know amber."))
    assert evolve(world, AMBER, skill=long).skill == f"{long}Know amber.\n"
    assert "'Shelf seven'" in world.asked("propose")[1].split("cannot be used")[1]
    assert world.asked("propose")[0].count("Shelf 900 ") == 1


texts = st.lists(st.sampled_from(["a", "b", "c", "d", ""]), min_size=1).map(
    lambda lines: Skill.of("\n".join(["top", *lines, "end\n"]))
)


@given(texts, texts)
def test_edits_lead_from_the_parent_to_the_candidate(parent, candidate):
    assert with_edits(parent, candidate, edits_between(parent, candidate)) == candidate
    assert with_edits(parent, candidate, []) == parent
    assert rebased(parent, candidate, parent) == candidate
    restored = put_back(parent, candidate, lost_lines(parent, candidate, parent.lines()))
    assert set(restored.lines()) == {*parent.lines(), *candidate.lines()}


def test_edits_move_to_a_later_skill_unless_their_text_is_gone():
    parent, candidate = Skill.of("a\nb\nc\n"), Skill.of("a\nB\nc\nd\n")
    assert rebased(parent, candidate, Skill.of("z\na\nb\nc\ny\n")).text == "z\na\nB\nc\ny\nd\n"
    assert rebased(parent, candidate, Skill.of("a\nx\nc\n")) is None


def test_after_a_repair_that_missed_the_writer_is_told_the_guilty_edit():
    world = Says(edit("", "Be kind.\nKnow amber.\nForget birch.\nBe quick."), edit("Be kind.", ""))
    evolve(world, make_tasks(TOPICS[:2]), skill="Know birch.\n")
    assert between("guilty", world.asked("project")[1]) == "skill: added Forget birch."


@pytest.mark.parametrize(("gate", "operator"), [("careful", "propose"), ("paper", "diagnose")])
def test_diagnosis_sees_references_metadata_and_the_failing_end_of_each_trace(gate, operator):
    async def traced(skill, task):
        return {"output": "no", "trace": ["fine " * 50_000, "the last call failed"]}

    world, tasks = Says(), [task | {"tier": "gold"} for task in AMBER]
    evolve(world, tasks, skill=folder("A note."), agent=traced, metadata="tier", gate=gate)
    prompt = "".join(world.asked(operator)[: 8 if gate == "paper" else 1])
    assert "A note." in prompt
    assert prompt.count("tier: gold") == prompt.count("the last call failed\n</trace>") == 8


def test_the_part_that_diagnosis_blames_reaches_the_writer_and_only_it_changes():
    class Blaming(World):
        def diagnose(self, prompt):
            assert '<trace part="router">' in prompt
            return "The fault lies in answer, which lacks the topic."

        def propose(self, prompt):
            return edit("", "Know amber.", re.search(r"The fault lies in (\w+)", prompt)[1])

    async def routed(parts, task):
        return {
            "output": solve(parts["answer"], task.input),
            "trace": {"router": [parts["router"]]},
        }

    parts = {"router": "Route.\n", "answer": "Say.\n"}
    result = evolve(Blaming(), AMBER, skill=parts, agent=routed, gate="paper")
    assert result.parts == {"router": "Route.\n", "answer": "Say.\nKnow amber.\n"}


def test_a_reference_that_was_shown_with_a_cut_can_only_be_edited():
    class Copier(Says):
        def propose(self, prompt):
            shown = re.search(r'<file path="references/notes.md">.*?</file>', prompt, re.DOTALL)[0]
            assert "characters cut]" in shown
            whole = shown.replace("</file>", "Know amber.\n</file>")
            tries = [whole, re.sub(r"\[\d+ characters cut\]", "", whole)]
            return [*tries, edit("", "Know amber.", "references/notes.md")][
                len(self.asked("propose")) - 1
            ]

    notes = "".join(f"Note {n} is of use.\n" for n in range(3000))
    result = evolve(
        Copier(), AMBER, skill=folder(notes), owner_lines="free", max_skill_tokens=50_000
    )
    assert result.parts["references/notes.md"] == f"{notes}Know amber.\n"


def test_compaction_cannot_grow_what_the_agent_reads():
    evolve(Says(), AMBER, skill="Know amber.\n" + "Take care.\n" * 9, owner_lines="free")
    moved = '<skill>\nSee references/a.md.\n</skill>\n<file path="references/a.md">\nKnow amber.\n'
    world = Says(*[moved + "Take care.\n" * 9 + "</file>"] * 3)
    assert not sspe.compact("run", model=world, agent=agent).committed
    assert "not shorter" in world.asked("shorten")[1]


def test_a_placeholder_that_the_writer_added_can_go_again():
    first, second = "Be good.\nKnow amber. Say {word}.", "Be good.\nKnow amber.\nKnow birch."
    world = Says(skill_reply(first), skill_reply(second))
    assert evolve(world, make_tasks(TOPICS[:2]), skill="Be good.\n").skill == f"{second}\n"


@pytest.mark.parametrize("rule", [None, "needed", "locked"])
def test_a_fix_is_committed_and_a_dropped_section_is_kept(rule):
    world = Says(skill_reply("Be very brief.\n\nSign off politely.\nKnow amber."))
    assert evolve(world, AMBER, skill=OWN, owner_lines=rule).skill == f"{OWN}Know amber.\n"
    assert "Never repeat a card number." in entries()[1].admitted.restored
    assert "change anything" not in world.asked("propose")[0]


@pytest.mark.parametrize("router", [PRIVACY, "Be brief.\nKnow amber.\n"])
def test_a_line_in_another_part_stands_neither_for_the_owners_nor_for_the_fix(router):
    world = Says('<skill part="desk">\nBe brief.\nKnow amber.\n</skill>')
    own = {"router": router, "desk": f"Be brief.\n{PRIVACY}"}
    result = evolve(world, AMBER, skill=own, agent=lambda skill, t: solve(skill["desk"], t.input))
    assert result.parts == own | {"desk": f"{own['desk']}Know amber.\n"}


@pytest.mark.parametrize("options", [{"owner_lines": "free"}, {"gate": "paper"}])
def test_free_lines_may_go_and_the_step_says_so(options):
    events, world = [], Says(skill_reply("Know amber."))
    result = evolve(
        world, AMBER, skill="Never promise a refund.\n", on_event=events.append, **options
    )
    assert result.skill == "Know amber.\n"
    [step] = [event for event in events if isinstance(event, sspe.StepFinished)]
    assert "Never promise a refund." in step.text


@pytest.mark.parametrize("rule", ["needed", "locked"])
def test_only_the_line_that_stops_the_gain_may_go(rule):
    own = OWN.replace("Sign off", "Forget amber.\nSign off")
    result = evolve(Says(skill_reply("Know amber.")), AMBER, skill=own, owner_lines=rule)
    assert result.skill == (f"{OWN}Know amber.\n" if rule == "needed" else own)
    assert entries()[1].findings.attempts[0].removed == ("Forget amber.",) * (rule == "needed")


def test_a_rewording_that_the_tasks_support_replaces_the_owners_line_and_the_step_names_it():
    events, world = [], Says(skill_reply("Know amber."))
    result = evolve(world, AMBER, skill="Know ember.\n", on_event=events.append)
    assert result.skill == "Know amber.\n"
    [step] = [event for event in events if isinstance(event, sspe.StepFinished)]
    assert "Know ember." in step.text


def test_compaction_keeps_the_owners_lines():
    evolve(Says(edit("", "Know amber.\nAnd take your time.")), AMBER, skill=OWN)
    assert sspe.compact("run", model=World(), agent=agent).skill == f"{OWN}Know amber.\n"
    assert not sspe.compact("run", model=World(), agent=agent).committed


@pytest.mark.parametrize(
    "limit", [{"max_task_tokens": "1.5x"}, {"max_task_tokens": 150}, {"max_task_cost": "2x"}]
)
def test_a_breach_of_a_tasks_limit_goes_to_the_writer(limit):
    async def metered(skill, task):
        tokens = 4000 if "Ponder" in skill else 100
        return {"output": solve(skill, task.input), "usage": tokens, "cost": tokens / 1e6}

    world = Says(edit("", "Know amber.\nPonder."), edit("Ponder.", ""))
    result = evolve(world, AMBER, skill="Be good.\n", agent=metered, **limit)
    assert result.skill == "Be good.\nKnow amber.\n"
    dear, mended = entries()[1].findings.attempts
    assert (dear.verdict.cause, dear.cost.doubled) == (Cause.OVER_LIMIT, ["tokens", "cost"])
    assert (mended.cost.before.tokens, mended.cost.after.tokens) == (100, 100)
    assert "--max-task-" in world.asked("project")[0]


def test_the_papers_operators_get_what_the_paper_gives_them():
    world = World(harms=oldest)
    tasks = make_tasks([f"topic{n}" for n in range(27)], stream=1, bank=1, held_out=0)
    evolve(world, tasks, gate="paper")
    assert [risk.level for risk in entries()[-1].findings.risks] == ["low"] * 26
    assert "Know topic1.\n" in between("revised_skill", world.asked("review")[-1])
    last = world.asked("project")[-1]
    repaired = [entry for entry in entries() if entry.projections][-1]
    assert last.count("Predicted risk") == len(repaired.findings.risks) > 2
    assert last.count("<capsule ") == min(24, repaired.number)
    assert "Passed 1 before and 0 after" in last


def test_the_papers_gate_pools_a_mixed_batch():
    tasks = [t for t in make_tasks(TOPICS[:2], stream=4) if t["id"] not in ("id0x4", "id0x5")]
    world = Says(skill_reply("Know birch."))
    result = evolve(world, tasks, skill="Know amber.\n", gate="paper", order="interleaved")
    assert result.skill == "Know birch.\n"


def test_an_owners_line_never_stands_beside_what_an_edit_gave_for_it():
    old, new = "Send whatever is yellow to the front desk.", "Know amber."
    result = evolve(Says(edit(old, new)), AMBER, skill=f"Be kind.\n{old}\nBe brief.\n")
    assert result.skill == f"Be kind.\n{new}\nBe brief.\n"
