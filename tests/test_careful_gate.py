from pathlib import Path
from statistics import mean

import pytest
from noise import Flipping, gate_trial, rare_faults
from test_algorithm import entries, oldest
from world import TOPICS, World, agent, answer_to, between, make_tasks, skill_reply, solve

import sspe
from sspe.core.data import seeded


@pytest.mark.parametrize(
    ("gains", "losses", "low", "high"), [(0, 0, 0, 0.05), (3, 0, 0.75, 1), (3, 3, 0, 0.025)]
)
def test_noise_does_not_fool_it(gains, losses, low, high):
    admitted, executions = zip(
        *(gate_trial("careful", gains, losses, seed) for seed in range(40)), strict=True
    )
    assert low <= mean(admitted) <= high
    assert mean(executions) <= 140


def test_it_mends_rare_faults_and_one_reported_later():
    mended, sixth = rare_faults(Path("run"), seed=1)
    assert mended >= 3
    assert sixth


@pytest.mark.parametrize("harms", [None, oldest])
def test_a_repeatable_agent_costs_little_more_than_under_the_papers_gate(harms):
    def executions(gate):
        tasks = make_tasks(stream=16, bank=8, held_out=0)
        return sspe.evolve(tasks, run=gate, model=World(harms), agent=agent, gate=gate).rollouts

    assert executions("careful") <= 1.5 * executions("paper")


def test_reruns_stop_for_a_repeatable_agent_and_return_when_it_wavers():
    flipping = Flipping(lambda skill, text: solve(skill, text) != "no idea", seed=0, noise=0)
    sspe.evolve(make_tasks(TOPICS[:2], bank=8), run="run", model=World(), agent=flipping)
    flipping.noise = 0.3
    sspe.evolve(make_tasks(TOPICS[:6], bank=8), run="run", model=World(), agent=flipping)
    runs = [
        sorted(p.runs for a in e.findings.attempts[0].audits for p in a.pairs)
        for e in entries()[1:]
    ]
    assert runs[0][0] > 2
    assert runs[1][-2:] == [2, 4]  # one spot check
    assert max(runs[-1]) > 6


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
    tasks = rare_tasks(["amber", "plain"], ["birch", "plain"], *[["plain", "plain"]] * 2)
    result = evolve_rare(
        tasks, World(harms=lambda known: known[-1] if len(known) > 1 else "nothing")
    )
    first, second = (entry.findings.attempts[0] for entry in entries()[1:3])
    assert (first.verdict.admitted, first.verdict.basis) == (True, "seen")
    assert [audit.role for audit in second.audits if audit.broke] == ["guard"]
    assert result.commits == 1


def test_the_papers_gate_cannot_admit_such_a_fix():
    result = evolve_rare(rare_tasks(*[["amber", "plain"]] * 2), World(), gate="paper")
    assert result.commits == 0
    assert "no candidate fixed a task" in result.advice


def test_failures_that_the_writer_was_not_shown_are_preferred():
    class Slow(World):
        def propose(self, prompt):
            return super().propose(prompt) if len(self.asked("propose")) > 1 else "<no-update>"

    evolve_rare(rare_tasks(*[["amber", "plain"]] * 2), Slow())
    assert entries()[2].admitted.verdict.basis == "unseen"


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
    assert "full marks" in entries()[1].findings.reason


@pytest.mark.parametrize(("gate", "commits"), [("careful", 0), ("paper", 1)])
def test_a_users_skill_is_audited_on_groups_that_the_stream_has_not_reached(gate, commits):
    tasks = [t for t in make_tasks(TOPICS[:2]) if t["group"] == "team0" or t["split"] == "bank"]
    options = {"skill": "Know birch.\n", "projections": 0, "gate": gate}
    assert (
        sspe.evolve(tasks, run="run", model=World(oldest), agent=agent, **options).commits
        == commits
    )


def test_the_users_lines_are_asked_for_and_their_removal_is_listed():
    class Careless(World):
        def propose(self, prompt):
            return skill_reply("Know amber.")

    world, events = Careless(), []
    options = {"skill": "Never promise a refund.\n", "on_event": events.append}
    sspe.evolve(make_tasks(TOPICS[:1]), run="run", model=world, agent=agent, **options)
    assert between("owner_skill", world.asked("propose")[0]) == "Never promise a refund."
    [step] = [event for event in events if isinstance(event, sspe.StepFinished)]
    assert 'removed your line "Never promise a refund."' in step.text


def test_past_sixteen_banks_the_rest_are_named_and_take_turns():
    tasks = make_tasks([f"topic{n}" for n in range(20)], stream=1, bank=1, held_out=0)
    sspe.evolve(tasks, run="run", model=World(), agent=agent)
    *_, before, last = (entry.findings for entry in entries())
    assert sum(audit.role == "historical" for audit in last.attempts[0].audits) == 16
    assert len(last.left_out) == 3
    assert not set(before.left_out) & set(last.left_out)


@pytest.mark.parametrize(("lift", "low", "high"), [(0, 0, 2), (0.5, 10, 12)])
def test_a_gain_in_the_secondary_score_must_repeat(lift, low, high):
    def commits(seed):
        rng = seeded(seed)

        async def scorer(task, output):
            return rng.random() * 0.4 + lift * (output == task.expected)

        tasks = make_tasks(TOPICS[:1], stream=8, bank=4, held_out=0)
        options = {"scorer": scorer, "projections": 0, "concurrency": 1}
        return sspe.evolve(tasks, run=str(seed), model=World(), agent=agent, **options).commits

    assert low <= sum(map(commits, range(12))) <= high
