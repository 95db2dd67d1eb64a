"""A run stored by any release opens, whole, in this one."""

import shutil
from pathlib import Path

import pytest
from test_algorithm import oldest
from world import TOPICS, World, make_tasks

import sspe
from sspe.store.folder import Run
from sspe.store.journal import FORMAT_VERSION

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request):
    """Three steps of the scripted world, two of them projected, and one reported task."""
    return shutil.copytree(FIXTURES / f"run-format-{request.param}", Path("run"))


def test_every_record_reads(cli, stored):
    with Run(stored) as run:
        entries = list(run.journal.entries())
        pairs = [p for e in entries for t in e.findings.attempts for a in t.audits for p in a.pairs]
        outputs = {run.journal.outcome(pair.candidate.ref).execution.output for pair in pairs}
        assert [entry.projections for entry in entries] == [0, 0, 1, 1]
        assert len(outputs) == 13
        assert run.skill.text == (stored / "SKILL.md").read_text(encoding="utf-8")
    assert [cli(command, "--run", stored).status for command in ("log", "blame", "report")] == [
        0
    ] * 3


def test_its_paid_work_is_reused_and_it_goes_on(stored):
    world = World(harms=oldest)
    assert sspe.evaluate(make_tasks(), run=stored, split="held_out", model=world).accuracy == 1
    assert not world.prompts
    result = sspe.evolve(make_tasks(TOPICS[:4]), run=stored, model=world)
    assert (result.steps, result.commits, result.held_out.after) == (5, 4, 1)
