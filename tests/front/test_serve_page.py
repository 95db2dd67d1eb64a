"""The served page as a person uses it, in Chromium."""

import re
import shutil
import sys
import threading
from pathlib import Path

import desk
import pytest
from places import ROOT
from playwright.sync_api import expect
from serving import DESK_FLAGS, PATIENCE, TOKEN, begin, serving
from world import World, make_tasks

import sspe
from sspe.front.server.page import Asked, overview
from sspe.session.live.following import Progress
from sspe.store.folder import Run

sys.path.insert(0, str(ROOT / "measure"))
from report_browsers import chromium
from report_speed import serious_findings

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
expect.set_options(timeout=PATIENCE * 1000)
ODD = "</dd><script>document.title='ran'</script><img src=x>"
WHY = "Cedar is another team's <job> & café"
LONG = "word " * 400
JARGON = re.compile(r"\b(audit|bank|capabilit|capsule|admit|commit|project|C\d\b)", re.IGNORECASE)


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def page(browser):
    """It looks for news ten times as often as a person's would."""
    with browser.new_context(http_credentials={"username": "", "password": TOKEN}) as context:
        context.set_default_timeout(PATIENCE * 1000)
        context.add_init_script(
            "{ const own = setTimeout; setTimeout = (call, ms) => own(call, ms / 10) }"
        )
        yield context.new_page()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def report(server, task):
    reply = server.post("/reports", json=task | {"output": "no idea"})
    return reply.raise_for_status().json()["id"]


def entries(kind):
    with Run(Path("run")) as run:
        return [entry for entry in run.journal.entries() if entry.kind == kind]


def test_a_newcomer_sends_reports_rates_them_and_has_one_fixed(serve, page):
    flags = *serve().flags, "--gate", "paper", "--batch-size", "4"
    with serving("run", *flags) as server:
        page.goto(server.url)
        state = page.locator("#state")
        assert page.inner_text("h1") == "Ready for your first report"
        assert f"curl {server.url}/reports" in state.inner_text()
        first = make_tasks(["amber"])[0]
        report(server, first)
        expect(state).to_contain_text("1 report so far. The next learning step needs at least 3")
        assert "curl" not in state.inner_text()

        box = page.locator(".reply", has_text="amber0000").get_by_label("The right reply")
        box.fill("Half a thought")
        for number in range(9):
            id = report(server, {"input": f"Handle birch Größe b{number}"})
            server.post(f"/reports/{id}/feedback", json={"comment": "Hm"}).raise_for_status()
        expect(page.locator(".reply")).to_have_count(10)
        assert "10 reports so far" in state.inner_text()
        page.keyboard.type(", and the rest")
        assert box.input_value() == "Half a thought, and the rest"

        page.get_by_label("Search the replies").fill("GRÖSSE b7")
        expect(page.locator(".reply", has_text="birch")).to_have_count(1)
        assert box.input_value() == "Half a thought, and the rest"
        found = page.locator(".reply", has_text="b7")
        button(found, "Bad").click()
        expect(button(found, "Bad")).to_have_attribute("aria-pressed", "true")
        found.get_by_label("The right reply").fill(WHY)
        button(found, "Save correction").click()
        expect(found.locator("dd").last).to_have_text(WHY)
        assert "10 reports so far" in state.inner_text()
        assert serious_findings(page) == []

        page.get_by_label("Search the replies").fill("")
        pinned = page.locator(".reply", has_text="amber0000")
        box.fill(first["expected"])
        button(pinned, "Pin and fix").click()
        expect(pinned.locator(".pin")).to_contain_text("Pinned")
        for task in make_tasks(["amber"], held_out=0)[:0:-1]:
            report(server, task)
        page.get_by_label("Search the replies").fill("amber0000")
        server.until(lambda: "Know amber." in server.skill)
        expect(page.locator("#skill")).to_contain_text("Know amber.")
        expect(pinned.locator(".pin")).to_contain_text(re.compile("and fixed|not been tried"))
        sspe.evaluate([first | {"split": None}], run="run")
        expect(pinned.locator(".pin")).to_contain_text("Pinned and fixed")
        assert not JARGON.search(page.inner_text("main").replace("amber bank", ""))
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_a_person_approves_rejects_and_rolls_back(serve, page):
    world, held_up, go_on = World(), threading.Event(), threading.Event()

    def stall(handler, body):
        if not go_on.is_set():
            held_up.set()
            go_on.wait(PATIENCE)

    go_on.set()
    tasks = make_tasks(["amber", "birch", "cedar", "delta"], held_out=0)
    tasks = [
        task | {"id": task["id"] + ODD, "input": task["input"].replace("bank", LONG)}
        for task in tasks
    ]
    options = {"approve": True, "gate": "paper", **serve(world, stall).options}
    sspe.evolve(tasks, run="run", skill=f"{ODD}\n", **options)
    with serving("run", SSPE_TOKEN=TOKEN) as server:
        server.headers["Authorization"] = f"Bearer {TOKEN}"
        page.goto(server.url)
        history, first = page.locator("#history"), page.locator("#change-1")
        assert page.inner_text("h1") == "4 changes wait for you"
        assert first.locator(".diff .good").all_inner_texts() == ["+Know amber."]
        assert first.locator("td").all_inner_texts() == ["team0", "4", "4", "0"]
        assert "it fixed 4 and broke none. On so few, that could be luck." in first.inner_text()
        first.get_by_text("Fixed 4 tasks").click()
        shown = first.locator("dl").first.inner_text()
        assert all(text in shown for text in (ODD, LONG, "no idea", "After, passed"))
        assert (page.locator("main script, img").count(), server.skill) == (0, f"{ODD}\n")
        assert not JARGON.search(page.inner_text("main"))
        assert serious_findings(page) == []
        page.set_viewport_size({"width": 380, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 380

        reason = page.locator("#change-3").get_by_label("Reason for rejecting")
        reason.fill(WHY)
        reason.press("Enter")
        button(first, "Approve").dblclick()
        expect(history).to_contain_text("was approved.")
        again = server.post("/approve", data={"entry": 1}, headers={"Origin": server.url})
        assert (again.status_code, len(entries("approval")), entries("rejection")) == (303, 1, [])
        assert page.get_by_role("alert").count() == 0
        assert server.skill == f"{ODD}\nKnow amber.\n"

        button(page.locator("#change-3"), "Reject").click()
        expect(history).to_contain_text(f"was rejected: {WHY}")

        world.execute = lambda skill, text: "no idea"  # so the new audit shows no gain
        button(page.locator("#change-4"), "Approve").click()
        expect(history).to_contain_text("failed its new test and is not used: the change")
        del world.execute

        go_on.clear()
        button(page.locator("#change-2"), "Approve").click()
        expect(page.locator("#change-2")).to_contain_text("being tested again now")
        assert held_up.wait(PATIENCE)
        assert not button(history, "Roll back to 0").is_visible()
        history.get_by_text("See what rolling back to 0 would change").click()
        assert history.locator(".diff .bad").all_inner_texts() == ["-Know amber."]
        with page.expect_request("**/rollback?*") as sent:
            button(history, "Roll back to 0").dblclick()
        expect(page.get_by_role("status")).to_contain_text("Rolled back", timeout=PATIENCE * 250)
        go_on.set()
        expect(page.locator("h1")).to_have_text("No change waits for you")
        server.post("/rollback", data=sent.value.post_data_json, headers={"Origin": server.url})
        assert (server.skill, len(entries("rollback"))) == (f"{ODD}\nKnow birch.\n", 1)

        page.get_by_role("link", name="Full report").first.click()
        expect(page.locator("body")).to_contain_text("team0")


def test_the_default_learner_fixes_one_pinned_reply_at_once_or_says_why_not(page):
    def pin(question, correction):
        report(server, {"input": question})
        reply = page.locator(".reply", has_text=question)
        reply.get_by_label("The right reply").fill(correction)
        button(reply, "Pin and fix").click()
        return reply.locator(".pin")

    with serving(begin("run"), *DESK_FLAGS) as server:
        page.goto(server.url)
        refund, login, other = desk.questions(3)
        expect(pin(login, "This belongs with support")).to_contain_text("Pinned and fixed")
        expect(fixed := pin(refund, "This belongs with billing")).to_contain_text("and fixed")
        assert server.skill.endswith(f"{desk.NARROW}\n")  # the broad rule broke the first pin
        expect(pin(other, "This belongs with nobody")).to_contain_text("not fixed yet")
        expect(page.locator("#fruitless")).to_contain_text("another correction")
        expect(fixed).to_contain_text("Pinned and fixed")
        assert not JARGON.search(page.inner_text("main"))


def test_it_says_why_nothing_is_learnt_and_when_it_tries_again(serve, page):
    world = World()
    world.propose = lambda prompt: "Lorem ipsum"
    model = serve(world)
    with serving("run", *model.flags, "--gate", "paper") as server:
        page.goto(server.url)
        for task in make_tasks(["amber"], held_out=0)[::-1]:
            report(server, task | {"pinned": task["id"] == "id0x0"})
        expect(page.locator("#fruitless")).to_contain_text("It tries again at the next step")
        assert re.search(r"learnt nothing: .*(usable|read)", page.inner_text("#fruitless"))
        expect(page.locator(".pin")).to_contain_text("not fixed yet")
        model.intercept = lambda handler, body: handler.answer(401, {"error": "Key revoked"})
        for task in make_tasks(["amber", "birch"], held_out=0)[:11:-1]:
            report(server, task)
        expect(page.locator("#trouble")).to_contain_text(re.compile(r"tries again in \d+ second"))
        assert "Key revoked" in page.inner_text("#trouble")


def test_a_wrong_token_is_explained_and_a_form_on_another_site_changes_nothing(page):
    with sspe.Live("run", skill="First.\n"), sspe.Live("run", skill="Second.\n", adopt=True):
        pass
    with serving("run", SSPE_TOKEN=f"not-{TOKEN}") as server:
        assert page.goto(server.url).status == 401
        assert "give the token as the password" in page.get_by_role("alert").inner_text()
        server.headers["Authorization"] = f"Bearer not-{TOKEN}"
        page.set_extra_http_headers({"Authorization": server.headers["Authorization"]})
        form = f'<form method=post action="{server.url}/rollback"><button name=entry value=0>Go'
        elsewhere = server.url.replace("127.0.0.1", "localhost") + "/elsewhere"
        page.route(elsewhere, lambda route: route.fulfill(body=form, content_type="text/html"))
        page.goto(elsewhere)
        with page.expect_response(f"{server.url}/rollback") as posted:
            page.click("button")
        assert (posted.value.status, server.skill) == (403, "Second.\n")


def test_a_waiting_change_counts_the_tasks_that_held_as_the_terminal_does(page):
    options = {"run": "run", "model": World(), "agent": "py:world:agent"}
    sspe.evolve(make_tasks(["amber"]), **options)
    steps = []
    sspe.evolve(make_tasks(["amber", "birch"]), approve=True, on_event=steps.append, **options)
    [said] = [event.headline for event in steps if isinstance(event, sspe.StepFinished)]
    tested = re.search(r"of (\d+) tested", said)[1]
    page.set_content(overview(Path("run").resolve(), 0, Asked("", "", "", "", False), Progress()))
    assert f"Of {tested} tasks tried" in page.inner_text(".sure")
    assert set(page.locator("td:first-child").all_inner_texts()) == {"team0", "team1"}
