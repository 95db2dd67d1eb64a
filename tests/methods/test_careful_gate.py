"""The default gate's verdicts, with agents that repeat themselves and agents that do not."""

import re
from pathlib import Path

import pytest
from noise import Flipping, is_admitted, rare_faults, small_model
from runs import entries
from world import TOPICS, World, agent, answer_to, between, make_tasks, oldest, skill_reply, solve

import sspe
from sspe.core.data import seeded
from sspe.core.entries import Cause


@pytest.mark.parametrize(
    ("gain", "harm", "low", "high"),
    [(0, 0, 0, 4), (2, 0, 6, 8), (2, -4, 0, 1)],
    ids=["useless", "good", "harmful"],
)
def test_it_tells_candidates_apart_where_results_vary(gain, harm, low, high):
    trials = enumerate(["noisy", "chaotic"] * 4)
    options = {"gate": "careful", "gain": gain, "harm": harm}
    assert low <= sum(is_admitted(str(n), n, kind=kind, **options) for n, kind in trials) <= high


def test_it_mends_rare_faults_among_slips_and_one_that_is_reported_later():
    runs = [rare_faults(Path(str(seed)), seed) for seed in range(5)]
    assert all(mended >= 4 for mended, _ in runs)
    assert sum(sixth for _, sixth in runs) >= 4


def test_reruns_stop_for_a_repeatable_agent_and_return_when_it_wavers():
    flipping = Flipping(lambda skill, text: solve(skill, text) != "no idea", seed=0, noise=0)
    tasks = make_tasks(TOPICS[:6], bank=8, held_out=0)

    def reruns(groups):
        flipping.runs.clear()
        sspe.evolve(tasks[: 16 * groups], run="run", model=World(), agent=flipping)
        return sum(runs - 1 for runs in flipping.runs.values())

    reruns(2)
    assert reruns(3) <= 4
    flipping.noise = 0.3
    assert reruns(6) > 20


def test_a_chaotic_agent_learns_though_every_rewording_breaks_some_tasks():
    async def chaotic(skill, task):
        knows = solve(skill, task.input) != "no idea"
        return (
            answer_to(task.input) if seeded(skill, task.input).random() < 0.3 + 0.5 * knows else ""
        )

    tasks = make_tasks(stream=24, bank=16, held_out=0)
    result = sspe.evolve(tasks, run="run", model=World(), agent=chaotic, skill="Be good.\n")
    assert all(f"Know {topic}." in result.skill for topic in TOPICS[:3])
    audits = [a for e in entries() if e.admitted for a in e.admitted.audits]
    assert any(audit.broke for audit in audits)


def test_a_small_model_learns_most_groups_though_each_rule_flips_other_tasks():
    sizes = {101: (12, 5), 103: (12, 5), 100: (30, 12)}
    assert sum(small_model(Path(str(seed)), seed, *sizes[seed])[0] for seed in sizes) >= 8
    admitted = [e.admitted for seed in sizes for e in entries(str(seed)) if e.admitted]
    assert any(a.broke for attempt in admitted for a in attempt.audits if a.role == "historical")


@pytest.mark.parametrize("careful_repair", [True, False])
def test_a_repair_is_judged_on_broken_tasks_that_it_was_not_shown(careful_repair):
    class Patcher(World):
        def project(self, prompt):
            shown = re.findall(r'result="broke">\n<input>.* (\w+)</input>', prompt)
            patched = between("revised_skill", prompt) + "".join(f"\nSpare {s}." for s in shown)
            return super().project(prompt) if careful_repair else skill_reply(patched)

    async def sparing(skill, task):
        spared = f"Spare {task.input.split()[-1]}." in skill
        return solve(skill.replace("Forget", "") if spared else skill, task.input)

    result = sspe.evolve(make_tasks(TOPICS[:2]), run="run", model=Patcher(oldest), agent=sparing)
    assert result.held_out.groups["team0"].after == 1
    assert result.held_out.groups["team1"].after == careful_repair


@pytest.mark.parametrize("size", [1, 2, 3])
def test_an_old_capability_is_guarded_however_few_its_tasks(size):
    tasks = make_tasks(["amber"], size, 0, 0)
    tasks += [task | {"group": "new"} for task in make_tasks(["birch"], 12, 0, 0)]
    options = {"skill": "Know amber.\n", "no_split": True, "projections": 0}
    assert not sspe.evolve(tasks, run="run", model=World(oldest), agent=agent, **options).commits


def graded(task, output):
    return 0.9 if output == task.expected else 0.1


def test_scores_that_are_never_passes_are_learnt_and_protected():
    options = {"agent": agent, "scorer": graded}
    result = sspe.evolve(make_tasks(), run="run", model=World(oldest), **options)
    assert result.skill.count("Know") == 3
    assert "Forget" not in result.skill

    class Slasher(World):
        def shorten(self, prompt):
            return skill_reply("Be good.")

    for gate in ("careful", "paper"):
        assert not sspe.compact(
            "run", model=Slasher(), projections=0, gate=gate, **options
        ).committed


def test_a_capability_that_has_slipped_from_its_best_is_repaired():
    tasks, options = make_tasks(TOPICS[:2]), {"model": World(), "agent": agent}
    sspe.evolve(tasks, run="run", **options)
    with Path("run/SKILL.md").open("a", encoding="utf-8") as skill:
        skill.write("Forget amber.\n")
    result = sspe.evolve(tasks, run="run", **options)
    assert result.held_out.after == 1
    assert "Forget amber." not in result.skill


class Useless(World):
    def propose(self, prompt):
        return skill_reply(f"{between('current_skill', prompt)}\nTry harder ({len(self.prompts)}).")


def test_a_capability_rests_after_misses_and_the_same_command_then_spends_nothing():
    tasks, world = make_tasks(TOPICS[:1], stream=120), Useless()
    first = sspe.evolve(tasks, run="run", model=world, agent=agent, batch_size=4)
    assert len(world.asked("propose")) <= 10
    assert not world.asked("project")
    assert sum(entry.findings.cause == Cause.RESTING for entry in entries()) >= 20
    assert re.search(r"\+Try harder.*\nTurned down, as it gains nothing", world.asked("propose")[1])
    again = sspe.evolve(tasks, run="run", model=world, agent=agent)
    assert (again.rollouts, again.model_calls) == (first.rollouts, first.model_calls)


def test_open_failures_get_steps_of_their_own_when_the_stream_has_ended():
    class Slow(Useless):
        def propose(self, prompt):
            return (World if len(self.asked("propose")) > 2 else Useless).propose(self, prompt)

    result = sspe.evolve(make_tasks(TOPICS[:1]), run="run", model=Slow(), agent=agent)
    assert [entry.kind for entry in entries()[1:]] == ["step", "revisit", "revisit"]
    assert (result.steps, result.commits, result.held_out.after) == (1, 1, 1)


def rare_tasks(*batches):
    """A bank that is already solved, and a stream with these topics."""
    stream = [
        f"Handle {topic} item n{b}x{n}"
        for b, batch in enumerate(batches)
        for n, topic in enumerate(batch)
    ]
    bank = [f"Handle plain item b{n}" for n in range(8)]
    return [
        {
            "input": text,
            "expected": answer_to(text),
            "group": "all",
            "split": "stream" if text in stream else "bank",
        }
        for text in stream + bank
    ]


def evolve_rare(tasks, world, solver=agent, **options):
    options = {"skill": "Know plain.\n", "batch_size": 2, "projections": 0} | options
    return sspe.evolve(tasks, run="run", model=world, agent=solver, **options)


def test_a_fix_that_no_bank_can_see_rests_on_failures_and_is_then_guarded():
    tasks = rare_tasks(["amber", "amber"], ["birch", "birch"], *[["plain", "plain"]] * 2)
    result = evolve_rare(
        tasks, World(harms=lambda known: known[-1] if len(known) > 1 else "nothing")
    )
    first, second = (entry.findings.attempts[0] for entry in entries()[1:3])
    assert (first.verdict.admitted, first.verdict.basis) == (True, "seen")
    assert second.verdict.cause == Cause.HARM
    assert result.commits == 1


def test_one_task_that_is_fixed_run_after_run_carries_a_commit():
    result = evolve_rare(rare_tasks(["amber", "plain"], ["plain", "plain"]), World())
    assert result.skill == "Know plain.\nKnow amber.\n"


def test_the_papers_gate_cannot_admit_such_a_fix():
    result = evolve_rare(rare_tasks(*[["amber", "plain"]] * 2), World(), gate="paper")
    assert result.commits == 0
    assert "no change fixed a task" in result.advice


def test_failures_that_the_writer_was_not_shown_are_preferred():
    evolve_rare(rare_tasks(*[["amber", "plain"]] * 2), World())
    assert entries()[1].admitted.verdict.basis == "unseen"


def test_a_task_copied_into_the_skill_is_no_evidence():
    class Copier(World):
        def propose(self, prompt):
            return skill_reply("Know plain.\nHandle amber item n0x0 has a code.")

    async def remembers(skill, task):
        return answer_to(task.input) if task.input in skill else solve(skill, task.input)

    assert (
        evolve_rare(rare_tasks(["amber", "plain"], ["amber", "plain"]), Copier(), remembers).commits
        == 0
    )


def test_a_step_that_cannot_win_is_skipped_and_explained():
    world = World()
    evolve_rare(rare_tasks(*[["plain", "plain"]] * 2), world)
    assert not world.asked("propose")
    assert "every task passed" in entries()[1].findings.reason


@pytest.mark.parametrize(("gate", "commits"), [("careful", 0), ("paper", 1)])
def test_a_users_skill_is_audited_on_groups_that_the_stream_has_not_reached(gate, commits):
    tasks = [t for t in make_tasks(TOPICS[:2]) if t["group"] == "team0" or t["split"] == "bank"]
    options = {"skill": "Know birch.\n", "projections": 0, "gate": gate}
    assert (
        sspe.evolve(tasks, run="run", model=World(oldest), agent=agent, **options).commits
        == commits
    )


def test_a_commit_costs_no_more_among_many_capabilities_and_each_gets_its_turn():
    tasks = make_tasks([f"topic{n}" for n in range(40)], stream=1, bank=1, held_out=0)
    sspe.evolve(tasks, run="run", model=World(), agent=agent)
    audited = [
        {audit.bank for audit in entry.admitted.audits if audit.role == "historical"}
        for entry in entries()[1:]
    ]
    assert len(audited[-1]) == len(audited[-4]) < 36
    assert len(audited[-1] | audited[-2]) == 38  # all but the last two


@pytest.mark.parametrize(("lift", "low", "high"), [(0, 0, 2), (0.5, 5, 6)])
def test_a_gain_in_the_secondary_score_must_repeat(lift, low, high):
    def commits(seed):
        rng = seeded(seed)

        async def scorer(task, output):
            return rng.random() * 0.4 + lift * (output == task.expected)

        tasks = make_tasks(TOPICS[:1], stream=8, bank=8, held_out=0)
        options = {"scorer": scorer, "projections": 0, "concurrency": 1}
        return sspe.evolve(tasks, run=str(seed), model=World(), agent=agent, **options).commits > 0

    assert low <= sum(map(commits, range(6))) <= high
