"""`sspe report`: what it says, and how it behaves in Chromium."""

import re
import shutil
from pathlib import Path

import pytest
from world import TOPICS, World, agent, make_tasks, skill_reply

import sspe

MEASURE = Path(__file__).parents[1] / "measure"
ODD = "</pre><script>document.title=1</script><img src=x> \x1b[31m \u202e =1+1 sk-0123456789abcdef"


@pytest.fixture
def report(cli):
    def write():
        return Path(cli("report", "--run", "run", "--json").json["path"]).resolve()

    return write


@pytest.fixture
def words(report):
    def read():
        page = report().read_text(encoding="utf-8").partition("<body>")[2]
        return " ".join(re.sub("<[^>]*>", " ", page).split())

    return read


def evolve(topics=3, harms=lambda known: known[0], **options):
    options = {"model": World(harms), "agent": agent} | options
    return sspe.evolve(make_tasks(TOPICS[:topics]), run="run", **options)


def test_it_opens_with_the_answer_and_tells_each_repair(words):
    result, text = evolve(), words()
    assert "The skill is better Accuracy went from 0% to 100% on 12 held-out tasks" in text
    assert f"Executions {result.rollouts} " in text
    assert "team0 +4 4/4 \u22124 0/4 0 4/4" in text
    assert text.index("+Forget amber.") < text.index("-Forget amber.") < text.index(" mended id0x8")
    assert "Parent · passed code8000rebmaz Proposal · failed no idea" in text
    assert "Items to handle." in text
    assert "fails none" in text


def test_it_lists_what_still_fails(words):
    evolve(projections=0)
    failing = words().partition("The current skill has run on")[2]
    assert "id1x12" in failing
    assert "id0x" not in failing


def test_a_run_in_progress_claims_no_result(words):
    with pytest.raises(sspe.BudgetReached):
        evolve(max_rollouts=50)
    text = words()
    assert "not finished: 1 of 3 steps" in text
    assert "The skill is better" not in text


def test_a_measurement_of_an_older_skill_says_so(cli, words):
    evolve()
    cli("rollback", "--run", "run")
    text = words()
    assert "older than the current skill" in text
    assert "The skill is better" not in text
    assert "-Know cedar." in text


def test_small_and_in_sample_gains_are_not_called_sure(words):
    evolve(1)
    assert "could be chance" in words()
    shutil.rmtree("run")
    evolve(no_split=True)
    assert "better on the tasks that it learnt from" in words()


def test_a_run_without_commits_says_why(words):
    class Useless(World):
        def propose(self, prompt):
            return skill_reply("Try harder.")

    evolve(model=Useless(), projections=0)
    text = words()
    assert "The skill is unchanged" in text
    assert "no candidate fixed a task" in text


@pytest.mark.parametrize("method", ["static", "append-failures", "skillgrad", "skillopt"])
def test_baselines_have_reports_and_histories(cli, words, method):
    evolve(method=method)
    assert "Step 3 team2" in words()
    assert [cli(word, "--run", "run").status for word in ("log", "diff", "blame")] == [0, 0, 0]
    assert sspe.check(0, 3, run="run", agent=agent, model=World()).tasks == 12


@pytest.fixture
def open_page(monkeypatch):
    """Opens a file. Afterwards, nothing else may have been requested, and no error logged."""
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    monkeypatch.syspath_prepend(MEASURE)
    from report_picture import chromium

    faults = []
    with chromium() as browser:

        def open_(path, **options):
            page = browser.new_page(offline=True, **options)
            page.set_default_timeout(120_000)
            page.on("request", lambda r: r.url == path.as_uri() or faults.append(r.url))
            page.on("console", lambda message: faults.append(message.text))
            page.on("pageerror", lambda error: faults.append(error))
            page.goto(path.as_uri())
            return page

        yield open_
    assert faults == []


def test_odd_text_on_a_narrow_screen_in_both_schemes(report, open_page, monkeypatch):
    from report_speed import serious_findings

    async def chatty(skill, task):
        return (await agent(skill, task)).replace("no idea", ODD + "w" * 300)

    tasks = [t | {"id": ODD, "group": t["group"] + ODD} for t in make_tasks(stream=2, bank=2)]
    model = World(lambda known: known[0])
    sspe.evolve(tasks, run="run", skill=f"{ODD}\n", model=model, agent=chatty, projections=0)
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789abcdef")
    page = open_page(report(), viewport={"width": 380, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    text = page.inner_text("body")
    assert "<script>document.title=1</script><img src=x> \\x1b[31m \\u202e =1+1 [redacted]" in text
    assert not any(raw in text for raw in ("\x1b", "\u202e", "sk-0123"))
    assert page.locator("script, img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert serious_findings(page) == []
    assert len(backgrounds) == 2


def test_two_hundred_steps_stay_small_and_work_by_keyboard(report, open_page):
    from report_speed import long_run

    assert long_run("run", 200, 100).projections == 200
    path = report()
    assert path.stat().st_size < 2e6
    page = open_page(path)
    assert not page.is_visible("#entry-2")
    page.focus(".grid a")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.wait_for_selector("#entry-2")
    page.focus("#steps summary")
    page.keyboard.press("Enter")
    assert page.is_visible("#entry-1")
