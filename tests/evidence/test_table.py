"""Every scored execution lands in the one table."""

import asyncio
from pathlib import Path

from rig import ONE, PARTS, Rig, reads_its_part, tasks_of
from world import World, make_tasks

import sspe
from sspe.core.data import Execution, Recorded, Score, Task
from sspe.core.entries import Entry, Findings, Snapshot
from sspe.evidence.table import Results
from sspe.runtime.rollouts import Job
from sspe.store.folder import Run


def seal(journal, number):
    entry = Entry(number=number, kind="step", parent="", skill=ONE.digest, findings=Findings())
    journal.seal(entry, Snapshot(entry=number, kind="step", skill=ONE.digest))


def test_a_shared_result_stands_under_each_skill_that_asked_for_it():
    rig, tasks = Rig(reads_its_part), tasks_of("a", "b")
    rollouts, other = rig.rollouts(), PARTS.with_parts({"b": "yes"})
    asyncio.run(rollouts.run([Job(skill, task) for skill in (PARTS, other) for task in tasks]))
    assert len(rig.ran) == 3
    assert Results(rollouts).history(tasks) == {
        tasks[0].identity: {PARTS.digest: {0: 0}, other.digest: {0: 0}},
        tasks[1].identity: {PARTS.digest: {0: 0}, other.digest: {0: 1}},
    }


def test_another_agent_or_answer_has_no_results():
    rig, (task,) = Rig(lambda *_: "yes"), tasks_of("a")
    asyncio.run(rig.rollouts().run([Job(ONE, task), Job(ONE, task, 3)]))
    assert Results(rig.rollouts()).history([task]) == {task.identity: {ONE.digest: {0: 1, 3: 1}}}
    assert not Results(rig.rollouts()).history([Task(input="a", expected="corrected")])
    rig.fingerprint = "another"
    assert not Results(rig.rollouts()).history([task])


def test_a_step_that_starts_again_sees_the_table_that_it_saw():
    rig, tasks = Rig(lambda *_: "yes"), tasks_of("a", "b")
    seal(rig.journal, 0)
    asyncio.run(rig.rollouts().evaluate(ONE, tasks[:1]))
    seal(rig.journal, 1)
    sealed = Results(rig.rollouts(), sealed=True)
    for _ in ("killed", "repeated"):
        asyncio.run(rig.rollouts().evaluate(ONE, tasks))
        assert list(sealed.history(tasks)) == [tasks[0].identity]
    seal(rig.journal, 2)
    assert sealed.history(tasks) == {task.identity: {ONE.digest: {0: 1}} for task in tasks}


def test_a_recorded_run_lands_but_is_no_result_of_the_present_agent():
    rig = Rig(lambda *_: "yes")
    run = Recorded(execution=Execution(output="no"), score=Score(hard=False), skill=ONE.digest)
    task = Task(input="a", recorded=run)
    asyncio.run(rig.rollouts().episodes(ONE, [task]))
    assert rig.journal.database.query("SELECT skill, value FROM results") == [(ONE.digest, 0)]
    assert not Results(rig.rollouts()).history([task])
    rig.journal.results.forget([task.identity])
    assert not rig.journal.database.query("SELECT * FROM results")


def test_a_reader_knows_the_runs_own_agent_from_a_visitor():
    def held_out():
        with Run(Path("run"), reader=True) as run:
            found = Results(run.journal).history(run.catalog.with_role("held_out"))
            return [runs[run.skill.digest][0] for runs in found.values()]

    sspe.evolve(make_tasks(["amber"]), run="run", model=World())
    assert held_out() == [1] * 4
    sspe.evaluate(run="run", agent=lambda skill, task: "wrong", model=World())
    assert held_out() == [1] * 4
    sspe.evolve(run="run", agent=lambda skill, task: "wrong", model=World())
    assert held_out() == [0] * 4
