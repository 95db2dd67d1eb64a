"""The report as a person uses it, in Chromium and in Firefox."""

import json
import shutil
import sys
import time
import zipfile

import pytest
from filelock import FileLock
from places import ROOT
from report_runs import evolve, fragile, kept_though_it_broke, page_of
from world import World, agent, make_tasks

import sspe
from sspe.core.entries import Findings
from sspe.store.folder import Run

sys.path.insert(0, str(ROOT / "measure"))
from report_browsers import chromium, firefox
from report_speed import long_run, serious_findings

SECRET = "sk-0123456789abcdef"
ODD = f"</pre></script><!--<script>document.title=1</script><img src=x> \x1b[31m \u202e {SECRET}"
LONG = "word " * 400 + "the last word"
RULES = "".join(f"Rule {number}.\n" for number in range(450))
DESK, PHONE = {"width": 1100, "height": 800}, {"width": 380, "height": 700}
OPEN_ALL = """new Promise(done => {
    document.querySelectorAll('details').forEach(d => d.open = true); setTimeout(done, 50)
})"""


def written(folder):
    path = folder / "report.html"
    path.write_text(page_of(folder), encoding="utf-8")
    return path.as_uri()


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """A kept step that broke a task, then a repair; and texts that are long."""

    class Wordy(World):
        def propose(self, prompt):
            rules = "" if "Rule 1." in prompt else RULES
            return super().propose(prompt).replace("Know amber.\n", f"Know amber.\n{rules}", 1)

    async def wordy(skill, task):
        return (await fragile(skill, task)).replace("muddled", LONG)

    folder = tmp_path_factory.mktemp("story")
    model = Wordy(lambda known: known[0] if len(known) > 1 else "nothing")
    skill = "---\nname: codes\ndescription: Gives codes.\n---\nBe brief, café.\n"
    kept_though_it_broke(folder, model=model, agent=wordy, skill=skill, max_skill_tokens=20_000)
    return folder, written(folder)


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    async def chatty(skill, task):
        return (await agent(skill, task)).replace("no idea", ODD + "w" * 300)

    tasks = [
        task | {"id": ODD, "group": task["group"] + ODD, "input": f"{task['input']} {LONG}"}
        for task in make_tasks(["amber", "birch"], stream=3, bank=2, held_out=1)
    ]
    tasks = [task | {"expected": "codedrowz"} for task in tasks]
    folder, model = tmp_path_factory.mktemp("odd"), World(lambda known: known[0])
    options = {"model": model, "agent": chatty, "projections": 0, "gate": "paper"}
    sspe.evolve(tasks, run=folder, skill=f"{ODD}\n", **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOME_API_KEY", SECRET)
        return written(folder)


@pytest.fixture(scope="module")
def long(tmp_path_factory, worker_id):
    """Made once, though two workers may ask for it."""
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "long-report"
    with FileLock(f"{folder}.lock"):
        if not (folder / "report.html").exists():
            assert long_run(folder, 200, 100).projections == 200
            written(folder)
    return folder, (folder / "report.html").as_uri()


@pytest.fixture(scope="module", params=["chromium", "firefox-esr"])
def browser(request, tmp_path_factory):
    """A page, its downloads, and what it has requested or logged."""
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not on PATH")
    downloads, faults = tmp_path_factory.mktemp("downloads"), []
    if request.param != "chromium":
        with firefox(downloads) as page:
            yield page, downloads, faults
        return
    with chromium() as launched:
        page = launched.new_page(offline=True)
        page.set_default_timeout(120_000)
        page.on("request", lambda r: "/report.html" in r.url or faults.append(r.url))
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("download", lambda file: file.save_as(downloads / file.suggested_filename))
        yield page, downloads, faults


@pytest.fixture
def open_page(browser):
    page, _, faults = browser

    def open_(address, size=DESK):
        page.goto("about:blank")
        page.set_viewport_size(size)
        page.goto(address)
        return page

    yield open_
    assert page.evaluate("performance.getEntriesByType('resource').length") == 0
    assert faults == []


def each(page, selector, expression="e.textContent"):
    found = f"[...document.querySelectorAll({json.dumps(selector)})]"
    return page.evaluate(f"{found}.map(e => {expression})")


def soon(page, check):
    deadline = time.monotonic() + 60
    while not check() and time.monotonic() < deadline:
        page.evaluate("new Promise(done => setTimeout(done, 50))")
    return check()


def test_a_capability_is_drawn_over_the_run_beside_its_best(open_page, story):
    page = open_page(story[1])
    chart, line, band, mark = (
        each(page, f".capability {part}", "e.getBoundingClientRect().toJSON()")[0]
        for part in (".chart svg", ".fresh", ".band", ".broke")
    )
    assert line["width"] == pytest.approx(chart["width"], abs=12)
    assert line["bottom"] >= chart["bottom"] - 1  # it began at 0%
    assert band["height"] > 0.9 * chart["height"]
    assert mark["x"] + mark["width"] / 2 == pytest.approx(
        chart["x"] + chart["width"] * 2 / 3, abs=2
    )
    assert mark["y"] + mark["height"] / 2 == pytest.approx(chart["y"] + chart["height"] / 4, abs=2)
    assert page.inner_text(".standing").startswith("75% now (30%\u201395%)\nbest 75%")


def test_marks_and_filters_lead_to_the_breaks(open_page, story):
    page = open_page(story[1])
    assert not page.is_visible("#entry-2 .inside")
    page.click("#step-filter [value=repaired]")
    assert each(page, "#step-list > :not([hidden])", "e.id") == ["entry-3"]
    page.click("a.spot.broke")
    text = page.inner_text("#entry-2")
    assert "Kept, though it broke 1 task: id0x8" in text
    assert "Before · passed\ncode8000rebmaz\nRevision · failed" in text
    header, step = (
        each(page, part, "e.getBoundingClientRect().toJSON()")[0] for part in ("header", "#entry-2")
    )
    assert header["bottom"] <= step["top"] < DESK["height"] / 2
    page.click("#answer [data-filter=kept-broke]")
    assert each(page, "#step-list > :not([hidden])", "e.id") == ["entry-2"]
    page.click("a.spot.stopped")
    text = page.inner_text("#entry-3")
    assert text.index("+Forget amber.") < text.index("-Forget amber.") < text.index("It mended")


def test_a_long_diff_task_or_reply_opens_in_full(open_page, story, odd):
    page = open_page(f"{story[1]}#entry-1")
    assert "Rule 449." not in page.inner_text("#entry-1")
    page.click("#entry-1 .diff .more")
    assert "+Rule 449." in page.inner_text("#entry-1")
    page.click("a.spot.broke")
    assert "the last word" not in page.inner_text("#entry-2")
    page.click("#entry-2 .reply .more")
    assert LONG in page.inner_text("#entry-2")
    page = open_page(f"{odd}#entry-1")
    page.click("#entry-1 .case > div > .more")
    assert LONG in page.inner_text("#entry-1 .case")


def test_any_task_is_found_with_its_replies_under_each_version(open_page, story):
    page = open_page(story[1])
    page.fill("#search", "id0x1")
    assert each(page, "#task-list summary strong")[:2] == ["id0x1", "id0x10"]
    page.fill("#search", "CEDAR0013 heldout")
    assert each(page, "#task-list .reply > span") == [
        "Expected",
        "At the start · failed",
        "After step 3 (current) · passed",
    ]
    page.fill("#search", "nothing like it")
    assert page.inner_text("#found") == "No task matches."
    page.click("#answer [data-filter=still_broken]")
    text = page.inner_text("#task-list")
    assert text.index("id0x8") < text.index("After step 1 · passed") < text.index("2 · failed")
    page.select_option("#task-filter", "")
    page.click("#task-list > .more")
    assert len(each(page, "#task-list > details")) == 48


def test_each_part_can_be_copied_and_downloaded(open_page, browser, story):
    page, skill = open_page(story[1]), story[0] / "SKILL.md"
    page.evaluate("document.body.prepend(document.createElement('textarea'))")
    page.click("[aria-label='Copy description']")
    assert soon(page, lambda: "Copied" in page.inner_text("#copied"))
    page.press("textarea", "Control+v")
    assert each(page, "textarea", "e.value") == ["Gives codes."]
    page.click("[aria-label='Download SKILL.md']")
    saved = browser[1] / "SKILL.md"
    assert soon(page, lambda: saved.exists() and saved.read_bytes() == skill.read_bytes())


def test_a_line_leads_to_its_step_its_diagnosis_and_the_replies(open_page, tmp_path, cli):
    class Diagnosing(World):
        def propose(self, prompt):
            return f"<diagnosis>A topic is <b>new</b>.</diagnosis>\n{super().propose(prompt)}"

    evolve(2, run=tmp_path, model=Diagnosing(), agent="py:world:agent", skill="Be brief.\n")
    assert cli("blame", "--test", "--run", tmp_path).status == 0
    page = open_page(written(tmp_path), PHONE)
    page.click("#line-1-3 summary")
    page = open_page(page.evaluate("location.href"), PHONE)
    text = page.inner_text("#line-1-3")
    assert all(
        said in text for said in ("Know birch.", "Needed by 12", "step 2: A topic is <b>new")
    )
    assert text.index("Before · failed\nno idea") < text.index("After · passed\ncode")
    assert "No tested task needs it" in each(page, "#line-1-1")[0]
    page.click("#line-1-3 [href='#entry-2']")
    assert in_view(page, "#entry-2[open] > summary")


def in_view(page, selector):
    [box] = each(page, selector, "e.getBoundingClientRect().toJSON()")
    return 0 <= box["top"] < box["bottom"] <= page.evaluate("innerHeight")


@pytest.mark.parametrize("size", [DESK, PHONE], ids=["desk", "phone"])
def test_it_opens_with_the_verdict_the_cost_and_what_to_do_next(open_page, story, size):
    page = open_page(story[1], size)
    assert all(in_view(page, part) for part in ("h1", "#cost", "#next li:first-child"))
    assert "tokens" in page.inner_text("#cost")
    assert "sspe export my-skill --run" in page.inner_text("#next")


def test_after_a_rollback_now_is_what_the_restored_skill_scored(open_page, tmp_path):
    evolve(harms=None, run=tmp_path, gate="paper")
    with Run(tmp_path) as run, run.locked():
        run.seal("rollback", run.journal.skill(run.entry(1).skill), Findings())
    page = open_page(written(tmp_path))
    rows = [" ".join(row.split()) for row in each(page, ".capability:not(.axis)", "e.innerText")]
    birch, amber, cedar = (next(r for r in rows if f"team{n}" in r) for n in (1, 0, 2))
    assert "100% now" in amber
    assert all(said in birch for said in ("Below its best", " 0% now", "best 100%, after step"))
    assert "Now not measured last known 100%, after step 3" in cedar


def test_after_a_repaired_loss_no_group_is_below_its_best(open_page, tmp_path):
    options = {"run": tmp_path, "agent": agent, "model": World(), "gate": "paper"}
    sspe.evolve(make_tasks(["amber"]), **options)
    (tmp_path / "SKILL.md").write_text("Know nothing.\n", encoding="utf-8")
    assert sspe.evolve(make_tasks(["amber"], stream=24), **options).commits == 2
    page = open_page(written(tmp_path))
    assert page.inner_text(".capability .tag") == "At its best"
    assert page.inner_text(".standing").startswith("100% now")


def test_fail_now_lists_every_task_that_failed_whoever_ran_it(open_page, tmp_path):
    async def patchy(skill, task):
        return "no idea" if task.input.endswith(("1", "3")) else await agent(skill, task)

    options = {"run": tmp_path, "agent": patchy, "model": World()}
    sspe.evolve(make_tasks(), gate="paper", **options)
    failing = {result.id for result in sspe.evaluate(**options).results if not result.passed}
    page = open_page(written(tmp_path))
    page.select_option("#task-filter", "fails")
    assert len(failing) == 12
    assert set(each(page, "#task-list summary strong")) == failing


def test_on_the_demos_run_fail_now_lists_exactly_the_tasks_that_fail(open_page, cli, tmp_path):
    assert cli("demo", "--replay", "--run", tmp_path / "demo").status == 0
    with Run(tmp_path / "demo", reader=True) as run:
        sql = "SELECT task FROM results WHERE skill = ? AND value < 1"
        failed = run.journal.database.query(sql, run.skill.digest)
        failing = {run.catalog.task(task).label for (task,) in failed}
    page = open_page(f"{written(tmp_path / 'demo')}#tasks?tasks=fails")
    while each(page, "#task-list > .more"):
        page.click("#task-list > .more")
    assert set(each(page, "#task-list summary strong") if failing else ()) == failing
    assert bool(each(page, "#task-filter [value=fails]")) == bool(failing)


def test_a_word_of_a_reply_finds_its_task(open_page, story):
    page = open_page(story[1])
    page.fill("#search", "the LAST word")
    assert each(page, "#task-list summary strong") == ["id0x8"]


def test_back_reload_and_a_sent_link_lead_to_the_same_place(open_page, story):
    page = open_page(story[1])
    page.click("#entry-2 summary")
    each(page, "#entry-2 .notice a", "e.scrollIntoView({block: 'center'})")  # or the click scrolls
    at_the_step, scrolled = page.evaluate("[location.href, scrollY]")
    page.click("#entry-2 .notice a")
    assert in_view(page, "#task-list [open] summary")
    at_the_task = page.evaluate("location.href")
    page.evaluate("history.back()")
    assert soon(page, lambda: page.evaluate("[location.href, scrollY]") == [at_the_step, scrolled])
    page.select_option("#task-filter", "held_out")
    page.click("#task-list > :nth-child(9) summary")
    name, filtered = page.inner_text("#task-list [open] strong"), page.evaluate("location.href")
    for address, opened in ((at_the_step, "Step 2"), (at_the_task, "id0x8"), (filtered, name)):
        page = open_page(address)
        assert in_view(page, ":is(#step-list, #task-list) > [open] > summary")
        assert page.inner_text("[open] > summary > strong") == opened
    page.reload()
    assert in_view(page, "#task-list [open] summary")
    assert len(each(page, "#task-list > details")) == 12


def test_a_skill_that_is_a_folder_is_downloaded_with_its_paths(open_page, browser, tmp_path):
    files = {
        "SKILL.md": b"Read references/a/codes.md.\n",
        "references/a/codes.md": "Caf\u00e9.\n".encode(),
        "assets/logo.png": b"\x89PNG\0\xff",
    }
    for path, content in files.items():
        (tmp_path / "codes" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "codes" / path).write_bytes(content)
    evolve(1, run=tmp_path / "run", skill=tmp_path / "codes", method="static")
    page, saved = open_page(written(tmp_path / "run")), browser[1] / "skill.zip"
    page.click("[data-download=archive]")
    assert soon(page, lambda: zipfile.is_zipfile(saved))
    with zipfile.ZipFile(saved) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == files


def test_on_a_phone_each_section_is_one_tap_from_any_other(open_page, story):
    page = open_page(story[1], PHONE)
    for section in reversed(each(page, "section", "e.id")):
        link = f"nav [href='#{section}']"
        [box] = each(page, link, "e.getBoundingClientRect().toJSON()")
        assert in_view(page, link)
        assert min(box["width"], box["height"]) >= 44
        page.click(link)
        assert in_view(page, f"#{section} > :is(h1, h2)")


@pytest.mark.parametrize("size", [DESK, PHONE], ids=["desk", "phone"])
def test_replies_stand_one_above_the_other_on_a_phone(open_page, story, size):
    page = open_page(f"{story[1]}#entry-2", size)
    first, second = each(page, "#entry-2 .reply", "e.getBoundingClientRect().toJSON()")[:2]
    assert (second["top"] >= first["bottom"]) == (size == PHONE)
    assert (second["left"] == first["left"]) == (size == PHONE)


def test_odd_text_stays_text_and_fits_a_phone(open_page, odd):
    page = open_page(odd, PHONE)
    page.evaluate(OPEN_ALL)
    assert soon(page, lambda: each(page, "#task-list .reply"))
    shown = ODD.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e").replace(SECRET, "[redacted]")
    assert all(shown in page.inner_text(part) for part in ("#capabilities", "#tasks", "#skill"))
    assert not any(raw in page.inner_text("body") for raw in ("\x1b", "\u202e"))
    assert SECRET not in page.evaluate("document.documentElement.outerHTML")
    assert each(page, "script, img", "e.id") == ["data", ""]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_two_hundred_steps_stay_small_and_work_by_keyboard(open_page, long):
    assert (long[0] / "report.html").stat().st_size < 2e6
    page = open_page(long[1])
    assert each(page, ".case, .diff") == []  # drawn only on request, so tasks cost no time
    assert not page.is_visible("#entry-150 .inside")
    page.press(".spot.stopped[href='#entry-150']", "Enter")
    assert "It broke" in page.inner_text("#entry-150")
    assert page.evaluate("document.activeElement.parentElement.id") == "entry-150"
    page.press("#entry-1 summary", "Enter")
    assert soon(page, lambda: "+Know g0r0." in page.inner_text("#entry-1"))


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_it_is_accessible_in_both_schemes(open_page, story):
    page, backgrounds = open_page(f"{story[1]}#entry-2", PHONE), set()
    page.click("#answer [data-filter=still_broken]")
    page.click("#memory summary")
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert serious_findings(page) == []
    assert len(backgrounds) == 2
