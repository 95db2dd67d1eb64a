"""What `sspe report` says. tests/front/test_report_browser.py has what needs a browser."""

import re
import shutil
import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest
from places import TESTS
from report_runs import (
    Refusing,
    data,
    evolve,
    kept_though_it_broke,
    obedient,
    page_of,
    refunds,
    words,
)
from world import World, agent, make_tasks, skill_reply, solve

import sspe
from sspe.core.entries import Attempt, Audit, Cause, Findings, Pair, Verdict
from sspe.core.skill import Skill
from sspe.extend import Update
from sspe.front.report.details import Limits
from sspe.front.report.reading import Reading
from sspe.front.report.timeline import Timeline, is_a_fall, moved
from sspe.session.approvals import Approvals
from sspe.store.folder import Run

FIXTURES = TESTS / "fixtures"


def history(name):
    with Run(Path("run")) as run:
        return {point.entry: point.score for point in Timeline(Reading(run)).points[name]}


def tagged(tag):
    found = data()
    return {found["texts"][task["id"]] for task in found["tasks"] if tag in task["tags"]}


def test_it_opens_with_the_answer_and_tells_each_repair():
    result, text = evolve(), words()
    assert re.search(r"worse\? No loss was found .* better overall\? 0% → 100% of 12", text)
    assert text.index("Did anything get worse?") < 250
    assert "2 revisions broke tasks in testing, and were blocked. In 2 steps, a repair" in text
    assert re.search(
        r"Revision fixed \d+ and broke 12 of \d+ tested: blocked. Repair 1 .* broke 0 of \d+", text
    )
    assert "The skill is better Accuracy went from 0% to 100% on 12 held-out tasks" in text
    assert f" {result.rollouts} runs of a task" in words("answer")
    assert re.search(r"team0: broke \d+ of \d+", text)
    assert "fails none" in text


@pytest.mark.parametrize("options", [{}, {"gate": "paper"}, {"discover": True}])
def test_a_capability_has_a_history_and_its_best(options):
    evolve(**options)
    if "discover" in options:  # one batch holds all three
        assert history("group 2") == {0: 0, 1: 1}
    else:
        assert history("team1") == {1: 0, 2: 1, 3: 1}
    text = words("capabilities")
    assert "gate" not in options or "Items to handle." in text
    assert re.search(r"100% now \(\d\d%.100%\) best 100%, after step", text)
    assert re.search(r"on \d+ of 12 tasks", text)
    assert "rough 95% range" in text


def test_an_audits_pass_rate_is_not_taken_for_the_score():
    scores = {f"fails{n}": 0.0 for n in range(20)} | {f"passes{n}": 1.0 for n in range(80)}
    tested = {f"fails{n}": float(n < 2) for n in range(8)} | {"passes0": 1.0, "passes1": 1.0}
    assert sum(moved(scores, tested).values()) == pytest.approx(85)


def test_the_line_does_not_move_with_the_choice_of_tasks():
    """The gate first meets birch where it looks for harm, in the few tasks that pass."""

    async def patchy(skill, task):
        knows = task.input.endswith(("birch0001", "birch0008", "birch0009"))
        return solve("Know birch." if knows else skill.replace("birch", ""), task.input)

    evolve(2, harms=None, agent=patchy, skill="Be brief.\n")
    assert history("team1") == {0: 0.25, 1: 0.25}


def test_without_audits_the_batches_give_the_history():
    class Learner:
        needs_model = False

        async def step(self, step):
            return Update(Skill.of("Know amber.\n"), step.state)

    sspe.evolve(make_tasks(["amber"], stream=16), run="run", method=Learner(), agent=agent)
    assert history("team0") == {0: 0, 1: 1}


def test_forgetting_is_the_first_thing_said():
    tasks = make_tasks(["amber", "birch"], stream=16)
    options = {"model": World(harms=min), "agent": agent, "gate": "paper", "order": "recurrent"}
    sspe.evolve(tasks, run="run", method="sspe-nohistory", **options)
    text = words("answer")
    assert "Did anything get worse? Yes, 4 tasks did, in team0" in text
    assert "team0 is below its best: 0% now, against 100% after step 1" in text
    assert "4 tasks passed with an earlier skill, and failed when last run. See step 2." in text
    assert tagged("worse") == {"id0x16", "id0x17", "id0x18", "id0x19"}
    assert "With this skill, team0 fails 4 tasks that it had passed" in words("steps")
    assert len(data()["cases"]["2-fell-0"]) == 4
    assert 'class="spot fell" href="#entry-2"' in page_of()
    scores = list(history("team0").values())
    assert (scores[0], max(scores), scores[-1]) == (0, 1, 0)


def test_a_capability_that_was_never_tested_again_is_not_called_safe():
    evolve(2, method="sspe-nohistory", gate="paper")
    text = words("answer")
    assert "worse? No loss was found in what was tested" in text
    assert "The current skill is not measured on team0" in text


def test_a_loss_on_held_out_tasks_is_named():
    class Careless(World):
        def propose(self, prompt):
            return skill_reply("Know birch.")

    tasks = make_tasks(["amber"], 0, 0, 12) + make_tasks(["amber", "birch"], held_out=20)[32:]
    sspe.evolve(
        tasks, run="run", skill="Know amber.\n", model=Careless(), agent=agent, gate="paper"
    )
    text = words("answer")
    assert "Did anything get worse? Yes: team0 did" in text
    assert "team0 fell from 100% to 0% on 12 held-out tasks." in text
    assert "Your line was removed: Know amber. See step 1." in text
    assert re.search("Removed your lines .* removes what you wrote: Know amber.", words("steps"))
    assert len(tagged("lost")) == len(tagged("worse")) == 12


def test_a_step_that_was_kept_though_it_broke_tasks_is_flagged():
    kept_though_it_broke()
    said = "Yes, 1 task did, in team0 .* 1 kept change broke 1 task, and fixed 5. 1 task was still"
    assert re.search(said, words("answer"))
    assert "Broke 1 task Kept" in words("steps")
    assert "Kept, though it broke 1 task: id0x8." in words("steps")
    assert tagged("worse") == {"id0x8"}


def test_a_group_that_fell_on_held_out_tasks_leads_the_charts_and_is_not_called_at_its_best():
    async def narrow(skill, task):
        if "birch heldout" in task.input:
            return "no idea" if "Know" in skill else solve("Know birch.", task.input)
        return solve(skill, task.input)

    tasks = make_tasks(["amber", "birch"], held_out=8)
    sspe.evolve(tasks, run="run", model=World(), agent=narrow)
    assert re.search(
        "Yes: team1 did .* sspe rollback .* team1 fell from 100% to 0%", words("answer")
    )
    assert re.search("team1 Fell in the final score .* team0 At its best", words("capabilities"))


def test_a_change_that_fixed_more_than_it_broke_is_flagged_but_not_drawn_as_a_loss():
    async def brittle(skill, task):
        if task.input.endswith("amber0008"):
            return "muddled" if "Know" in skill else solve("Know amber.", task.input)
        return solve(skill, task.input)

    evolve(1, agent=brittle, gate="paper")
    assert "fixed 3 Broke 1 task Kept" in words("steps")
    assert re.findall(r'<a class="spot (\w+)', page_of()) == ["mixed"]


@pytest.mark.parametrize(
    ("lost", "gained", "falls"), [(1, 0, False), (2, 0, True), (7, 4, False), (12, 2, True)]
)
def test_tasks_that_flip_both_ways_are_no_fall(lost, gained, falls):
    assert is_a_fall(lost, gained) == falls


def test_a_second_try_after_no_gain_is_not_called_a_repair():
    class Slow(World):
        def propose(self, prompt):
            return skill_reply("Try harder.")

        def project(self, prompt):
            return skill_reply("Know amber.")

    assert evolve(1, model=Slow(), gate="paper").projections == 1
    assert "Revision 2" in words("steps")
    assert not any("Repair" in version for version in data()["versions"])
    assert not re.search(r"Repair|Blocked|blocked\.", words("steps") + words("answer"))


def test_it_lists_what_still_fails():
    evolve(projections=0)
    assert "id1x12" in tagged("fails")
    assert not any(name.startswith("id0x") for name in tagged("fails"))


def test_a_run_in_progress_says_so_first_and_claims_no_result():
    with pytest.raises(sspe.BudgetReached):
        evolve(max_rollouts=20)
    assert re.match(r"This run is not finished: [01] of 3 steps", words("answer"))
    assert "The skill is better" not in words()


def test_a_measurement_of_an_older_skill_says_so_first(cli):
    evolve()
    cli("rollback", "--run", "run")
    assert words("answer").startswith("The held-out score is older than the current skill")
    assert "The skill is better" not in words()
    assert any("-Know cedar." in text for text in data()["texts"])
    assert history("team2")[4] == 0
    assert re.search("Rollback 4 .* Loss found later By hand", words("steps"))


def test_a_run_that_has_gone_on_without_changing_the_skill_keeps_its_score():
    evolve(1)
    with Run(Path("run")) as run, run.locked():
        run.seal("revisit", run.skill, Findings(cause=Cause.RESTING))
    assert "overall? 0% → 100%" in words("answer")
    assert "Revisit 2 paused" in words("steps")


def test_hand_edits_and_shortenings(cli):
    evolve(1)
    Path("run/SKILL.md").write_text("Know amber.\n" * 30, encoding="utf-8")
    with Run(Path("run")) as run, run.locked():
        pass
    assert "worse? Not known: changes went untested" in words("answer")
    assert re.search("Hand edit 2 .* By hand", words("steps"))
    sspe.compact(run="run", model=World(), agent=agent)
    assert re.search("Shortening 3 keep only the rules Kept ", words("steps"))
    assert "After shortening 3 (current)" in data()["versions"]


def test_small_and_in_sample_gains_are_not_called_sure():
    evolve(1)
    assert "could be chance" in words()
    shutil.rmtree("run")
    evolve(no_split=True)
    assert "better on the tasks that it learnt from" in words()


def test_a_gain_in_scores_alone_is_not_shown_as_no_gain():
    evolve(1, scorer=lambda task, output: 0.8 if output.startswith("code") else 0.1)
    assert "overall? 0.10 → 0.80 is the mean score on 4 held-out tasks" in words("answer")


def test_a_run_without_commits_says_why():
    class Useless(World):
        def propose(self, prompt):
            return skill_reply("Try harder.")

    evolve(model=Useless(), projections=0)
    assert "No: the skill is unchanged" in words()
    assert "no change fixed a task" in words()
    assert "It passes 0% of 12 held-out tasks: team0 0%, team1 0%, team2 0%." in words("score")


@pytest.mark.parametrize("method", ["static", "append-failures", "skillgrad", "skillopt"])
def test_baselines_have_reports_and_histories(cli, method):
    evolve(method=method)
    assert "Step 3 team2" in words()
    assert ("without a test" in words("answer")) == ("Kept untested" in words("steps"))
    assert method != "append-failures" or "3 changes went in without a test" in words("answer")
    assert [cli(word, "--run", "run").status for word in ("log", "diff", "blame")] == [0, 0, 0]
    assert sspe.check(0, 3, run="run", agent=agent, model=World()).tasks == 12


@pytest.mark.parametrize("name", ["1", "1-stopped", "1-live"])
def test_runs_of_format_1_are_told_and_left_as_they_are(cli, name):
    def files(folder):
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    stored = FIXTURES / f"run-format-{name}"
    shutil.copytree(stored, "run")
    assert cli("report", "--run", "run", "--out", "out.html").status == 0
    assert files(Path("run")) == files(stored)
    assert "Time taken Not recorded" in words()
    assert re.search(r"% now \S+ best \d+%", words("capabilities"))
    assert name != "1" or "In 2 steps, a repair was then kept" in words("answer")
    assert name != "1-stopped" or words("answer").startswith("This run is not finished")


def test_a_known_cost_is_given_with_the_date_and_the_time_taken(monkeypatch):
    began = datetime(2031, 3, 4, 12).timestamp()
    clock = [began]
    monkeypatch.setattr(time, "time", lambda: clock[0])

    async def priced(skill, task):
        clock[0] += 60
        usage = {"input_tokens": 100 * (1 + 2 * skill.count("Know")), "cost": 0.25}
        return {"output": solve(skill, task.input), "usage": usage}

    spent = evolve(1, agent=priced, skill="Be brief.\n").rollouts
    text = words("score")
    assert f"cost? ${spent / 4:.2f} or more" in words("answer")
    assert "had no price" in words("answer")
    assert f"Time taken {spent} min 0 s from 2031-03-04 12:00" in text
    assert "A task takes 300 tokens (was 100), $0.25 (was $0.25)" in text
    assert all("tokens more than doubled" in words(part) for part in ("steps", "score"))
    assert "twice what it did at the start: 300 tokens (was 100)." in words("answer")

    clock[0] += 86400
    evolve(2, agent=priced)
    hours, minutes = re.search(
        r"taken (\d+) h (\d+) min .* without pauses", words("score")
    ).groups()
    worked = (clock[0] - began - 86400) / 60
    assert spent < 60 * int(hours) + int(minutes) <= worked


@pytest.mark.parametrize("options", [{}, {"gate": "paper"}, {"gate": "paper", "discover": True}])
def test_it_has_no_word_from_the_paper(options):
    evolve(**options)
    terms = "bank|projection|capsule|audit|candidate|proposal|capabilit|momentum|rollout(?!-)"
    assert not re.findall(terms, words(), re.IGNORECASE)


def test_strength_and_the_owners_lines_that_were_put_back():
    class Terse(World):
        def propose(self, prompt):
            return skill_reply("Know amber.")

    evolve(1, model=Terse(), skill="Be kind.\n")
    with Run(Path("run")) as run:
        strength = run.entry(1).admitted.verdict.strength
    assert f"How sure {strength[0].upper()}{strength[1:]}." in words("steps")
    assert "Your lines, put back Be kind." in words("steps")


def test_parts_are_named_and_each_can_be_taken():
    class OnePart(World):
        def propose(self, prompt):
            return '<skill part="answer">\nKnow amber.\n</skill>'

    async def of_parts(skill, task):
        return solve(skill["answer"], task.input)

    evolve(1, model=OnePart(), agent=of_parts, skill={"router": "Route.\n", "answer": "Say.\n"})
    assert "Parts changed answer" in words("steps")
    files = dict(data()["files"])
    assert files["router.md"] == "Route.\n"
    assert "Know amber." in files["answer.md"]


def test_a_change_that_waits_and_what_became_of_it(cli):
    evolve(2, harms=None, approve=True)
    assert "2 changes wait for your approval" in words("answer").partition("Did anything")[0]
    assert "sspe approve 1 --run run" in words("steps")
    assert cli("reject", 2, "--run", "run", "--why", "too vague").status == 0
    assert cli("approve", 1, "--run", "run").status == 0
    text = words()
    assert all(said in text for said in ("Approved later", "Rejected", "too vague", "Approval 4"))
    assert "for your approval" not in text
    assert history("team0") == {0: 0, 4: 1}


def test_an_approved_change_that_failed_its_new_test_is_not_called_kept():
    evolve(1, approve=True)
    with Run(Path("run")) as run, run.locked():
        approvals = Approvals(run)
        change = approvals.find(1)
        approvals.commit(replace(change, skill=change.parent, findings=Findings(reason="it loses")))
    assert re.search("Step 1 .* Approved, not kept .* failed its new test", words("steps"))


def test_conflicts_and_suspects():
    options = {"model": Refusing(), "agent": obedient, "skill": "Help.\n"}
    sspe.evolve(refunds(0, 60, "yes"), run="run", **options)
    sspe.evolve(refunds(60, 40, "no"), run="run", **options)
    assert "New tasks contradict old ones in refunds" in words("answer")
    assert "Add tasks that it fails" not in words("answer")
    assert {int(name[1:]) < 60 for name in tagged("conflict")} == {True, False}
    assert {"conflict-0-new", "conflict-0-old"} <= data()["cases"].keys()
    shutil.rmtree("run")
    tasks = refunds(0, 40, "yes")
    tasks[20] |= {"expected": "no", "split": "stream"}
    sspe.evolve(tasks, run="run", **options)
    assert "looks wrong in 1 task" in words("answer")
    assert tagged("suspect") == {"r20"}


def test_a_slip_and_its_repair():
    evolve(1)
    with Run(Path("run")) as run, run.locked():
        good, won = run.skill, run.entry(1).admitted.audits[0]
        swapped = [Pair(task=p.task, parent=p.candidate, candidate=p.parent) for p in won.pairs]
        slip = Audit(bank=won.bank, version="", role="historical", pairs=swapped)
        verdict = Verdict(admitted=True, reason="it gains", cause=Cause.GAIN)
        run.seal("edit", Skill.of("Know less.\n"), Findings())
        repair = Attempt(skill=good.digest, audits=[won], verdict=verdict)
        run.seal("revisit", good, Findings(attempts=[repair], slipped=[slip]))
    assert re.search("Revisit 3 team0.* Fell from its best .*Restored", words("steps"))
    assert len(data()["cases"]["3-slipped"]) == len(swapped)
    assert 'class="spot slip" href="#entry-3"' in page_of()


def test_tasks_that_held_count_as_tested_and_the_losers_of_a_race_are_shown():
    evolve(2, harms=None)
    with Run(Path("run")) as run:
        findings = run.entry(2).findings
    held = sum(len(audit.held) for audit in findings.attempts[0].audits)
    assert held
    first, _, second = words("steps").partition("Step 2")
    assert f"No change in team0 ({held})" in second
    assert "Kind Rules" in first
    assert re.search(
        r"Also tried, and dropped .*examples alone fixed 0 and broke 0 of [1-9]", first
    )


def sealed(*verdicts, **findings):
    """A run whose second entry has attempts with these verdicts."""
    evolve(1)
    with Run(Path("run")) as run, run.locked():
        attempts, skill = [], run.skill
        for number, verdict in enumerate(verdicts):
            draft = Skill.of(f"Know amber.\nDraft {number}.\n")
            run.journal.append("skill", draft.digest, draft)
            attempts.append(Attempt(skill=draft.digest, verdict=verdict))
            skill = draft if verdict.admitted else skill
        run.seal("revisit", skill, Findings(attempts=attempts, **findings))
    return words("steps").partition("Revisit 2")[2]


def test_a_first_skill_is_not_warned_of_for_its_length():
    async def priced(skill, task):
        usage = {"input_tokens": 1000 * (1 + 2 * skill.count("Know"))}
        return {"output": solve(skill, task.input), "usage": usage}

    evolve(1, agent=priced)
    assert "3,000 tokens (was 1,000)" in words()
    assert not re.search("doubled|twice", words())


def test_an_unproven_change_is_called_that():
    text = sealed(Verdict(admitted=False, reason="", cause=Cause.UNPROVEN), cause=Cause.UNPROVEN)
    assert "May be right, but unproven" in text


def test_a_change_that_was_kept_need_not_be_the_last_try():
    worse = Verdict(admitted=False, reason="it is no better", cause=Cause.NO_GAIN)
    text = sealed(Verdict(admitted=True, reason="it gains", cause=Cause.GAIN), worse)
    assert "Revision : kept. Repair 1 : not kept." in text.replace(":", " :").replace("  ", " ")
    assert "Draft 1." not in words("skill")


def test_a_slip_that_the_run_gave_up_on_says_so(cli):
    class Helpless(World):
        propose = project = Refusing.project

    evolve(2, harms=None)
    Path("run/SKILL.md").write_text("Know birch.\n", encoding="utf-8")
    evolve(2, model=Helpless())
    assert "has given up" in words("capabilities")
    assert "given up on repairing team0" in words("answer")
    assert "sspe rollback 2 --run run" in cli("status", "--run", "run").out


def test_an_erased_task_is_counted_and_never_shown(cli):
    kept_though_it_broke()
    assert "amber0008" in page_of()
    assert cli("forget", "id0x8", "--run", "run").status == 0
    assert "has erased 1 task" in words("tasks")
    assert not re.search("amber0008|8000rebma|id0x8", page_of())


def test_past_its_size_it_says_what_it_left_out_and_how_to_get_it(cli, monkeypatch):
    async def wordy(skill, task):
        return solve(skill, task.input).replace("no idea", f"{'so ' * 400}{task.input}")

    evolve(agent=wordy, projections=0)
    assert "leaves some things out" not in words()
    whole, failing = data(), tagged("fails")
    monkeypatch.setattr("sspe.front.report.LIMITS", Limits(steps=2, tasks=44, characters=20_000))
    text, cut = words("answer"), data()
    assert re.search(r"first \d steps?.* lacks 4 tasks.* cuts \d+ long texts to \d+ char", text)
    assert (len(cut["tasks"]), tagged("fails")) == (44, failing)
    assert sum(map(len, cut["texts"])) < 22_000 < sum(map(len, whole["texts"]))
    assert 'href="#entry-1"' not in page_of()
    assert cli(*text.partition("For all of it: sspe ")[2].split()[:4]).status == 0
    full = Path("run/report.html").read_text(encoding="utf-8")
    assert full == page_of(full=True)
    assert data(full=True) == whole


def test_a_task_that_the_skill_quotes_is_no_failure_and_leads_its_line(cli):
    assert cli("demo", "--replay", "--run", "run").status == 0
    assert "shelves-01" in tagged("quoted") - tagged("failed")
    assert "The skill quotes 48 tasks" in words("tasks")
    found, line = data(), re.search(r"Orchard Street -&gt;.*?data-cases=\"(.*?)\"", page_of(), re.S)
    first = next(task for task in found["tasks"] if task["key"] == found["cases"][line[1]][0][0])
    assert found["texts"][first["input"]] == "Orchard Street"


def test_a_repair_that_mended_nothing_is_not_counted_as_one():
    evolve(1)
    with Run(Path("run")) as run, run.locked():
        won = run.entry(1).admitted.audits[0]
        swapped = [Pair(task=p.task, parent=p.candidate, candidate=p.parent) for p in won.pairs]
        audits, attempts = [won.model_copy(update={"pairs": (swapped[0],)})], []
        for cause in (Cause.HARM, Cause.GAIN):
            draft = Skill.of(f"Know amber.\n{cause}\n")
            run.journal.append("skill", draft.digest, draft)
            verdict = Verdict(admitted=cause == Cause.GAIN, reason="", cause=cause)
            attempts.append(Attempt(skill=draft.digest, audits=audits, verdict=verdict))
        run.seal("revisit", draft, Findings(attempts=attempts))
    assert "a repair was then kept" not in words("answer")
    assert "Broke 1 task Kept " in words("steps")
