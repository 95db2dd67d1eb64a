"""A run stored by any release opens, whole, in this one. fixtures/make_runs.py stored these."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from places import TESTS
from runs import roles
from world import TOPICS, World, make_tasks

import sspe
from sspe.core.observation import Observation
from sspe.evidence.table import Results
from sspe.runtime.rollouts import Rollouts
from sspe.store.folder import Run
from sspe.store.migrations import FORMAT_VERSION

FIXTURES = TESTS / "fixtures"
JOURNAL = Path("run/journal.sqlite")


def copy(name):
    return shutil.copytree(FIXTURES / f"run-format-{name}", Path("run"))


def harmful():
    return World(harms=lambda known: known[0])


def contents():
    return {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}


def query(sql):
    with closing(sqlite3.connect(JOURNAL)) as file:
        return file.execute(sql).fetchall()


def paid_for():
    """How many executions the journal has paid for."""
    return query("SELECT count FROM spend WHERE kind = 'execution'")[0][0]


@pytest.fixture(params=sorted(path.name[-1] for path in FIXTURES.glob("run-format-?")))
def stored(request):
    """Three steps of the scripted world, two of them projected, and one reported task."""
    return copy(request.param)


def test_every_record_reads(cli, stored):
    with Run(stored) as run:
        entries = list(run.journal.entries())
        pairs = [p for e in entries for t in e.findings.attempts for a in t.audits for p in a.pairs]
        outputs = {run.journal.outcome(pair.candidate.ref).execution.output for pair in pairs}
        assert [entry.projections for entry in entries] == [0, 0, 1, 1]
        assert len(outputs) >= 13
        assert run.skill.text == (stored / "SKILL.md").read_text(encoding="utf-8")
        (report,) = (report for _, report in run.journal.read("inbox", Observation))
        assert report.task.text.startswith("Handle ")
        assert report.task.recorded
    assert query("PRAGMA user_version") == [(FORMAT_VERSION,)]
    assert [cli(command, "--run", stored).status for command in ("log", "blame", "report")] == [
        0
    ] * 3


def test_its_paid_work_is_reused_and_it_goes_on(stored, monkeypatch):
    monkeypatch.setattr("sspe.evidence.drift.PAUSE_SECONDS", float("inf"))  # a fixture is old
    world = harmful()
    assert sspe.evaluate(make_tasks(), run=stored, split="held_out", model=world).accuracy == 1
    assert not world.asked("execute")
    # Format 1's report is a ninth new stream task, and so a batch more. Format 2's is not.
    steps = 5 if query("SELECT 1 FROM records WHERE body LIKE '%amber0099%'") else 4
    result = sspe.evolve(make_tasks(TOPICS[:4]), run=stored, model=world)
    assert (result.steps, result.commits, result.held_out.after) == (steps, 4, 1)


RENAMED = {"Kept:": "Committed:", "No change:": "No update:", "Not tested:": "Not audited:"}
RENAMED |= {"Shortening ": "Compaction "}


@pytest.mark.parametrize("name", ["1", "1-stopped", "1-live", "1-bench"])
def test_the_log_is_the_one_that_its_release_showed(cli, name):
    folder = copy(name) / "bench/runs/sspe" if "bench" in name else copy(name)
    then = json.loads((FIXTURES / f"run-format-{name}.json").read_bytes())["entries"]
    for _ in ("as stored", "migrated"):
        now = cli("log", "--run", folder, "--json").json["entries"]
        for entry in now:  # it did not yet say how many were tested
            entry["text"] = re.sub(r" of \d+ tested", "", entry["text"])
            entry["text"] = re.sub(r" and (\d+) more\)", r", +\1)", entry["text"])
            for word, earlier in RENAMED.items():
                entry["text"] = entry["text"].replace(word, earlier)
        assert [{key: entry[key] for key in then[0]} for entry in now] == then
        with Run(folder):
            pass


def as_a_kill_leaves_it():
    """With its last record still in SQLite's log."""
    script = (
        f"import os, sqlite3; file = sqlite3.connect({str(JOURNAL)!r}, isolation_level=None); "
        "file.execute(\"INSERT INTO records (kind, key, body) VALUES ('check', 'last', '{}')\"); "
        "os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("state", ["closed", "killed", "killed and copied", "read-only"])
def test_readers_change_no_byte_of_an_older_run(cli, state, monkeypatch):
    copy("1")
    if "killed" in state:
        as_a_kill_leaves_it()
    if "copied" in state:
        Path(f"{JOURNAL}-shm").unlink()
    if state == "read-only":
        for path in (*contents(), Path("run")):
            path.chmod(0o555)
    before = contents()
    commands = [["log"], ["blame"], ["diff"], ["report", "--out", "r.html"], ["export", "out"]]
    assert [cli(*words, "--run", "run").status for words in commands] == [0] * len(commands)
    assert sspe.estimate(make_tasks(TOPICS[:4]), run="run", model=World()).steps >= 1
    with Run(Path("run"), reader=True) as run:
        last = run.journal.database.query("SELECT 1 FROM records WHERE key = 'last'")
    assert bool(last) == ("killed" in state)
    assert contents() == before
    assert "Know cedar." in Path("out/SKILL.md").read_text(encoding="utf-8")
    Path("run").chmod(0o755)


def test_a_folder_that_may_not_be_written_is_read_in_any_format(stored, monkeypatch):
    before = contents()
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not bind root
    with Run(stored, reader=True) as run, run.locked():
        assert "Know cedar." in run.skill.text
        assert contents() == before


def executed(name):
    """What the stored run has paid for: each skill's text with each task's."""
    with Run(FIXTURES / f"run-format-{name}", reader=True) as run:
        audited = [
            (skill, pair.task)
            for entry in run.journal.entries()
            for attempt in entry.findings.attempts
            for audit in attempt.audits
            for pair in audit.pairs
            for skill in (entry.parent, attempt.skill)
        ]
        return {f"{run.journal.skill(s).body}\n{run.catalog.task(t).text}" for s, t in audited}


@pytest.fixture
def first_runs(monkeypatch):
    """Of a skill on a task. A gate may also run one a second time, to see if the agent is noisy."""
    found, attempt = [], Rollouts._attempt

    def noting(self, job):
        found.extend([f"{job.skill.body} {job.task.text}"] * (job.replicate == 0))
        return attempt(self, job)

    monkeypatch.setattr(Rollouts, "_attempt", noting)
    return found


@pytest.mark.parametrize("stopped_again", [False, True])
def test_a_stopped_step_keeps_its_replies_and_its_executions(stopped_again, first_runs):
    parent = (copy("1-stopped") / "SKILL.md").read_text(encoding="utf-8")
    before, world, tasks = paid_for(), World(), make_tasks(TOPICS[:2])
    if stopped_again:
        with pytest.raises(sspe.BudgetReached):
            sspe.evolve(tasks, run="run", model=world, max_rollouts=before)
    result = sspe.evolve(tasks, run="run", model=world, max_rollouts=999)
    assert (result.commits, result.projections, result.held_out.after) == (2, 1, 1)
    assert not any(map(world.asked, ("diagnose", "momentum", "propose", "project")))
    assert result.rollouts == before + len(world.asked("execute"))
    # Before the stop, the batch had run, and the first candidate on both banks.
    candidate = f"{parent}Know birch.\nForget amber.\n"
    paid = {f"{parent}\n{task['input']}" for task in tasks if "birch stream" in task["input"]}
    paid |= {f"{candidate}\n{task['input']}" for task in tasks if task["split"] == "bank"}
    assert not squeezed(paid | executed("1-stopped")) & squeezed(first_runs)
    with Run(Path("run")) as run:
        assert run.journal.skill(run.entry(2).findings.attempts[0].skill).body == candidate


def squeezed(texts):
    return {" ".join(text.split()) for text in texts}


def test_reports_that_waited_are_learnt():
    copy("1-live")
    world = World()
    with sspe.Live("run", model=world) as live:
        assert any(step.committed for step in live.step(flush=True))
        assert "Know amber.\nKnow birch." in live.skill
    assert not squeezed(executed("1-live")) & squeezed(world.asked("execute"))


def test_its_results_fill_the_table_and_cost_nothing_to_confirm(stored, monkeypatch):
    monkeypatch.setattr("sspe.evidence.drift.PAUSE_SECONDS", float("inf"))

    def table():
        with Run(stored, reader=True) as run:
            return Results(run.journal).history(run.catalog.tasks()), run.skill.digest

    migrated = query("PRAGMA user_version") != [(FORMAT_VERSION,)]
    before, skill = table()
    assert len(before) >= 40
    assert {v for runs in before.values() for v in runs.get(skill, {}).values()} == {1}
    world = harmful()
    sspe.evaluate(run=stored, split="held_out", model=world)
    assert not world.asked("execute")
    confirmed = [by_skill[skill] for by_skill in table()[0].values()]
    assert confirmed == [{0: 1}] * (12 if migrated else 48)


def test_a_bench_goes_on_with_no_execution_repeated(cli, monkeypatch):
    monkeypatch.chdir(copy("1-bench"))
    monkeypatch.setitem(sys.modules, "sspe.research.study.picture", None)
    words = ["--method", "static,sspe", "--model", "cmd:sh model.sh", "--json"]
    words += ["--max-rollouts", "99"]  # it remembers the cap that stopped it
    result = cli("bench", "tasks.jsonl", "--run", "bench", *words).json
    assert result["held_out"]["methods"]["sspe"]["average"] == 1
    executions = Path("executions").read_text(encoding="utf-8").splitlines()
    assert len(executions) == len(set(executions)) == result["rollouts"] == 16


def stored_roles():
    """By input, straight from the records and with no migration."""
    rows = query("SELECT body FROM records WHERE kind = 'task' ORDER BY seq")
    placements = [json.loads(body) for (body,) in rows]
    return {placement["task"]["input"]: placement["role"] for placement in placements}


@pytest.mark.parametrize("name", ["1", "1-stopped", "1-live", "2", "3"])
def test_it_resumes_with_the_same_tasks_in_the_same_roles(name):
    copy(name)
    before, world = stored_roles(), World()
    unmarked = [task | {"split": None} for task in make_tasks(TOPICS[:4], held_out=0)]
    result = sspe.evolve(unmarked, run="run", model=world, max_rollouts=9999)
    assert len(before) >= 12
    assert before.items() <= roles().items()
    with Run(Path("run")) as run:
        assert len(run.catalog.placements) == len(roles())  # no input is there twice
    assert all(f"Know {topic}." in result.skill for topic in TOPICS[:4])
    hidden = [text for text, role in before.items() if role != "stream"]
    assert not [text for text in hidden for prompt in world.asked("propose") if text in prompt]


def test_the_learner_guards_what_an_older_gate_had_learnt(stored):
    stored_skill = (stored / "SKILL.md").read_text(encoding="utf-8")
    (stored / "SKILL.md").write_text(f"{stored_skill}Forget birch.\n", encoding="utf-8")
    result = sspe.evolve(run=stored, model=World())
    assert ("Forget birch." in result.skill, result.held_out.after) == (False, 1)


@pytest.mark.parametrize(
    ("name", "inside"),
    [
        ("1-stopped", "format_2._stopped_step"),
        ("2", "format_3._last_change"),
        ("2", "format_3_learner._without_scores"),
    ],
)
def test_a_kill_during_the_migration_leaves_the_older_format_whole(name, inside):
    copy(name)
    tables = [f"SELECT * FROM {name}" for name in ("records", "sqlite_master", "snapshot")]
    before = list(map(query, [*tables, "PRAGMA user_version"]))
    script = (
        "import os, pathlib; from sspe.store import folder; "
        "from sspe.store.migrations import format_2, format_3, format_3_learner; "
        f"{inside} = lambda *_: os._exit(9); folder.Run(pathlib.Path('run'))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert list(map(query, [*tables, "PRAGMA user_version"])) == before
    placed = stored_roles()
    assert sspe.evolve(run="run", model=World(), max_rollouts=9999).commits >= 2
    assert placed.items() <= roles().items()


@pytest.mark.parametrize("name", ["1", "2"])
def test_a_score_by_an_answer_that_an_older_release_corrected_is_not_now(cli, name):
    copy(name)
    with closing(sqlite3.connect(JOURNAL)) as file, file:
        file.execute(
            "INSERT INTO records (kind, key, body) "
            "SELECT kind, key + 1000, json_set(body, '$.task.expected', 'corrected') "
            "FROM records WHERE kind = 'task' AND body LIKE '%amber%'"
        )
    amber, birch, _ = cli("status", "--run", "run", "--json").json["capabilities"].values()
    assert (amber["now"], amber["last_known"]["source"]) == (None, "other")
    assert not birch["last_known"] or birch["last_known"]["source"] == "present"
    assert not (birch["now"] == 1 and birch["resting"])
